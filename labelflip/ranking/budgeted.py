"""The stop and the trajectory of a model whose refits are dear, within `max_refits`.

Its gap also jitters from one count to the next, so narrowing down to single flips would only chase noise.
"""

from collections.abc import Iterable
from itertools import pairwise
from math import ceil

import numpy as np

from labelflip.fairness.goal import is_ruined
from labelflip.progress import OnFraction
from labelflip.ranking.trajectory import FlipCurve
from labelflip.results import Point, Stop

_FIRST_SHARE = 0.03  # About what the public tables need.
_LEAST_GROWTH, _MOST_GROWTH = 1.08, 3.0
# A count that is this share of the starting gap inside the band, or of itself past a count outside, will do.
_CLOSE = 0.03


class BudgetedCurve(FlipCurve):
    def find_stop(self, landmarks: Iterable[int] = ()) -> Stop:
        """A count just inside the band, or else the fairest count found. It starts at a landmark."""
        count: int | None = min(self._limit, max(1, next(iter(landmarks), ceil(_FIRST_SHARE * self._limit))))
        while count is not None and not self._is_inside(0):
            self._visit([count])
            count = self._next_count() if self._refits_left else None
        return self._best()

    def trace(self, stop: Stop, advance: OnFraction) -> tuple[Stop, list[Point]]:
        """The counts that the search tried and, to half of `max_refits`, others up to twice the stop."""
        wanted = self._options.trajectory
        for done, count in enumerate(asked := sorted(set(wanted.flips or ()))):
            advance(done / len(asked))
            self._visit([count])
        end = min(self._limit, 2 * stop.flips)
        enough = 0 if asked else min(wanted.points, self._options.max_refits // 2 + 1, end + 1)
        while self._refits_left and len(self.points) < enough:
            advance(len(self.points) / enough)
            gaps = pairwise(count for count in sorted(self.points) if count <= end)
            self._visit([sum(max(gaps, key=_width)) // 2 if end in self.points else end])
        stop = self._best()
        shown = asked or sorted([*dict.fromkeys([0, stop.flips, *self.points])][: wanted.points])
        return self.with_test_intervals(stop), [self.points[count] for count in shown]

    @property
    def _refits_left(self) -> int:
        return max(0, self._options.max_refits - len(self.experiment.tried))

    def _best(self) -> Stop:
        counts = sorted(self.points)
        return self._stop_at(next(filter(self._is_inside, counts), min(counts, key=self._distance)))

    def _left(self, count: int) -> float:
        """How unfair the model still is; negative once the groups have changed places."""
        size = min(1.0, self.experiment.goal.unfairness(self.points[count].validation))
        return size if self._lead(count) * self._lead(0) >= 0 else -size

    def _next_count(self) -> int | None:
        counts, allowed = sorted(self.points), self.experiment.goal.allowed
        slack = _CLOSE * self._left(0)
        aim = max(0.0, allowed - slack / 2)

        def share_to_aim(low: int, high: int) -> float:
            fall = self._left(low) - self._left(high)
            return (self._left(low) - aim) / fall if fall > 0 else np.inf

        for low, high in pairwise(counts):
            if self._is_inside(high) and (
                self._left(high) >= allowed - slack or high - low <= max(1, _CLOSE * high)
            ):
                return None
            if self._left(high) <= allowed and high - low > max(1, _CLOSE / 2 * high):
                count = round(low + (high - low) * float(np.clip(share_to_aim(low, high), 0.15, 0.85)))
                return min(max(count, low + 1), high - 1)
        low, last = counts[-2:]
        is_spent = last == self._limit or is_ruined(self.points[0].validation, self.points[last].validation)
        if not is_spent and all(self._left(count) > allowed for count in counts):
            # Two close counts give a noisy slope, so it is taken from one that is well behind.
            low = max(count for count in counts if count <= 0.8 * last)
            growth = np.clip(
                (low + (last - low) * share_to_aim(low, last)) / last, _LEAST_GROWTH, _MOST_GROWTH
            )
            return min(self._limit, ceil(last * growth))
        fairest = min(counts, key=self._distance)
        at = counts.index(fairest)
        beside = [*counts, min(self._limit, ceil(last * _LEAST_GROWTH**2))][max(at - 1, 0) : at + 2]
        widest = max(pairwise(beside), key=_width)
        return sum(widest) // 2 if _width(widest) > 1 else None


def _width(ends: tuple[int, int]) -> int:
    return ends[1] - ends[0]

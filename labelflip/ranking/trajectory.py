"""Refits the model as labels are flipped in ranked order, and finds where to stop."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from math import inf

import numpy as np

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions, Trajectory
from labelflip.progress import OnFraction
from labelflip.ranking.order import Ranking
from labelflip.results import Point, Stop
from labelflip.threads import in_parallel

_WALKS = 6
# About as many close points cost as much as crossing the whole ranking.
_POINTS_PER_SPAN = 300
_SCAN_RATIO = 1.3
_SMALL_MOVE = 0.1  # A stop that moves by this share is not worth fitting all the points again for.


class FlipCurve:
    """The models along one ranking. Every point on it is a real refit."""

    def __init__(
        self, experiment: Experiment, ranking: Ranking, options: RankOptions, on_refit: Callable[[], None]
    ) -> None:
        self.experiment, self.ranking = experiment, ranking.with_first(experiment.may_flip)
        self.order, self._limit = self.ranking.order, int(experiment.may_flip.sum())
        self.points = {0: experiment.points([0], experiment.baseline_tallies)[0]}
        self._options, self._on_refit = options, on_refit
        loss = options.max_accuracy_loss
        self._min_accuracy = 0.0 if loss is None else self.points[0].validation.accuracy - loss - 1e-12
        # On a small table, a wider block of refits costs hardly more.
        self._probes = 2 if experiment.learner.is_large and not experiment.refits_in_bulk else 7
        self._walk = experiment.walk(self.order)

    def _visit(self, counts: Iterable[int]) -> None:
        for block, tallies in self._walk(sorted({int(count) for count in counts} - self.points.keys())):
            self._on_refit()
            self.points.update(zip(block, self.experiment.points(block, tallies), strict=True))

    def _visit_many(self, counts: list[int], advance: OnFraction) -> None:
        """In several walks at once. How they are cut does not depend on the threads, so nor does rounding."""
        wanted = sorted(set(counts) - self.points.keys())
        is_large, known = self.experiment.learner.is_large, len(self.points)

        def walk(stretch: list[int]) -> None:
            for block, tallies in self.experiment.walk(self.order)(stretch):
                self.points.update(zip(block, self.experiment.points(block, tallies), strict=True))
                advance((len(self.points) - known) / len(wanted))

        # A point costs more the further it is from its neighbour.
        costs = np.cumsum(np.diff(wanted, prepend=0) / len(self.order) + 1 / _POINTS_PER_SPAN)
        part = (costs * (_WALKS if is_large else 1) / (costs.max(initial=0) + 1e-9)).astype(int)
        in_parallel(
            walk, [np.array(wanted)[part == at].tolist() for at in np.unique(part)[::-1]], worthwhile=is_large
        )

    def find_stop(self, landmarks: Iterable[int] = ()) -> Stop:
        """The count at which the gap first enters the band, or else the fairest count found.

        `landmarks` are counts that the method knows to be good. A count that loses more accuracy than the
        options allow is never the stop.
        """
        total = self._limit
        scan = np.geomspace(max(1, total // 300), total, 1 + int(np.log(300) / np.log(_SCAN_RATIO)))
        pending = sorted({*np.rint(scan).astype(int).tolist(), *landmarks})
        while (entry := self._first_entry()) is None and pending:
            self._visit(pending[: self._probes])
            del pending[: self._probes]
        while entry is None:
            # A gap with no sign, or a narrow dip, can hide an entry beside the fairest count.
            counts = [count for count in sorted(self.points) if count <= total]
            at = counts.index(min(counts, key=self._distance))
            neighbours = counts[max(at - 1, 0) : at + 2]
            around = [count for low, high in pairwise(neighbours) for count in self._between(low, high)]
            if not around:
                return self._stop_at(counts[at])
            self._visit(around)
            entry = self._first_entry()
        return self._stop_at(entry)

    def trace(self, stop: Stop, advance: OnFraction) -> tuple[Stop, list[Point]]:
        """The trajectory, and the stop again: a point can reveal an earlier entry into the band."""
        wanted, total = self._options.trajectory, len(self.order)
        while True:
            counts = trajectory_counts(wanted, planned := stop.flips, total)
            self._visit_many(counts, advance)
            stop = self.find_stop()
            if abs(stop.flips - planned) <= _SMALL_MOVE * min(planned, total - planned):
                break
        if wanted.flips is None and stop.flips not in counts:
            counts = sorted({*counts, stop.flips} - {planned})
        return self.with_test_intervals(stop), [self.points[count] for count in counts]

    def with_test_intervals(self, stop: Stop) -> Stop:
        """The stop with intervals on its test rows. The steering rows chose it, so they can give none."""
        if stop.test is None:
            return stop
        _, (_, tallies) = next(self._walk([stop.flips]))
        return stop.model_copy(update={"test": self.experiment.evaluations[1].with_intervals(tallies)})

    def _stop_at(self, count: int) -> Stop:
        point = self.points[count]
        return Stop(
            **dict(point),
            reached=self._is_inside(count) and not self.experiment.safeguards.flaw(point.validation),
        )

    def _is_inside(self, count: int) -> bool:
        return self.experiment.goal.allows(self._distance(count))

    def _distance(self, count: int) -> float:
        figures = self.points[count].validation
        is_barred = count > self._limit or figures.accuracy < self._min_accuracy
        if is_barred or (self.ranking.avoids_flaws and self.experiment.safeguards.flaw(figures)):
            return inf
        return self.experiment.goal.unfairness(figures)

    def _lead(self, count: int) -> float:
        """The baseline's contrast at this count: it changes sign where the groups change places."""
        rates, contrast = self.points[count].validation.rates, self.experiment.contrast
        return float(
            sum(
                weight * (value or 0.0)
                for rate, weights in zip(contrast.fairness.rates, contrast.weights.tolist(), strict=True)
                for weight, value in zip(weights, rates[rate.name].values(), strict=True)
            )
        )

    def _first_entry(self) -> int | None:
        """Narrows each stretch that enters or crosses the band, in order, down to single flips."""
        if self._is_inside(0):
            return 0
        settled = 0
        while True:
            for before, after in pairwise(
                count for count in sorted(self.points) if settled <= count <= self._limit
            ):
                is_inside = self._is_inside(after)
                if after - before > 1 and (is_inside or self._lead(before) * self._lead(after) < 0):
                    self._visit(self._between(before, after))
                    break
                if is_inside:
                    return after
                settled = after
            else:
                return None

    def _between(self, low: int, high: int) -> list[int]:
        parts = self._probes + 1
        return sorted({low + (high - low) * step // parts for step in range(1, parts)} - {low})


def trajectory_counts(wanted: Trajectory, stop: int, total: int) -> list[int]:
    """The chosen counts; or else points that are dense up to the stop, and sparse from there to the end."""
    if wanted.flips is not None:
        return sorted(set(wanted.flips))
    steps = min(wanted.points - 1, total)
    dense = min(
        stop, max(2 * steps // 3, round(steps * stop / total), steps - (total - stop)), steps - (stop < total)
    )
    counts = np.concatenate([np.linspace(0, stop, dense + 1), np.linspace(stop, total, steps - dense + 1)])
    return sorted(set(np.rint(counts).astype(int).tolist()))

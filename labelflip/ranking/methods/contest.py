"""Rankings that compete on real refits of the logistic regression."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from labelflip.arrays import Floats
from labelflip.progress import OnFraction, part_of
from labelflip.ranking.methods.relaxation import Relaxation
from labelflip.ranking.order import Ranking, RankingTask, best_first
from labelflip.ranking.trajectory import FlipCurve
from labelflip.results import Stop

# Sharpness, the share of the tolerance to aim at, and accuracy to keep in hand. Rounding the shares moves
# the figures a little, so the retries leave more room. None is derived: `benchmarks.methods` shows what
# another setting does to the flips and the test gap.
_SEARCHES = ((6.0, 0.9, 0.0003), (4.0, 0.9, 0.0003), (8.0, 0.7, 0.001), (12.0, 0.5, 0.002))
_COMPROMISES = 4


@dataclass(frozen=True, order=True)
class _Entry:
    unfairness: float  # 0 if the stop is reached
    cost: float
    stop: Stop = field(compare=False)
    ranking: Ranking = field(compare=False)


@dataclass(frozen=True)
class Contest:
    task: RankingTask
    cost: Callable[[Stop], float]  # decides between stops that are reached
    _judged: list[_Entry] = field(default_factory=list)

    def enter(self, propose: Callable[[RankingTask], Ranking], handicap: float = 0) -> Stop:
        """Has a method rank the rows, and finds its stop. The `handicap` is added to its cost."""
        # How many entries it will take is not known, so each takes a third of what is left.
        task, number = self.task, len(self._judged)
        span = part_of(task.advance, 1 - (2 / 3) ** number, 1 - (2 / 3) ** (number + 1))
        ranking = replace(propose(replace(task, advance=span)), avoids_flaws=True)
        stop = FlipCurve(task.experiment, ranking, task.options, lambda: span(1)).find_stop(ranking.landmarks)
        unfairness = 0.0 if stop.reached else task.experiment.goal.unfairness(stop.validation)
        self._judged.append(_Entry(unfairness, self.cost(stop) + handicap, stop, ranking))
        return stop

    def search(self, loss: float | None, tries: int = len(_SEARCHES), handicap: float = 0) -> bool:
        """Enters relaxed searches that lose at most this accuracy, until one is reached. Says if one was."""
        goal = self.task.experiment.goal
        return any(
            self._search(sharpness, goal.aim(share), loss, margin, handicap).reached
            for sharpness, share, margin in _SEARCHES[:tries]
        )

    def compromise(self, loss: float | None) -> None:
        """Goals that conflict make a search erratic, so this bisects for the nearest that do not."""
        too_small = self.task.experiment.goal.allowed
        for _ in range(_COMPROMISES):
            if (fairest := min(self._judged).unfairness) > 0:
                allowed = (too_small + fairest) / 2
                self._search(6.0, allowed, loss, 0.0005)
                if self._judged[-1].unfairness > allowed:
                    too_small = allowed

    @property
    def best_stop(self) -> Stop:
        return min(self._judged).stop

    def winner(self) -> Ranking:
        """The ranking whose stop is reached at the least cost or, if none is, the fairest."""
        return replace(min(self._judged).ranking, landmarks=(self.best_stop.flips,))

    def _search(
        self, sharpness: float, allowed: float, loss: float | None, margin: float, handicap: float = 0
    ) -> Stop:
        floor = 0.0 if loss is None else self.task.experiment.start.accuracy - loss + min(margin, loss / 2)
        relaxation = Relaxation(self.task.experiment, allowed, floor, sharpness)
        stop = self.enter(partial(_by_support, relaxation.descend), handicap)
        if self._judged[-1].unfairness > allowed:
            stop = self.enter(partial(_by_support, relaxation.harden), handicap)
        return stop


def _by_support(search: Callable[[OnFraction], Floats], task: RankingTask) -> Ranking:
    support = search(task.advance)
    # With several gaps to close, the band may be open for only a few counts near the set's size.
    size = np.count_nonzero(support > 0)
    around = (min(len(support), round(size * (1 + percent / 100))) for percent in (-2, -1, 0, 1, 2, 4))
    return Ranking(best_first(support), support, landmarks=tuple(around))

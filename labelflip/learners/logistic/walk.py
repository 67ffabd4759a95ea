"""Refits along a ranking, each from the one before."""

from bisect import bisect
from collections.abc import Iterator

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.solver import Fit, move, problems_per_block, refit
from labelflip.results import Point

# Once this share of the labels has been flipped since the last Hessian, a new one saves more than it costs.
# Wider blocks pay on a small table, where the cost is mostly Python's, and on a wide one.
_REACH, _LONG_REACH = 0.012, 0.08
_ROUGH = 1.0  # The model in the middle of a block only has to give a Hessian.


class Walk:
    def __init__(self, experiment: Experiment, order: Ints) -> None:
        self._experiment, self._order = experiment, order
        design = experiment.objective.design
        self._reach = len(order) * (_LONG_REACH if design.rows < 10_000 or design.is_wide else _REACH)
        self._near, self._hessian_count = experiment.baseline, 0

    def points(self, counts: list[int]) -> Iterator[list[Point]]:
        """The figures at ascending `counts`, a block at a time."""
        size, start = problems_per_block(self._experiment.objective), 0
        while start < len(counts):
            end = min(start + size, bisect(counts, counts[start] + 2 * self._reach))
            block, start = counts[start:end], end
            yield self._experiment.points(block, self.coefficients(block))

    def coefficients(self, counts: list[int]) -> Floats:
        """The refitted model at each of the ascending `counts`, a column each."""
        experiment = self._experiment
        shifts = experiment.shifts(self._order[: counts[-1]], np.array(counts))
        label_sums = experiment.baseline.label_sums[:, None] + np.cumsum(shifts, axis=1)
        middle = len(counts) // 2
        if counts[middle] < abs(counts[middle] - self._hessian_count):
            self._near, self._hessian_count = experiment.baseline, 0
        if abs(counts[middle] - self._hessian_count) > self._reach:
            self._near = move(experiment.objective, label_sums[:, middle], self._near, tolerance=_ROUGH)
            self._hessian_count = counts[middle]
        thetas = refit(experiment.objective, label_sums, self._near)
        self._near = Fit(thetas[:, middle], label_sums[:, middle], self._near.curvature)
        return thetas

"""Refits along a ranking, many at once and each block from the one before."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.fairness.evaluation import Evaluation, Tallies
from labelflip.learners.logistic.learner import LogisticLearner
from labelflip.learners.logistic.solver import (
    CONVERGED,
    Fit,
    leap,
    move,
    problems_per_block,
    refit,
    refit_apart,
)

# Once this share of the labels has been flipped since the last Hessian, a new one saves more than it costs.
# Wider blocks pay on a small table, where the cost is mostly Python's, and on a wide one. The shares affect
# only the time, which `benchmarks.speed imp_if` shows.
_REACH, _TAIL_REACH, _LONG_REACH = 0.012, 0.08, 0.2
# On a wide or long table, this tolerance, times the root of the fewest rows that a rate can be taken over,
# leaves the soft gap within about 1e-5 and spares half the passes. Dense tables need a quarter of it, as
# their Hessians are staler. Counts a few flips apart, as around the stop, are still solved in full.
_COARSE, _MANY_ROWS, _FEW_FLIPS = 5e-5, 30_000, 8
# The model in the middle of a block only has to give a Hessian. This is how far off, in standard errors, each
# of its coefficients may be.
_ROUGH = 0.6


class BatchedWalk:
    def __init__(self, learner: LogisticLearner, order: Ints, evaluations: list[Evaluation]) -> None:
        self._learner, self._order = learner, order
        self._objective = replace(learner.objective, may_round=True)
        self._talliers = [learner.tallier(evaluation) for evaluation in evaluations]
        design = learner.objective.design
        is_roomy = design.is_dense or design.rows < 10_000
        reach = _TAIL_REACH if design.has_long_tail else _LONG_REACH if is_roomy else _REACH
        self._reach = len(order) * reach
        self._block_span = len(order) if design.is_tiny else 2 * self._reach
        self._near, self._near_count, self._hessian_count = learner.baseline, 0, 0
        self._tolerance = CONVERGED
        if design.is_dense or design.has_long_tail or design.rows > _MANY_ROWS:
            fairness = evaluations[0].fairness
            fewest = fairness.rows(0 * fairness.totals)[fairness.compared].min()  # For precision, none.
            self._tolerance = max(CONVERGED, _COARSE * float(fewest) ** 0.5 / (4 if design.is_dense else 1))

    def __call__(self, counts: list[int]) -> Iterator[tuple[list[int], list[Tallies]]]:
        size, start = problems_per_block(self._objective), 0
        while start < len(counts):
            end = min(start + size, bisect(counts, counts[start] + self._block_span))
            block, start = counts[start:end], end
            thetas = self._coefficients(block)
            yield block, [tallier.tally(thetas) for tallier in self._talliers]

    def _coefficients(self, counts: list[int]) -> Floats:
        learner, middle = self._learner, len(counts) // 2
        shifts = learner.shifts(self._order[counts[0] : counts[-1]], np.array(counts) - counts[0])
        label_sums = learner.label_sums(self._order[: counts[0]])[:, None] + np.cumsum(shifts, axis=1)
        if counts[middle] < abs(counts[middle] - self._hessian_count):
            self._near, self._hessian_count = learner.baseline, 0
        is_close = np.abs(np.diff(counts, prepend=self._near_count)).max() <= _FEW_FLIPS
        tolerance, self._near_count = CONVERGED if is_close else self._tolerance, counts[middle]
        if self._objective.design.is_tiny and counts[-1] - counts[0] > self._reach:
            return refit_apart(self._objective, label_sums, self._near, tolerance)
        if abs(counts[middle] - self._hessian_count) > self._reach:
            self._hessian_count = counts[middle]
            if len(counts) == 1:
                self._near = leap(self._objective, label_sums[:, 0], self._near, tolerance)
                return self._near.theta[:, None]
            rough = _ROUGH * len(label_sums) ** 0.5
            self._near = move(self._objective, label_sums[:, middle], self._near, rough)
        thetas = refit(self._objective, label_sums, self._near, tolerance)
        self._near = Fit(thetas[:, middle], label_sums[:, middle], self._near.curvature)
        return thetas

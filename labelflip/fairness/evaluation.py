"""Scores models on a set of rows."""

from dataclasses import dataclass
from functools import cached_property
from math import isnan

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Bools, Floats, Ints
from labelflip.fairness.intervals import gap_interval, rate_bounds
from labelflip.fairness.metrics import SELECTION, Contrast, Fairness, ratio
from labelflip.learners.logistic.design import Design, Sparse, scale_columns
from labelflip.learners.logistic.objective import sigmoid, slope
from labelflip.options import ProblemOptions
from labelflip.problem import Problem
from labelflip.results import Figures


@dataclass(frozen=True)
class Tallies:
    """For each model, group and label: the favourable decisions, and the sum of the probabilities.

    The rows in no group come last, as a group of their own.
    """

    all_passed: Floats  # (models, groups + 1, 2)
    all_soft: Floats

    @property
    def passed(self) -> Floats:
        return self.all_passed[:, :-1]

    @property
    def soft(self) -> Floats:
        return self.all_soft[:, :-1]


@dataclass(frozen=True)
class Evaluation:
    design: Design
    cells: Sparse  # (2 (groups + 1), design.rows) how many rows of each group and label have these features
    totals: Floats  # (groups + 1, 2)
    fairness: Fairness
    group_names: list[str]
    cut: float  # the log-odds above which a decision is favourable

    @classmethod
    def of(
        cls,
        design: Design,
        pattern: Ints,
        rows: Ints,
        problem: Problem,
        options: ProblemOptions,
        compared_groups: Bools,
    ) -> "Evaluation":
        """For the problem's `rows`, whose features are the rows `pattern` of the design."""
        slots = len(problem.groups) + 1
        cell = 2 * (problem.group[rows].astype(np.int64) % slots) + problem.favorable[rows]
        cells = csr_array((np.ones(len(rows)), (cell, pattern)), shape=(2 * slots, design.rows))
        totals = np.bincount(cell, minlength=2 * slots).reshape(slots, 2).astype(float)
        fairness = Fairness.of(options.metric, totals[:-1], compared_groups, two_sided=problem.two_sided)
        threshold = options.model.threshold
        return cls(design, cells, totals, fairness, list(problem.groups), np.log(threshold / (1 - threshold)))

    @cached_property
    def _slices(self) -> list[tuple[Sparse, Design]]:
        by_column = self.cells.tocsc()
        return [(by_column[:, span], part) for span, part in self.design.slices]  # type: ignore[misc]

    def tally(self, thetas: Floats) -> Tallies:
        """For coefficients of shape (width, models), or one model's."""
        thetas = thetas.reshape(len(thetas), -1)
        parts = [self._tally(cells, part.times(thetas)) for cells, part in self._slices]
        return Tallies(*np.sum(parts, axis=0))

    def tally_log_odds(self, log_odds: Floats) -> Tallies:
        """For any one model's log-odds on the design's rows."""
        return Tallies(*self._tally(self.cells, log_odds[:, None]))

    def _tally(self, cells: Sparse, log_odds: Floats) -> Floats:
        sums = np.array([cells @ (log_odds > self.cut).astype(float), cells @ sigmoid(log_odds)])
        return sums.mT.reshape(2, log_odds.shape[1], -1, 2)

    def toward_parity(self, tallies: Tallies) -> Contrast:
        return self.fairness.toward_parity(tallies.passed[0], tallies.soft[0])

    def row_weights(self, by_cell: Floats) -> Floats:
        """Spreads a weight for each group and label, (groups, 2), over the design's rows."""
        weights: Floats = np.append(by_cell, [0.0, 0.0]) @ self.cells
        return weights

    def tally_gradients(self, theta: Floats, *, sharpness: float | None = None) -> Floats:
        """d all_soft / d theta, of shape (width, groups + 1, 2).

        With a `sharpness`, of sigmoid(sharpness (z - cut)) instead, which is closer to the decisions.
        """
        log_odds = self.design.times(theta)
        slopes = (
            slope(log_odds) if sharpness is None else sharpness * slope(sharpness * (log_odds - self.cut))
        )
        return self.design.weighted_sums(scale_columns(self.cells, slopes)).reshape(len(theta), -1, 2)

    def accuracy(self, tallies: Tallies) -> Floats:
        accuracy: Floats = self._correct(tallies).sum(axis=1) / self.totals.sum()
        return accuracy

    def _correct(self, tallies: Tallies) -> Floats:
        """Right decisions by model and label."""
        correct: Floats = tallies.all_passed.sum(axis=1)
        correct[:, 0] = self.totals[:, 0].sum() - correct[:, 0]
        return correct

    def figures(self, tallies: Tallies) -> list[Figures]:
        fairness = self.fairness
        columns = {
            "gap": fairness.gap(tallies.passed),
            "soft_gap": fairness.gap(tallies.soft),
            "accuracy": self.accuracy(tallies),
            "balanced_accuracy": ratio(self._correct(tallies), self.totals.sum(axis=0)).mean(axis=1),
            "disparate_impact": fairness.disparate_impact(tallies.passed),
        }
        numbers = _or_none(np.column_stack(list(columns.values())))
        rates = {
            r.name: _or_none(r.of(tallies.passed, fairness.totals)) for r in (SELECTION, *fairness.rates)
        }
        return [
            Figures(
                **dict(zip(columns, row, strict=True)),
                rates={name: dict(zip(self.group_names, by[at], strict=True)) for name, by in rates.items()},
            )
            for at, row in enumerate(numbers)
        ]

    def with_intervals(self, tallies: Tallies) -> Figures:
        """One model's figures, with their 95% intervals."""
        passed, fairness = tallies.passed[0], self.fairness
        rate_intervals = {
            rate.name: {
                name: None if isnan(low) else (float(low), float(high))
                for name, low, high in zip(
                    self.group_names, *rate_bounds(rate, passed, fairness.totals), strict=True
                )
            }
            for rate in (SELECTION, *fairness.rates)
        }
        intervals = {"gap_interval": gap_interval(fairness, passed), "rate_intervals": rate_intervals}
        return self.figures(tallies)[0].model_copy(update=intervals)


def _or_none(table: Floats) -> list[list[float | None]]:
    return [[None if isnan(value) else value for value in row] for row in table.tolist()]

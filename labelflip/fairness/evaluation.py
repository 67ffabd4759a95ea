"""Scores a model's probabilities on a set of rows."""

from dataclasses import dataclass
from math import isnan

import numpy as np

from labelflip.arrays import Bools, Floats, Ints, Sparse
from labelflip.fairness.cells import cells_of, counted_once, sum_by_cell
from labelflip.fairness.intervals import gap_interval, rate_bounds, ratio_interval
from labelflip.fairness.metrics import SELECTION, Contrast, Fairness, ratio
from labelflip.options import ProblemOptions
from labelflip.results import Figures


@dataclass(frozen=True)
class Tallies:
    """For each model and cell: the favourable decisions, and the sum of the probabilities."""

    all_passed: Floats  # (models, groups + 1, 2); the last is what the groups' sums lack of the total
    all_soft: Floats

    @property
    def passed(self) -> Floats:
        return self.all_passed[:, :-1]

    @property
    def soft(self) -> Floats:
        return self.all_soft[:, :-1]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Some of a table's rows, with the groups and labels that models are scored against."""

    rows: Ints
    cells: Sparse  # (rows, cells)
    totals: Floats  # (groups + 1, 2)
    fairness: Fairness
    group_names: list[str]
    threshold: float

    @classmethod
    def of(
        cls,
        rows: Ints,
        membership: Sparse,
        favorable: Bools,
        compared: dict[str, bool],
        options: ProblemOptions,
    ) -> Evaluation:
        """For these `rows` of the two arrays. `compared` names each group, and says whether it counts."""
        cells = cells_of(counted_once(membership[rows]), favorable[rows])
        totals, counts = sum_by_cell(cells), np.array([*compared.values()])
        fairness = Fairness.of(options.metric, totals[:-1], counts, two_sided=options.group.has_two_sides)
        return cls(rows, cells, totals, fairness, list(compared), options.model.threshold)

    def tally(self, probabilities: Floats) -> Tallies:
        """Adds up one model's probabilities of a favourable label, given for every row of the table."""
        own = probabilities[self.rows]
        return Tallies(*(sum_by_cell(self.cells, each)[None] for each in (own > self.threshold, own)))

    def toward_parity(self, tallies: Tallies) -> Contrast:
        """The weighted sum of group rates that must rise for this model to get fairer."""
        return self.fairness.toward_parity(tallies.passed[0], tallies.soft[0])

    def figures(self, tallies: Tallies) -> list[Figures]:
        """Each model's gap, rates and accuracy."""
        fairness, by_label = self.fairness, self.totals.sum(axis=0)
        correct = tallies.all_passed.sum(axis=1)
        correct[:, 0] = by_label[0] - correct[:, 0]
        columns = {
            "gap": fairness.gap(tallies.passed),
            "soft_gap": fairness.gap(tallies.soft),
            "accuracy": correct.sum(axis=1) / by_label.sum(),
            "balanced_accuracy": ratio(correct, by_label).mean(axis=1),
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
        intervals["disparate_impact_interval"] = ratio_interval(fairness, passed)
        return self.figures(tallies)[0].model_copy(update=intervals)


def _or_none(table: Floats) -> list[list[float | None]]:
    return [[None if isnan(value) else value for value in row] for row in table.tolist()]

"""Learns from verdicts how likely each label is to be wrong.

A logistic regression of "the reviewer changed its side" on the judged rows:

    log-odds wrong = a + a[cell] + (b + b[cell]) * doubt + the sum of c[k] over the clues k that the row meets

`doubt` is the classifier's log-odds against the row's label, and a cell is a group and a label. Gaussian
priors centre b on 1 and all else on 0, so with no verdicts the answer is the classifier's own.

A clue is a condition on one feature, such as `hours > 40`. Clues join one at a time, each only if its score
test stands out among all the conditions tried, so errors that follow no feature add no noise. Clues and
cells add up on the log-odds scale, which singles out the rows that meet them all: a subgroup.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from labelflip.arrays import Bools, Floats, Ints, sigmoid, slope
from labelflip.findings.conditions import Conditions
from labelflip.learners.logistic.posterior import posterior

# The priors' standard deviations.
_LEVEL_SPREAD = 2.0
_CELL_LEVEL_SPREAD = 1.5
_SLOPE_SPREAD = 0.5
_CLUE_SPREAD = 2.0

_MAX_CLUES = 6
_FALSE_CLUE_CHANCE = 0.2
_MAX_DOUBT = 8.0  # A verdict against a near certainty must not decide the slope alone.


@dataclass(frozen=True)
class Evidence:
    """What is known of some rows before anyone judges them."""

    rows: Ints  # positions in the problem
    cell: Ints
    doubt: Floats


@dataclass(frozen=True)
class WrongLabelModel:
    levels: Floats  # by cell
    slopes: Floats  # by cell
    clues: dict[int, float]  # the log-odds that each of these conditions adds
    conditions: Conditions | None

    def probability(self, evidence: Evidence) -> Floats:
        """For each row, the chance that a reviewer would move its label to the other side."""
        log_odds = self.levels[evidence.cell] + self.slopes[evidence.cell] * _bounded(evidence.doubt)
        for clue, weight in self.clues.items():
            assert self.conditions is not None
            log_odds += weight * self.conditions.meets(clue, evidence.rows)
        return sigmoid(log_odds)


def learn(judged: Evidence, wrong: Bools, cells: int, conditions: Conditions | None) -> WrongLabelModel:
    """Fits the model to the judged rows. `conditions` covers all the problem's rows."""
    levels, slopes = np.zeros(cells), np.ones(cells)
    if not len(wrong):
        return WrongLabelModel(levels, slopes, {}, conditions)
    seen = np.unique(judged.cell)
    members = np.column_stack([np.ones(len(wrong)), judged.cell[:, None] == seen])
    columns = np.hstack([members, members * _bounded(judged.doubt)[:, None]])
    half = members.shape[1]
    spreads = np.repeat([_LEVEL_SPREAD, _CELL_LEVEL_SPREAD, _SLOPE_SPREAD], [1, half - 1, half])
    centre = (np.arange(2 * half) == half).astype(float)
    weights, root = posterior(columns, wrong, spreads, centre)

    clues: list[int] = []
    among_judged = conditions and replace(conditions, membership=conditions.membership[judged.rows])
    while among_judged and len(clues) < _MAX_CLUES:
        if (clue := _next_clue(among_judged, columns, wrong, weights, root, clues)) is None:
            break
        clues.append(clue)
        columns = np.column_stack([columns, among_judged.meets(clue, judged.rows)])
        spreads, centre = np.append(spreads, _CLUE_SPREAD), np.append(centre, 0)
        weights, root = posterior(columns, wrong, spreads, centre)

    level_terms, slope_terms, clue_terms = np.split(weights, [half, 2 * half])
    for by_cell, terms in ((levels, level_terms), (slopes, slope_terms)):
        by_cell[:] = terms[0]
        by_cell[seen] += terms[1:]
    return WrongLabelModel(levels, slopes, dict(zip(clues, clue_terms.tolist(), strict=True)), conditions)


def _bounded(doubt: Floats) -> Floats:
    return np.clip(doubt, -_MAX_DOUBT, _MAX_DOUBT)


def _next_clue(
    conditions: Conditions, columns: Floats, wrong: Bools, weights: Floats, root: Floats, taken: list[int]
) -> int | None:
    """The condition that best explains what the model so far does not, unless chance could do as well."""
    log_odds = columns @ weights
    sums = conditions.sums(np.column_stack([wrong - sigmoid(log_odds), columns * slope(log_odds)[:, None]]))
    surplus, overlap = sums[:, 0], sums[:, 1:]
    # Column 0 is all ones, so its overlap is the condition's own information.
    explained = np.square(overlap @ root.T).sum(axis=1)
    statistic = surplus**2 / (overlap[:, 0] - explained + _CLUE_SPREAD**-2)
    statistic[taken] = 0
    best = int(statistic.argmax())
    return best if statistic[best] > chdtri(1, _FALSE_CLUE_CHANCE / len(statistic)) else None

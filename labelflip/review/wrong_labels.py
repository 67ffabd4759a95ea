"""Learns from verdicts how likely each label is to be wrong.

A logistic regression of "the reviewer changed its side" on the judged rows:

    log-odds wrong = a + a[cell] + (b + b[cell]) * doubt + (s + s[cell]) * sureness
                     + (v + v[cell]) * dissent + the sum of c[k] over the clues k that the row meets

`doubt` is the classifier's log-odds against the row's label, and a cell is a group and a label. `sureness`
is their size, up to a limit, which lets errors gather near the boundary. `dissent` is what the votes add to
the doubt, where there are any. Gaussian priors centre b and v on 1 and all else on 0, so with no verdicts the
answer is a job's.

A clue is a condition on one feature, such as `hours > 40`. Clues join one at a time, each only if its score
test stands out among all the conditions tried, so errors that follow no feature add no noise. Clues and
cells add up on the log-odds scale, which singles out the rows that meet them all: a subgroup.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from labelflip.arrays import Floats, Ints, Sparse, sigmoid, slope
from labelflip.findings.conditions import Conditions
from labelflip.learners.logistic.posterior import posterior

# The priors' standard deviations for each term: of its part for all cells, and of each cell's own.
# They were chosen on other seeds than those of `benchmarks.reviews`.
_SPREADS = np.array([[2.0, 1.5], [0.5, 0.3], [1.0, 0.3], [0.8, 0.2]])
_CENTRES = np.array([0.0, 1, 0, 1])
_NEAR = 2.0  # the limit of `sureness`
_CLUE_SPREAD = 2.0

_MAX_CLUES = 6
_FALSE_CLUE_CHANCE = 0.03
_MAX_DOUBT = 8.0  # A verdict against a near certainty must not decide the slope alone.


@dataclass(frozen=True)
class Evidence:
    """What is known of some rows before anyone judges them."""

    rows: Ints  # positions in the problem
    cells: Sparse
    doubt: Floats
    dissent: Floats | None


@dataclass(frozen=True)
class WrongLabelModel:
    weights: Floats  # for each term: that of all cells, and then each cell's own; after those, the clues'
    root: Floats  # root' root is their covariance
    clues: list[int]
    conditions: Conditions | None

    def probability(self, evidence: Evidence) -> Floats:
        """For each row, the chance that a reviewer would move its label to the other side."""
        terms = _terms(evidence)
        by_cell = self.weights[: len(self.weights) - len(self.clues)].reshape(len(terms), -1)
        log_odds = np.einsum("tr,rt->r", terms, by_cell[:, 0] + evidence.cells @ by_cell[:, 1:].T)
        return sigmoid(log_odds + self.weights[by_cell.size :] @ self._meets(evidence))

    def spread(self, evidence: Evidence, slopes: Floats) -> float:
        """The posterior standard deviation of a sum that has these slopes in the rows' log-odds."""
        terms = _terms(evidence) * slopes
        by_cell = [term @ evidence.cells for term in terms]
        gradient = np.append(np.column_stack([terms.sum(axis=1), by_cell]), self._meets(evidence) @ slopes)
        return float(np.linalg.norm(self.root @ gradient))

    def _meets(self, evidence: Evidence) -> Floats:
        met = [self.conditions.meets(clue, evidence.rows) for clue in self.clues if self.conditions]
        return np.array(met, dtype=float).reshape(len(met), len(evidence.rows))


def learn(judged: Evidence, wrong: Floats, conditions: Conditions | None) -> WrongLabelModel:
    """Fits the model to the judged rows. `conditions` covers all the problem's rows."""
    terms, cells = _terms(judged), judged.cells.shape[1]
    spreads = np.repeat(_SPREADS[: len(terms)], [1, cells], axis=1).ravel()
    centre = np.outer(_CENTRES[: len(terms)], np.arange(cells + 1) == 0).ravel()
    if not len(wrong):
        return WrongLabelModel(centre, np.diag(spreads), [], conditions)
    members = np.column_stack([np.ones(len(wrong)), judged.cells.toarray()])
    columns = np.hstack([members * term[:, None] for term in terms])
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
    return WrongLabelModel(weights, root, clues, conditions)


def _terms(evidence: Evidence) -> Floats:
    doubt = np.clip(evidence.doubt, -_MAX_DOUBT, _MAX_DOUBT)
    terms = [np.ones(len(doubt)), doubt, np.minimum(abs(doubt), _NEAR) - _NEAR / 2]
    return np.array(terms if evidence.dissent is None else [*terms, evidence.dissent])


def _next_clue(
    conditions: Conditions, columns: Floats, wrong: Floats, weights: Floats, root: Floats, taken: list[int]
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

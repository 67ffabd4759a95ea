"""The logistic regression on one problem."""

from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Bools, Floats, Ints, sigmoid
from labelflip.fairness.evaluation import Evaluation
from labelflip.learners.logistic.design import Design
from labelflip.learners.logistic.encoding import Encoder
from labelflip.learners.logistic.objective import Objective
from labelflip.learners.logistic.solver import Fit, fit, refit
from labelflip.learners.logistic.tallying import Tallier
from labelflip.options import ProblemOptions
from labelflip.problem import Problem, Role

# A product with fewer cells than this holds the GIL for most of its time.
_THREADED_CELLS = 100_000


@dataclass(frozen=True)
class LogisticLearner:
    role: Ints
    encoded: dict[int, tuple[Design, Ints]]  # for each role: its distinct rows, and its rows' places there
    pattern: Ints  # the training rows' places in objective.design
    signs: Floats  # what a flip adds to each training label: 1 or -1
    objective: Objective
    baseline: Fit
    columns: frozenset[str]
    _talliers: WeakKeyDictionary[Evaluation, Tallier] = field(default_factory=WeakKeyDictionary)
    title = "a logistic regression"

    @classmethod
    def of(cls, problem: Problem, options: ProblemOptions, encoder: Encoder | None = None) -> LogisticLearner:
        """Fits the labels as they stand. `encoder` can come from another division of the same rows."""
        is_train = problem.role == Role.TRAIN
        encoder = encoder or Encoder.of(problem.features, len(is_train))
        whole = encoder.design(is_train)
        encoded: dict[int, tuple[Design, Ints]] = {}
        for role in np.flatnonzero(np.bincount(problem.role)).tolist():
            own = encoder.pattern[problem.role == role]
            used = np.bincount(own, minlength=whole.rows) > 0
            encoded[role] = (
                whole if used.all() else whole.take(np.flatnonzero(used)),
                (np.cumsum(used) - 1)[own],
            )
        (design, pattern), labels = encoded[Role.TRAIN], problem.favorable[is_train]
        penalty = (np.arange(design.width) > 0) / options.model.C  # The intercept has none.
        objective = Objective(design, np.bincount(pattern).astype(float), penalty)
        baseline = fit(objective, design.transposed_times(np.bincount(pattern, labels).astype(float)))
        columns = frozenset(feature.name for feature in problem.features)
        return cls(problem.role, encoded, pattern, 1.0 - 2 * labels, objective, baseline, columns)

    @property
    def is_large(self) -> bool:
        return self.objective.design.cells > _THREADED_CELLS

    def sees(self, columns: list[str]) -> bool:
        """As `Learner.sees`."""
        return self.columns.issuperset(columns)

    def probabilities(self, labels: Bools, rows: Ints, left_out: Bools | None = None) -> Floats:
        """As `Learner.probabilities`. A linear model hardly echoes its labels, so it needs no folds."""
        objective, theta = self.objective, self.baseline.theta
        if left_out is not None:
            # Rows that are left out add nothing to X'y, just as if their labels were unfavourable.
            labels = labels & ~left_out
            objective = replace(objective, counts=np.bincount(self.pattern, ~left_out).astype(float))
        if len(flipped := np.flatnonzero(labels == (self.signs > 0))) or left_out is not None:
            theta = refit(objective, self.label_sums(flipped)[:, None], self.baseline)[:, 0]
        log_odds = np.empty(len(self.role))
        for role, (design, pattern) in self.encoded.items():
            log_odds[self.role == role] = design.times(theta)[pattern]
        return sigmoid(np.array([-log_odds, log_odds])).T

    def tallier(self, evaluation: Evaluation) -> Tallier:
        """For an evaluation on all the rows of one role."""
        if evaluation not in self._talliers:
            self._talliers[evaluation] = Tallier.of(evaluation, *self.encoded[self.role[evaluation.rows[0]]])
        return self._talliers[evaluation]

    def shifts(self, rows: Ints, ends: Ints) -> Floats:
        """What flipping each run of `rows`, up to its end, adds to the label sums: (width, runs)."""
        runs = (self.signs[rows].astype(np.float64), self.pattern[rows], np.append(0, ends))
        design = self.objective.design
        return design.weighted_sums(csr_array(runs, shape=(len(ends), design.rows)))

    def label_sums(self, flipped: Ints, shares: Floats | float = 1) -> Floats:
        """X'y with these training labels flipped, or moved by a share of a flip."""
        design = self.objective.design
        moved = np.bincount(self.pattern[flipped], self.signs[flipped] * shares, design.rows).astype(float)
        return self.baseline.label_sums + design.transposed_times(moved)

    def twins(self, rows: Ints) -> tuple[Ints, Ints]:
        """One training row for each set with equal features and label, and the set of each of `rows`."""
        keys = 2 * self.pattern[rows] + (self.signs[rows] > 0)
        _, first, twin = np.unique(keys, return_index=True, return_inverse=True)
        return rows[first], twin

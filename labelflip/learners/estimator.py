"""Estimators in scikit-learn's style as learners.

A flexible model echoes the labels that it was fitted to, flipped ones too, so its decisions on those rows say
nothing of new ones. Each training row is therefore predicted out of fold: by a model fitted without it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import ModelError
from labelflip.learners.logistic.encoding import distinct_rows
from labelflip.problem import Problem, Role
from labelflip.threads import in_parallel

# Fits to the first rows and their labels, and gives the probability of a favourable label for the others.
FitAndPredict = Callable[[Ints, Bools, Ints], Floats]

_NO_FOLD = -1
# A fold's model should be like the one fitted to every row. With many rows, two thirds are enough for that.
_FOLDS, _FOLDS_OF_MANY_ROWS, _MANY_ROWS = 5, 3, 20_000
_COPIES_DIFFER, _MOST_COPIES = 0.03, 10


class EstimatorError(ModelError):
    """A caller's own estimator cannot be fitted to the features."""


@dataclass(frozen=True)
class EstimatorLearner:
    title: str
    fit_and_predict: FitAndPredict
    fold: Ints  # for each row of the problem; _NO_FOLD unless it is a training row
    is_large: bool
    columns: frozenset[str]  # those that it is known to use
    _predicted: dict[tuple[bytes, int], Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        title: str,
        fit_and_predict: FitAndPredict,
        problem: Problem,
        seed: int,
        *,
        threaded: bool = False,
        is_own: bool = False,
    ) -> EstimatorLearner:
        """Deals each group and label's training rows evenly into folds, which every refit then shares.

        An estimator that `is_own` to the caller may pass over any column.
        """
        train = np.random.default_rng([seed, 3]).permutation(np.flatnonzero(problem.role == Role.TRAIN))
        fold = np.full(len(problem.role), _NO_FOLD)
        folds = _FOLDS_OF_MANY_ROWS if len(train) > _MANY_ROWS else _FOLDS
        fold[train[np.argsort(problem.strata(train), kind="stable")]] = np.arange(len(train)) % folds
        fold[train] = fold[originals(problem)[train]]
        columns = frozenset(() if is_own else (feature.name for feature in problem.features))
        return cls(title, fit_and_predict, fold, threaded, columns)

    def sees(self, columns: list[str]) -> bool:
        """As `Learner.sees`."""
        return self.columns.issuperset(columns)

    def probabilities(self, labels: Bools, rows: Ints, left_out: Bools | None = None) -> Floats:
        """As `Learner.probabilities`. It fits only the models that the rows need, and each only once."""
        train = np.flatnonzero(self.fold != _NO_FOLD)
        used = np.ones(len(train), dtype=bool) if left_out is None else ~left_out
        key, favorable = (
            sha256(np.packbits([labels, used]).tobytes()).digest(),
            np.full(len(self.fold), np.nan),
        )

        def predict(fold: int) -> None:
            asked, fitted = np.flatnonzero(self.fold == fold), used & (self.fold[train] != fold)
            if (key, fold) not in self._predicted:
                known = labels[fitted]
                self._predicted[key, fold] = (
                    self.fit_and_predict(train[fitted], known, asked)
                    if known.any() and not known.all()  # Estimators refuse a single class.
                    else np.full(len(asked), float(known.any()))
                )
            favorable[asked] = self._predicted[key, fold]

        in_parallel(predict, np.unique(self.fold[rows]).tolist(), worthwhile=self.is_large)
        return np.column_stack([1 - favorable, favorable])


def originals(problem: Problem) -> Ints:
    """For each row, the training row that it is a copy of, or itself. A model that has seen one knows all.

    Equal rows are copies, as from oversampling, only if they all but always share their label. In a table of
    a few categories they are different cases, and new rows will equal them too.
    """
    found, train = np.arange(len(problem.role)), np.flatnonzero(problem.role == Role.TRAIN)
    pattern = distinct_rows(problem.features, len(found))[0][train]
    _, first, place = np.unique(pattern, return_index=True, return_inverse=True)
    twins, repeats = train[first][place], len(train) - len(first)
    differing = np.count_nonzero(problem.favorable[twins] != problem.favorable[train])
    if differing < _COPIES_DIFFER * repeats and len(train) < _MOST_COPIES * len(first):
        found[train] = twins
    return found

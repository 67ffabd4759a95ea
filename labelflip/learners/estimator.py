"""Estimators in scikit-learn's style as learners."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from labelflip.arrays import Bools, Floats
from labelflip.options import ProblemOptions
from labelflip.problem import CategoryFeature, Feature, Problem, Role

_TREE_LEVELS = 255  # The most that scikit-learn's trees take in one column.


@dataclass(frozen=True)
class EstimatorLearner:
    make_estimator: Callable[[], Any]  # gives a new object that has `fit` and `predict_proba`
    features: Floats  # (rows, columns)
    is_train: Bools
    is_large = True

    def probabilities(self, labels: Bools) -> Floats:
        """As `Learner.probabilities`."""
        if labels.all() or not labels.any():  # Estimators refuse a single class, or give it one column.
            return np.tile([1.0 - labels[0], labels[0]], (len(self.features), 1))
        fitted = self.make_estimator().fit(self.features[self.is_train], labels)
        return np.asarray(fitted.predict_proba(self.features))


def boosted_trees(problem: Problem, options: ProblemOptions) -> EstimatorLearner:
    """scikit-learn's histogram gradient boosting, with its default settings and no early stopping."""
    # scikit-learn takes a second to import, and most jobs never need it.
    from sklearn.ensemble import HistGradientBoostingClassifier as Trees

    columns, is_train = [_tree_columns(feature) for feature in problem.features], problem.role == Role.TRAIN
    is_category = np.repeat(
        [isinstance(f, CategoryFeature) for f in problem.features], [c.shape[1] for c in columns]
    )
    table = np.hstack(columns)
    # scikit-learn cannot bin a column that no training row fills; a constant teaches it as little.
    table[:, np.isnan(table[is_train]).all(axis=0)] = 0
    settings = {"categorical_features": is_category, "early_stopping": False, "random_state": options.seed}
    return EstimatorLearner(lambda: Trees(**settings), table, is_train)


def _tree_columns(feature: Feature) -> Floats:
    if not isinstance(feature, CategoryFeature):
        return feature.values.reshape(len(feature.values), -1)
    # Trees take a limited number of levels, so the rarest share the last one.
    commonness = np.argsort(np.argsort(-np.bincount(feature.codes), kind="stable"))
    return np.minimum(commonness, _TREE_LEVELS - 1)[feature.codes, None].astype(float)

"""The kinds of model that `model.kind` names. A new one is an entry in KINDS, and its name in `options`.

scikit-learn is imported where it is used: that takes a second, and most jobs never need it.
"""

from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
lazy from sklearn.neural_network import MLPClassifier

from labelflip.arrays import Bools, Floats, Ints, Sparse
from labelflip.learners import MakeLearner
from labelflip.learners.estimator import EstimatorLearner
from labelflip.learners.logistic.encoding import numeric_features
from labelflip.learners.logistic.learner import LogisticLearner
from labelflip.options import ModelKind, ProblemOptions
from labelflip.problem import CategoryFeature, Feature, Problem, Role

_TREE_LEVELS = 255  # The most that scikit-learn's trees take in one column.
# Below these, a fit holds the GIL for most of its time, and threads only slow each other down.
_THREADED_TREE_CELLS, _THREADED_NETWORK_COLUMNS = 250_000, 300
_BATCH_ROWS, _LEAST_BATCHES = 200, 30
_CHECKED_SHARE, _LEAST_CHECKED_LABELS = 0.1, 10


def boosted_trees(problem: Problem, options: ProblemOptions) -> EstimatorLearner:
    """Histogram gradient boosting with no early stopping, whose defaults are then those of LightGBM."""
    columns = [_tree_columns(feature) for feature in problem.features]
    is_category = np.repeat(
        [isinstance(f, CategoryFeature) for f in problem.features], [c.shape[1] for c in columns]
    )
    table, settings = np.hstack(columns), _settings(options, n_estimators="max_iter")
    make = partial(HistGradientBoostingClassifier, categorical_features=is_category, early_stopping=False)
    openmp = ThreadpoolController().select(user_api="openmp")  # Only now is scikit-learn's loaded.

    def fit_and_predict(rows: Ints, labels: Bools, asked: Ints) -> Floats:
        known = table[rows]
        # scikit-learn cannot bin a column that no row fills; a constant teaches it as little.
        known[:, np.isnan(known).all(axis=0)] = 0
        trees = make(**settings)
        with openmp.limit(limits=1):  # Where cores help at all, the folds share them out.
            return np.asarray(trees.fit(known, labels).predict_proba(table[asked])[:, 1])

    threaded = table.size > _THREADED_TREE_CELLS
    return EstimatorLearner.of("boosted trees", fit_and_predict, problem, options.seed, threaded=threaded)


def random_forest(problem: Problem, options: ProblemOptions) -> EstimatorLearner:
    """scikit-learn's random forest, on the logistic regression's columns."""
    table, settings = _numbers(problem), _settings(options)

    def fit_and_predict(rows: Ints, labels: Bools, asked: Ints) -> Floats:
        forest = RandomForestClassifier(**settings).fit(table[rows], labels)
        return np.asarray(forest.predict_proba(table[asked])[:, 1], dtype=float)

    return EstimatorLearner.of("a random forest", fit_and_predict, problem, options.seed, threaded=True)


def neural_network(problem: Problem, options: ProblemOptions) -> EstimatorLearner:
    """scikit-learn's multi-layer perceptron with early stopping, on the logistic regression's columns."""
    table, settings = _numbers(problem), _settings(options, learning_rate="learning_rate_init")

    def fit_and_predict(rows: Ints, labels: Bools, asked: Ints) -> Floats:
        network = MLPClassifier(
            # In a few large batches, a small table would be given up on before anything was learnt.
            batch_size=int(np.clip(len(rows) // _LEAST_BATCHES, 1, _BATCH_ROWS)),
            early_stopping=bool(np.bincount(labels).min() >= _LEAST_CHECKED_LABELS),
            validation_fraction=_CHECKED_SHARE,
            **settings,
        )
        return np.asarray(network.fit(table[rows], labels).predict_proba(table[asked])[:, 1], dtype=float)

    threaded = table.shape[1] > _THREADED_NETWORK_COLUMNS
    return EstimatorLearner.of("a neural network", fit_and_predict, problem, options.seed, threaded=threaded)


KINDS: dict[ModelKind, MakeLearner] = {
    "logistic": LogisticLearner.of,
    "boosted_trees": boosted_trees,
    "random_forest": random_forest,
    "neural_network": neural_network,
}


def _settings(options: ProblemOptions, **own_names: str) -> dict[str, Any]:
    given = options.model.params.model_dump(exclude_none=True)
    return {own_names.get(name, name): value for name, value in given.items()} | {
        "random_state": options.seed
    }


def _numbers(problem: Problem) -> Floats | Sparse:
    return numeric_features(problem.features, problem.role == Role.TRAIN)


def _tree_columns(feature: Feature) -> Floats:
    if not isinstance(feature, CategoryFeature):
        return feature.values.reshape(len(feature.values), -1)
    # Trees take a limited number of levels, so the rarest share the last one.
    commonness = np.argsort(np.argsort(-np.bincount(feature.codes), kind="stable"))
    return np.minimum(commonness, _TREE_LEVELS - 1)[feature.codes, None].astype(float)

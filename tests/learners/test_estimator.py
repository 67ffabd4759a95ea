"""A job on another learner, checked against that estimator fitted by hand."""

from typing import get_args

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from labelflip.learners.estimator import EstimatorLearner
from labelflip.options import Method
from labelflip.ranking.methods import METHODS
from labelflip.ranking.run import run_ranking
from tests.oracle import SPLIT, Oracle, biased_table, experiment_of

FRAME = biased_table(900, split=True)
ORACLE = Oracle(FRAME)


def naive_bayes(problem, options):
    return EstimatorLearner(GaussianNB, ORACLE.X, ORACLE.train)


def test_the_registry_has_every_method():
    assert tuple(METHODS) == get_args(Method)


@pytest.mark.parametrize("method", METHODS)
def test_every_figure_is_a_refit_of_the_learner(method):
    experiment, options = experiment_of(FRAME, method=method, trajectory={"points": 4}, **SPLIT)
    result, ranking = run_ranking(experiment.problem, options, learner=naive_bayes)
    order = ranking["index"].to_numpy()
    for point in (result.baseline, result.stop, *result.trajectory):
        labels = ORACLE.y.copy()
        labels[order[: point.flips]] ^= 1
        model = GaussianNB().fit(ORACLE.X[ORACLE.train], labels[ORACLE.train])
        assert point.validation.gap == pytest.approx(ORACLE.gap(model))
        assert point.test.accuracy == pytest.approx(model.score(ORACLE.X[ORACLE.test], ORACLE.y[ORACLE.test]))
    _, logistic = run_ranking(experiment.problem, options)
    keeps_its_order = logistic["index"].equals(ranking["index"])
    assert keeps_its_order == (method != "entropy")


@pytest.mark.parametrize("label", [False, True])
def test_labels_of_one_class_are_predicted_for_everyone(label):
    probabilities = naive_bayes(None, None).probabilities(np.full(ORACLE.train.sum(), label))
    assert probabilities.tolist() == [[not label, label]] * len(FRAME)

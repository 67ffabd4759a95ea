"""Jobs on other models, checked against those models fitted by hand."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import labelflip
from labelflip.learners.estimator import EstimatorLearner
from labelflip.learners.kinds import KINDS
from labelflip.options import Method, ModelKind
from labelflip.ranking.methods import METHODS
from labelflip.ranking.run import run_ranking
from tests.oracle import REQUEST, SPLIT, Oracle, biased_table, experiment_of

FRAME = biased_table(900, split=True)
ORACLE = Oracle(FRAME)
SMALL_TREES = {"kind": "boosted_trees", "params": {"n_estimators": 30, "max_leaf_nodes": 8}}


def naive_bayes(table, fits=None):
    def fit_and_predict(rows, labels, asked):
        if fits is not None:
            fits.append((rows, labels, asked))
        return GaussianNB().fit(table[rows], labels).predict_proba(table[asked])[:, 1]

    return lambda problem, options: EstimatorLearner.of("naive Bayes", fit_and_predict, problem, 0)


def test_the_registries_have_every_name():
    assert (tuple(METHODS), tuple(KINDS)) == (get_args(Method), get_args(ModelKind))


@pytest.mark.parametrize("method", METHODS)
def test_every_figure_is_a_refit_of_the_learner(method):
    experiment, options = experiment_of(FRAME, method=method, **SPLIT)
    result, ranking = run_ranking(experiment.problem, options, learner=naive_bayes(ORACLE.X))
    order = ranking["index"].to_numpy()
    for point in (result.baseline, result.stop, *result.trajectory):
        labels = ORACLE.y.copy()
        labels[order[: point.flips]] ^= 1
        model = GaussianNB().fit(ORACLE.X[ORACLE.train], labels[ORACLE.train])
        assert point.validation.gap == pytest.approx(ORACLE.gap(model))
        assert point.test.accuracy == pytest.approx(model.score(ORACLE.X[ORACLE.test], ORACLE.y[ORACLE.test]))
    _, logistic = run_ranking(experiment.problem, options)
    keeps_its_order = logistic["index"].equals(ranking["index"])
    assert keeps_its_order == (method != "entropy") or method == "least_harm"


def test_training_rows_are_judged_out_of_fold():
    frame, fits = biased_table(900), []
    oracle, (experiment, options) = Oracle(frame), experiment_of(frame, method="least_harm", holdout=0)
    make = naive_bayes(oracle.X, fits)
    result, ranking = run_ranking(experiment.problem, options, learner=make)
    assert all(not np.isin(asked, rows).any() for rows, _, asked in fits)
    labels = oracle.y.copy()
    labels[ranking["index"][: result.stop.flips]] ^= 1
    folds = PredefinedSplit(make(experiment.problem, options).fold)
    passes = cross_val_predict(GaussianNB(), oracle.X, labels, cv=folds)
    assert result.stop.validation.accuracy == pytest.approx(np.mean(passes == oracle.y))
    gap = passes[oracle.group == "b"].mean() - passes[oracle.group == "a"].mean()
    assert result.stop.validation.gap == pytest.approx(gap)


@pytest.mark.parametrize("method", ["random", "imp_if", "least_harm"])
@pytest.mark.parametrize("budget", [8, 20])
def test_refits_keep_to_the_budget(method, budget):
    frame, fits = biased_table(900, groups="abc"), []
    request = {"group": {"column": "group"}, "tolerance": 0, "holdout": 0, "exclude": ["group"]}
    experiment, options = experiment_of(frame, **request, method=method, max_refits=budget)
    run_ranking(experiment.problem, options, learner=naive_bayes(Oracle(frame, **request).X, fits))
    # Beside the flips: the unflipped model, three subgroups, and a model of each group but the last.
    assert budget - 1 <= len(fits) / 5 <= budget + 1 + 3 + 2


def test_a_trajectory_past_the_budget_is_refused():
    with pytest.raises(labelflip.OptionsError, match="max_refits is 16"):
        labelflip.rank(FRAME, **REQUEST, **SPLIT, model=SMALL_TREES, trajectory={"flips": list(range(17))})


@pytest.mark.parametrize("label", [False, True])
def test_labels_of_one_class_are_predicted_for_everyone(label):
    experiment, options = experiment_of(FRAME, **SPLIT)
    learner = naive_bayes(ORACLE.X)(experiment.problem, options)
    probabilities = learner.probabilities(np.full(ORACLE.train.sum(), label), np.arange(len(FRAME)))
    assert probabilities.tolist() == [[not label, label]] * len(FRAME)


@pytest.mark.parametrize(
    "model",
    [
        SMALL_TREES,
        {"kind": "random_forest", "params": {"n_estimators": 20, "min_samples_leaf": 5}},
        {"kind": "neural_network", "params": {"hidden_layer_sizes": [8], "learning_rate": 0.02}},
    ],
    ids=lambda model: model["kind"],
)
def test_each_kind_comes_out_fair_on_test_rows(model):
    frame = biased_table(6_000)
    frame["split"] = np.where(np.arange(len(frame)) % 2, "train", "test")
    seen = []
    outcome = labelflip.rank(
        frame, **REQUEST, **SPLIT, model=model, tolerance=0.03, progress=lambda _, done: seen.append(done)
    )
    result = outcome.result
    assert outcome.options.method == "least_harm"
    assert (result.stop.reached, result.conclusion.holds) == (True, True)
    assert result.baseline.test.gap < -0.3
    assert result.baseline.test.accuracy - result.stop.test.accuracy < 0.06
    assert seen == sorted(seen)
    assert len(set(seen)) > 8
    assert result.model in outcome.report()


def crossed_table(rows, seed):
    """The label follows the product of two numbers, which no linear model can see."""
    random = np.random.default_rng(seed)
    x, is_behind = random.normal(size=(2, rows)), random.random(rows) < 0.5
    merit = 4 * x[0] * x[1] + random.logistic(size=rows) / 2
    merit += np.where(is_behind, -1, 1) * np.where(abs(x[0] * x[1]) < 0.3, 1, 0)
    return pd.DataFrame({"u": x[0], "v": x[1], "group": np.where(is_behind, "b", "a"), "y": 1 * (merit > 0)})


def test_a_table_that_only_trees_can_learn():
    frame = crossed_table(2_000, 1)
    frame = pd.concat([frame, frame.assign(u=-frame["u"], v=-frame["v"])], ignore_index=True)
    frame["side"] = frame["u"] * np.where(frame["group"] == "b", 3, 1)
    request = REQUEST | {"holdout": 0, "tolerance": 0.03, "exclude": ["group"]}
    with pytest.raises(labelflip.ModelError, match="no better than chance"):
        labelflip.rank(frame, **request)
    for method in ("least_harm", "fewest_flips"):
        result = labelflip.rank(frame, **request, model=SMALL_TREES, method=method).result
        assert result.baseline.validation.accuracy > 0.75
        assert result.stop.reached or method != "least_harm"


def test_the_carry_over_to_trees_is_what_fresh_rows_show():
    table, fresh = labelflip.example_table(), labelflip.example_table(20_000, seed=1).to_pandas()
    request = {
        "label": {"column": "approved", "favorable": "yes"},
        "group": {"column": "gender", "privileged": ["male"]},
    }
    (trees,) = labelflip.rank(table, **request, exclude=["gender"], boosted_trees=True).result.carry_over

    def features(frame):
        own = frame.drop(columns=["applicant_id", "gender", "approved"])
        return own.astype(dict.fromkeys(own.select_dtypes(exclude="number"), "category"))

    passes = (
        HistGradientBoostingClassifier()
        .fit(features(table.to_pandas()), table["approved"] == "yes")
        .predict(features(fresh))
    )
    gap = passes[fresh["gender"] == "female"].mean() - passes[fresh["gender"] == "male"].mean()
    assert trees.before.validation.gap == pytest.approx(gap, abs=0.04)
    assert trees.before.validation.accuracy == pytest.approx(
        np.mean(passes == (fresh["approved"] == "yes")), abs=0.03
    )


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"params": {"max_depth": 3}}, "logistic has no setting max_depth"),
        ({"kind": "random_forest", "params": {"learning_rate": 0.1}}, "it takes n_estimators"),
        ({"kind": "boosted_trees", "params": {"n_estimators": 10**6}}, "less than or equal"),
        ({"kind": "estimator"}, "boosted_trees"),
    ],
)
def test_settings_are_named_and_bounded(model, cause):
    with pytest.raises(ValueError, match=cause):
        labelflip.rank(FRAME, **REQUEST, model=model)


def test_copies_of_a_row_do_not_vouch_for_each_other():
    frame = pd.concat([biased_table(400)] * 3, ignore_index=True)
    result = labelflip.rank(
        frame, **REQUEST, model={"kind": "random_forest", "params": {"n_estimators": 10}}
    ).result
    assert max(result.baseline.validation.accuracy, result.holdout.baseline.test.accuracy) < 0.8

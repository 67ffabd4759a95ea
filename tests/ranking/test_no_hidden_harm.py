"""A stop that is reached must be one that a user would accept."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

import labelflip
from tests.oracle import MANY_GROUPS, METRIC_RATES, REQUEST, SPLIT, Oracle, biased_table
from tests.support.real_data import real_dataset

QUICK = {"holdout": 0, "trajectory": {"points": 2}}
SMALL_TREES = {"kind": "boosted_trees", "params": {"n_estimators": 30, "max_leaf_nodes": 8}}


def codes(result):
    return {notice.code for notice in result.notices}


def check_many_groups(table, request, left_out):
    default, fewest = (
        labelflip.rank(table, **request | QUICK, method=m).result for m in (None, "fewest_flips")
    )
    before, after = (point.validation.rates["selection_rate"] for point in (default.baseline, default.stop))
    worst = min(before.keys() - {left_out}, key=before.get)
    assert default.stop.reached
    assert after[worst] >= before[worst]
    assert default.stop.flips <= 2 * fewest.stop.flips
    for result in (default, fewest):
        assert [(f.to_favorable, f.to_unfavorable) for f in result.flipped if f.group == left_out] == [(0, 0)]


def test_compas_by_race_lifts_the_worst_off_and_leaves_the_smallest_group_alone():
    compas = real_dataset("compas")
    check_many_groups(compas.path, compas.request | {"group": {"column": "race"}}, "Native American")


def uneven_groups(seed):
    frame = biased_table(2_500, seed, groups="abc")
    frame.loc[:17, "group"], frame.loc[18:77, ["group", "y"]] = "tiny", ["small", 1]
    frame.loc[18:29, "y"] = 0
    return frame


@pytest.mark.parametrize("seed", range(4))
def test_uneven_groups_are_not_levelled_down(seed):
    check_many_groups(uneven_groups(seed), REQUEST | MANY_GROUPS | {"tolerance": 0.02}, "tiny")


@pytest.mark.parametrize("method", ["random", "massaging", "retrain", "expu", "least_harm"])
def test_no_method_flips_a_group_that_does_not_count_or_is_reached_by_levelling_down(method):
    result = labelflip.rank(
        uneven_groups(0), **REQUEST | MANY_GROUPS | QUICK, tolerance=0.05, method=method
    ).result
    assert [(f.to_favorable, f.to_unfavorable) for f in result.flipped if f.group == "tiny"] == [(0, 0)]
    before, after = (point.validation.rates["selection_rate"] for point in (result.baseline, result.stop))
    assert after["c"] >= before["c"] or not result.stop.reached


def test_parity_from_a_ruined_model_is_not_reached():
    random = np.random.default_rng(0)
    is_behind = random.random(6_000) < 0.4
    x = random.normal(size=(2, 6_000)) - [[0.8], [0]] * is_behind
    favorable = 1.5 * x[0] + 0.5 * x[1] + 3.5 + random.logistic(size=6_000) > 0
    frame = pd.DataFrame({"u": x[0], "v": x[1], "group": np.where(is_behind, "b", "a"), "y": 1 * favorable})
    ruined = []
    for method in ("massaging", "random", "entropy", "imp_if", "expu", "fewest_flips", "least_harm"):
        result = labelflip.rank(frame, **REQUEST | QUICK, exclude=["group"], method=method).result
        before, after = result.baseline.validation, result.stop.validation
        kept = (after.balanced_accuracy - 0.5) / (before.balanced_accuracy - 0.5)
        if kept < 0.25 or before.accuracy - after.accuracy > 0.15:
            ruined.append(codes(result))
            assert (result.stop.reached, result.conclusion.holds) == (False, False), method
    assert any("stop_ruins_model" in each for each in ruined)


def test_fewest_flips_holds_on_test_rows_as_imp_if_does():
    """The group is unrelated to these many features, so only chance could make them save flips."""
    excess = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        x, is_behind = random.normal(size=(24_000, 25)), random.random(24_000) < 0.4
        frame = (
            pd.DataFrame(x)
            .add_prefix("x")
            .assign(
                group=np.where(is_behind, "b", "a"),
                y=1 * (x[:, :4].sum(axis=1) + 0.5 - is_behind + random.logistic(size=24_000) > 0),
                split=np.where(np.arange(24_000) < 4_000, "train", "test"),
            )
        )
        fewest, imp_if = (
            labelflip.rank(frame, **REQUEST | QUICK | SPLIT, method=m).result.stop
            for m in ("fewest_flips", "imp_if")
        )
        excess.append(abs(fewest.test.gap) - abs(imp_if.test.gap))
    assert np.mean(excess) <= 0.005


@pytest.mark.parametrize("method", ["imp_if", "fewest_flips", "least_harm"])
@pytest.mark.parametrize(
    "groups", [{}, MANY_GROUPS, {"group": {"column": "group", "privileged": ["b", "c"]}}]
)
def test_min_ratio_is_met_and_not_overshot(method, groups):
    frame = biased_table(2_000, groups="abc")
    outcome = labelflip.rank(frame, **REQUEST | QUICK | groups, min_ratio=0.8, method=method)
    oracle = Oracle(frame)
    passes = pd.Series(oracle.fit(outcome.ranking["index"][: outcome.result.stop.flips]).predict(oracle.X))
    rates = passes.groupby(frame["group"] if groups is MANY_GROUPS else frame["group"] == "a").mean()
    assert outcome.result.stop.reached
    assert 0.8 <= rates.min() / rates.max() < 0.82
    assert "least ratio of 0.8" in str(outcome) or "a ratio of" in str(outcome)


@pytest.mark.parametrize("other", [{"tolerance": 0.05}, {"metric": "equal_opportunity"}])
def test_min_ratio_takes_the_place_of_the_tolerance(other):
    with pytest.raises(ValueError, match="min_ratio"):
        labelflip.rank(biased_table(), **REQUEST, min_ratio=0.8, **other)


def test_a_review_stops_at_min_ratio():
    frame = biased_table(2_000)
    ratio = labelflip.Review(frame, **REQUEST).result.baseline.validation.disparate_impact
    reasons = [
        labelflip.Review(frame, **REQUEST, aim="parity", min_ratio=ratio + by).result.stop.reason
        for by in (-0.01, 0.01)
    ]
    assert reasons == ["tolerance_reached", None]


@pytest.mark.parametrize("metric", METRIC_RATES)
@pytest.mark.parametrize("groups", [{}, MANY_GROUPS], ids=["two sides", "many groups"])
@pytest.mark.parametrize("model", [{}, SMALL_TREES], ids=["logistic", "trees"])
def test_least_harm_closes_every_metric(metric, groups, model):
    frame, request = biased_table(4_000, groups="abc"), REQUEST | QUICK | groups
    result = labelflip.rank(
        frame, **request, metric=metric, model=model, tolerance=0.04, method="least_harm"
    ).result
    assert result.stop.flips > 0
    assert result.stop.reached
    assert result.baseline.validation.accuracy - result.stop.validation.accuracy < 0.05


@pytest.mark.parametrize("exclude", [[], ["sex"]])
def test_lightgbm_on_corrected_adult_is_fair_and_nearly_as_accurate(exclude):
    adult = real_dataset("adult")
    frame = pd.read_csv(adult.path)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    train, test = frame.iloc[:20_000], frame.iloc[20_000:]
    outcome = labelflip.rank(train, **adult.request | QUICK, exclude=exclude, model={"kind": "boosted_trees"})
    corrected, dropped = outcome.corrected(), ["income", *exclude]
    model = LGBMClassifier(verbose=-1).fit(corrected.drop(columns=dropped), corrected["income"] == ">50K")
    passes = model.predict(test.drop(columns=dropped))
    assert abs(passes[test["sex"] == "Male"].mean() - passes[test["sex"] == "Female"].mean()) < 0.025
    assert np.mean(passes == (test["income"] == ">50K")) > 0.84

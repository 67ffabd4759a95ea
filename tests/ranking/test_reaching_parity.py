import numpy as np
import pytest

import labelflip
from labelflip.ranking.methods import METHODS
from tests.oracle import MANY_GROUPS, METRIC_RATES, REQUEST, Oracle, biased_table
from tests.support.real_data import real_dataset

QUICK = {"holdout": 0, "trajectory": {"points": 2}}


def rank(frame, **request):
    return labelflip.rank(frame, **REQUEST | QUICK | request)


def refitted(frame, outcome, **request):
    oracle = Oracle(frame, **request)
    return oracle, oracle.fit(outcome.ranking["index"][: outcome.result.stop.flips])


def codes(outcome):
    return {notice.code for notice in outcome.result.notices}


@pytest.mark.parametrize("metric", METRIC_RATES)
@pytest.mark.parametrize("method", METHODS)
def test_every_method_ranks_for_every_metric(method, metric):
    frame = biased_table(1_000, 3)
    outcome = rank(frame, method=method, metric=metric, tolerance=0.02)
    oracle, model = refitted(frame, outcome, metric=metric)
    assert sorted(outcome.ranking["index"]) == list(range(len(frame)))
    assert outcome.result.stop.validation.gap == pytest.approx(oracle.gap(model))
    if method not in ("random", "entropy", "massaging"):
        assert outcome.result.stop.reached
        assert 0 < outcome.result.stop.flips < 250


@pytest.mark.parametrize("method", ["imp_if", "massaging", "retrain", "expu", "fewest_flips"])
def test_many_groups_are_closed_together(method):
    frame = biased_table(2_000, groups="abcd")
    outcome = rank(frame, method=method, tolerance=0.02, **MANY_GROUPS)
    oracle, model = refitted(frame, outcome)
    assert outcome.result.baseline.validation.gap > 0.3
    assert outcome.result.stop.reached
    assert np.ptp(list(oracle.rates(model, oracle.train)["selection_rate"].values())) <= 0.02
    assert outcome.result.stop.flips < 300


def test_a_small_group_is_named_and_does_not_steer():
    frame = biased_table(1_500, groups="abc")
    frame.loc[:19, ["group", "y"]] = ["tiny", 0]
    result = rank(frame, **MANY_GROUPS).result
    rates = result.baseline.validation.rates["selection_rate"]
    assert rates["tiny"] < rates["c"]
    assert result.baseline.validation.gap == pytest.approx(rates["a"] - rates["c"])
    assert [
        notice.message.endswith(": tiny.") for notice in result.notices if notice.code == "small_groups"
    ] == [True]


@pytest.mark.parametrize("seed", range(4))
def test_fewest_flips_never_needs_more_than_the_other_methods(seed):
    frame = biased_table(1_500, seed, levels=12)
    request = {"exclude": ["group"]} if seed % 2 else {}
    outcome = rank(frame, method="fewest_flips", **request)
    oracle, model = refitted(frame, outcome, **request)
    assert outcome.result.stop.reached
    assert abs(oracle.gap(model)) <= 0.01 + 1e-12
    for method in ("imp_if", "expu", "massaging"):
        assert outcome.result.stop.flips <= rank(frame, method=method, **request).result.stop.flips


def test_fewest_flips_saves_a_third_on_adult():
    adult = real_dataset("adult")
    fewest, imp_if = (
        labelflip.rank(adult.path, **adult.request | QUICK, method=m).result.stop
        for m in ("fewest_flips", "imp_if")
    )
    assert fewest.reached
    assert 1.5 * fewest.flips < imp_if.flips


@pytest.mark.parametrize(("bound", "is_reachable"), [(0.045, True), (0.005, False)])
def test_fewest_flips_keeps_to_the_accuracy_bound(bound, is_reachable):
    frame = biased_table(3_000)
    outcome = rank(frame, method="fewest_flips", max_accuracy_loss=bound)
    oracle, model = refitted(frame, outcome)
    assert oracle.fit().score(oracle.X, oracle.y) - model.score(oracle.X, oracle.y) <= bound + 1e-12
    assert outcome.result.stop.reached == is_reachable
    assert ("accuracy_bound" in codes(outcome)) != is_reachable
    assert abs(oracle.gap(model)) < 0.8 * abs(outcome.result.baseline.validation.gap)


def test_fewest_flips_does_not_buy_parity_with_a_useless_model():
    frame = biased_table(3_000, signal=0.5)
    frame["y"] &= np.random.default_rng(0).random(len(frame)) < 0.62
    result = rank(frame, method="fewest_flips").result
    assert result.stop.reached
    assert result.stop.validation.balanced_accuracy >= 0.51

import numpy as np
import pandas as pd
import pytest
from scipy.stats.contingency import association
from sklearn.ensemble import HistGradientBoostingClassifier

import labelflip
from tests.oracle import REQUEST, SPLIT, Oracle, biased_table


def rank(frame, **request):
    return labelflip.rank(frame, **REQUEST | {"trajectory": {"points": 2}} | request)


def notices(outcome):
    return {notice.code: notice.message for notice in outcome.result.notices}


def fair_table(rows, seed):
    """Nothing in it depends on the group."""
    frame = biased_table(rows, seed)
    random = np.random.default_rng([seed, 7])
    return frame.assign(
        group=random.choice(["a", "b"], rows),
        hours=random.choice([20, 30, 40, 50, 60], rows),
        region=random.choice(["north", "south", "west"], rows),
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("exclude", [[], ["group"]])
@pytest.mark.parametrize(
    ("query", "conditions"),
    [
        ("group == 'b' and hours > 40", {("group", "=", "b"), ("hours", ">", 40)}),
        (
            "group == 'b' and hours <= 40 and region == 'south'",
            {("group", "=", "b"), ("hours", "<=", 40), ("region", "=", "south")},
        ),
    ],
)
def test_a_planted_subgroup_is_found_first(seed, exclude, query, conditions):
    frame = fair_table(8_000, seed)
    planted = frame.eval(query).to_numpy()
    frame.loc[planted & (np.random.default_rng(seed + 99).random(len(frame)) < 0.6), "y"] = 0
    if exclude:
        # A model that cannot see the group has a gap only through a stand-in.
        frame["stand_in"] = (frame["group"] == "b") + np.random.default_rng(seed).normal(size=len(frame)) / 2
    first = rank(frame, holdout=0, exclude=exclude).result.subgroups[0]
    assert {(each.column, each.operator, each.value) for each in first.conditions} == conditions
    assert first.rows == planted.sum()
    oracle = Oracle(frame, exclude=exclude)
    without = oracle.fit(weights=1.0 - planted)
    assert first.gap_without == pytest.approx(oracle.gap(without))
    assert first.effect == pytest.approx(oracle.soft_gap(without) - oracle.soft_gap(oracle.fit()), abs=1e-7)


def test_the_model_without_the_group_is_a_real_refit():
    frame = biased_table(2_000)
    outcome = rank(frame, method="expu")
    (other,), oracle = outcome.result.carry_over, Oracle(frame, exclude=["group"])
    assert other.model == "without_group"
    assert other.before.validation.gap == pytest.approx(oracle.gap(oracle.fit()))
    flipped = outcome.ranking["index"][: outcome.result.stop.flips]
    assert other.after.validation.gap == pytest.approx(oracle.gap(oracle.fit(flipped)))
    assert "add group to exclude" in notices(outcome)["gain_needs_group"]
    assert rank(frame, exclude=["group"]).result.carry_over == []


def test_boosted_trees_are_fitted_to_the_flipped_labels():
    frame = biased_table(1_500, split=True).drop(columns="kind")
    outcome = rank(frame, boosted_trees=True, exclude=["group"], **SPLIT)
    (other,), oracle = outcome.result.carry_over, Oracle(frame, exclude=["group"])
    for point in (other.before, other.after):
        labels = oracle.y.copy()
        labels[outcome.ranking["index"][: point.flips]] ^= 1
        trees = HistGradientBoostingClassifier().fit(oracle.X[oracle.train], labels[oracle.train])
        assert point.validation.gap == pytest.approx(oracle.gap(trees), abs=0.011)
        assert point.test.gap == pytest.approx(oracle.gap(trees, oracle.test), abs=0.011)
    assert other.after.flips == outcome.result.stop.flips > 0


def test_a_stand_in_for_the_group_is_named():
    frame = fair_table(3_000, 0)
    frame["title"] = np.where((frame["group"] == "a") ^ (np.arange(3_000) % 10 == 0), "one", "other")
    (proxy,) = rank(frame).result.proxies
    assert proxy.column == "title"
    assert proxy.association == pytest.approx(
        association(pd.crosstab(frame["title"], frame["group"])), abs=0.002
    )


def test_a_gap_within_noise_is_called_so():
    assert "gap_not_significant" in notices(rank(fair_table(500, 1)))
    assert "gap_not_significant" not in notices(rank(biased_table(500)))


def test_a_gain_that_the_test_rows_do_not_show_is_called_so():
    frame = biased_table(6_000, split=True).replace({"split": {"validation": "train"}})
    assert "gain_not_confirmed" not in notices(rank(frame, **SPLIT))
    frame.loc[(frame["split"] == "test") & (frame["group"] == "b"), "x0"] -= 6
    assert "gain_not_confirmed" in notices(rank(frame, **SPLIT))


def test_trees_ignore_a_column_that_no_training_row_fills():
    frame = biased_table(600, 0).assign(part=["train"] * 400 + ["validation"] * 200)
    late = np.where(frame["part"] == "train", np.nan, np.random.default_rng(0).normal(size=600))
    request = {"split": {"column": "part"}, "boosted_trees": True, "holdout": 0}
    with_it, without = (rank(table, **request).result for table in (frame.assign(late=late), frame))
    assert "late" in with_it.features
    assert with_it.carry_over[-1] == without.carry_over[-1]

"""What a job says of unseen rows, and of all else that its flips change."""

import numpy as np
import pandas as pd
import pytest

import labelflip
from tests.oracle import METRIC_RATES, REQUEST, SPLIT, Oracle, biased_table
from tests.support.real_data import real_dataset


def with_test_rows(count):
    frame = biased_table(6_000 + count)
    return frame.assign(split=np.where(np.arange(len(frame)) < 6_000, "train", "test"))


def test_a_ratio_holds_only_if_the_unseen_rows_meet_it():
    found = set()
    for seed in range(8):
        result = labelflip.rank(biased_table(40_000, seed), **REQUEST, min_ratio=0.8).result
        found.add((result.holdout.stop.test.disparate_impact >= 0.8, result.conclusion.holds))
    assert {(True, True), (False, None)} <= found <= {(True, True), (False, None), (False, False)}


def test_the_conclusion_follows_the_unseen_rows():
    def holds(frame, **request):
        return labelflip.rank(frame, **REQUEST | request).result.conclusion.holds

    shifted = with_test_rows(3_000)
    shifted.loc[(shifted["split"] == "test") & (shifted["group"] == "b"), "x0"] -= 2
    assert holds(with_test_rows(10_000), **SPLIT) is True
    assert holds(biased_table(40_000)) is True
    assert holds(shifted, **SPLIT) is False
    assert holds(with_test_rows(60), **SPLIT) is None
    assert holds(with_test_rows(1), **SPLIT) is None
    assert holds(biased_table(15_000), holdout=0) is None


def test_side_effects_are_those_of_a_refit():
    frame = biased_table(3_000, split=True)
    outcome = labelflip.rank(frame, **REQUEST, **SPLIT, exclude=["group"])
    effects, oracle = outcome.result.side_effects, Oracle(frame, exclude=["group"])
    models = {
        "before": oracle.fit(),
        "after": oracle.fit(outcome.ranking["index"][: outcome.result.stop.flips]),
    }
    assert effects.subgroups
    for moment, model in models.items():
        for name, by_group in oracle.rates(model, oracle.steering).items():
            found = [getattr(effects.rates[name][side], moment) for side in ("privileged", "protected")]
            assert found == pytest.approx([by_group["a"], by_group["b"]])
        for metric in METRIC_RATES:
            gap = Oracle(frame, exclude=["group"], metric=metric).gap(model)
            assert getattr(effects.gaps[metric], moment) == pytest.approx(gap)
        passes = pd.Series(model.predict(oracle.X))
        for each in effects.subgroups:
            ((column, operator, value),) = (c.model_dump().values() for c in each.conditions)
            rows = frame.eval(f"{column} {'==' if operator == '=' else operator} {value!r}") & oracle.steering
            assert (each.rows, each.labelled_favorable) == (
                rows.sum(),
                pytest.approx(frame["y"][rows].mean()),
            )
            assert getattr(each.selection_rate, moment) == pytest.approx(passes[rows].mean())
            assert getattr(each.accuracy, moment) == pytest.approx((passes == frame["y"])[rows].mean())


def test_a_stand_in_for_the_group_that_gets_every_approval_is_named():
    frame = biased_table(6_000)
    frame["role"] = np.where((frame["group"] == "b") & (np.arange(6_000) % 2 == 0), "carer", "other")
    outcome = labelflip.rank(frame, **REQUEST, exclude=["group"], holdout=0)
    assert outcome.result.side_effects.subgroups[0].description == "role = carer"
    assert "role = carer" in next(n.message for n in outcome.result.notices if n.code == "subgroup_distorted")
    assert "Where decisions change most" in outcome.report()


def test_adult_without_sex_names_the_wives_and_no_subgroup_that_widens_the_gap():
    adult = real_dataset("adult")
    result = labelflip.rank(adult.path, **adult.request, exclude=["sex"]).result
    wives = result.side_effects.subgroups[0]
    assert wives.description == "relationship = Wife"
    assert (wives.selection_rate.after, wives.labelled_favorable) == pytest.approx((1, 0.47), abs=0.01)
    assert any(n.code == "subgroup_distorted" and "Wife" in n.message for n in result.notices)
    assert result.subgroups
    assert all(abs(each.gap_without) < abs(result.baseline.validation.gap) for each in result.subgroups)

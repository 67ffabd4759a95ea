import re

import numpy as np
import polars as pl
import pytest
from threadpoolctl import threadpool_info

import labelflip
from tests.oracle import REQUEST, SPLIT, biased_table


def test_pandas_polars_and_a_file_give_one_answer(tmp_path):
    frame = biased_table()
    frame.to_parquet(tmp_path / "table.parquet")
    first, *others = (
        labelflip.rank(t, **REQUEST) for t in (frame, pl.from_pandas(frame), tmp_path / "table.parquet")
    )
    assert all(other.ranking.equals(first.ranking) for other in others)
    assert first.ranking["rank"].to_list() == list(range(1, len(frame) + 1))
    assert first.ranking["label"].to_list() == frame["y"][first.ranking["index"].to_list()].tolist()


def test_the_rehearsal_equals_a_job_given_the_same_test_rows():
    frame = biased_table(1_000)
    rehearsed = labelflip.rank(frame, **REQUEST, seed=3).result
    frame["split"] = "train"
    frame.loc[np.random.default_rng([3, 1]).permutation(1_000)[:200], "split"] = "test"
    given = labelflip.rank(frame, **REQUEST, **SPLIT).result
    assert (rehearsed.rows.train, rehearsed.baseline.test, given.holdout) == (1_000, None, None)
    assert rehearsed.holdout.baseline == given.baseline
    assert rehearsed.holdout.stop.flips == given.stop.flips
    assert rehearsed.holdout.stop.test.gap_interval == given.stop.test.gap_interval


def test_only_rows_that_did_not_choose_the_stop_give_it_an_interval():
    result = labelflip.rank(biased_table(1_500, split=True), **REQUEST, **SPLIT).result
    for figures in (result.baseline.validation, result.baseline.test, result.stop.test):
        assert figures.gap_interval[0] < figures.gap < figures.gap_interval[1]
    assert result.stop.validation.gap_interval is None


def test_a_useless_baseline_fails_with_a_threshold_that_works():
    frame = biased_table(4_000)
    frame["y"] &= np.random.default_rng(0).random(len(frame)) < 0.05
    with pytest.raises(labelflip.ModelError, match="no better than chance") as failure:
        labelflip.rank(frame, **REQUEST)
    threshold = float(re.search(r"threshold to about ([\d.]+\d)", str(failure.value))[1])
    assert labelflip.rank(frame, **REQUEST, model={"threshold": threshold}).result.stop.reached


def test_flips_are_counted_by_group_and_direction():
    outcome = labelflip.rank(biased_table(), **REQUEST, method="massaging")
    flipped = outcome.ranking.head(outcome.result.stop.flips)
    promoted, demoted = (flipped["suggested_label"] == 1).sum(), (flipped["suggested_label"] == 0).sum()
    counts = {each.group: (each.to_favorable, each.to_unfavorable) for each in outcome.result.flipped}
    assert counts == {"privileged": (0, demoted), "protected": (promoted, 0)}


def test_progress_rises_to_one_and_can_abort():
    seen = []
    labelflip.rank(
        biased_table(), **REQUEST, method="retrain", progress=lambda _, fraction: seen.append(fraction)
    )
    assert seen == sorted(seen)
    assert seen[-1] == pytest.approx(1)

    def abort(stage, fraction):
        if stage == "rank":
            raise InterruptedError

    threads = [pool["num_threads"] for pool in threadpool_info()]
    with pytest.raises(InterruptedError):
        labelflip.rank(biased_table(20_000), **REQUEST, progress=abort)
    assert [pool["num_threads"] for pool in threadpool_info()] == threads


def test_more_flips_than_rows_are_refused():
    with pytest.raises(labelflip.OptionsError, match="only 240 training rows"):
        labelflip.rank(biased_table(240), **REQUEST, trajectory={"flips": [0, 241]})

"""Votes, and the annotators who gave them. All annotators and reviewers here are simulated."""

import json
from ast import literal_eval

import numpy as np
import polars as pl
import pytest

import labelflip
from tests.report.pages import Page
from tests.support.annotators import READING, REQUEST, annotations

QUICK = {"holdout": 0, "trajectory": {"points": 2}}
HARSH = annotations(harsh=2)


def rank(frame, reading=READING, **request):
    return labelflip.rank(frame, **REQUEST | QUICK | request, **reading)


def flagged(result):
    return {each.annotator for each in result.annotators if each.flagged}


def as_lists(lines):
    own = pl.exclude("annotator", "label").first()
    return lines.group_by("item", maintain_order=True).agg(
        own, "label", pl.col("annotator").alias("label.users")
    )


def test_the_harsh_are_flagged_with_figures_that_can_be_checked():
    outcome = rank(HARSH)
    result, by_name = outcome.result, {each.annotator: each for each in outcome.result.annotators}
    assert flagged(result) == {0, 1}
    pairs = HARSH.join(HARSH, "item", suffix="_other").filter(
        pl.col("annotator") != pl.col("annotator_other")
    )
    for name, each in by_name.items():
        own = pairs.filter(annotator=name)
        assert each.votes == len(HARSH.filter(annotator=name))
        assert each.agreement == pytest.approx((own["label"] == own["label_other"]).mean())
    for name in (0, 1):
        before, after = (
            (frame.filter(annotator=name, group="b")["label"] == "keep").mean()
            for frame in (annotations(), HARSH)
        )
        low, high = by_name[name].lean_interval
        assert low < after - before < high < 0
        assert by_name[name].gap_without == pytest.approx(
            rank(HARSH.filter(pl.col("annotator") != name)).result.baseline.validation.gap
        )
    without = rank(HARSH.filter(pl.col("annotator") > 1)).result.baseline.validation.gap
    assert result.gap_without_flagged == pytest.approx(without)
    assert "annotators_lean" in {notice.code for notice in result.notices}
    assert "2 annotators label one group unlike the others do" in Page(outcome.report()).text


@pytest.mark.parametrize("votes", [1, 3])
def test_annotators_who_are_only_strict_or_careless_are_seldom_flagged(votes):
    results = [rank(annotations(800, votes=votes, seed=seed)).result for seed in range(20)]
    assert sum(bool(flagged(result)) for result in results) <= 1
    intervals = [each.lean_interval for result in results for each in result.annotators]
    assert 0.92 <= np.mean([low <= 0 <= high for low, high in intervals]) <= 0.995


def test_of_many_groups_the_one_that_is_leant_on_is_named():
    result = rank(annotations(3_000, harsh=2, groups="abc"), group={"column": "group"}).result
    assert {(each.annotator, each.group) for each in result.annotators if each.flagged} == {
        (0, "c"),
        (1, "c"),
    }


def test_with_one_vote_an_item_the_model_and_then_the_verdicts_show_a_lean():
    fair, harsh = (annotations(4_000, votes=1, harsh=count) for count in (0, 1))
    request = REQUEST | {"label": REQUEST["label"] | {"annotator_column": "annotator"}}
    review = labelflip.Review(harsh.drop("item"), **request)
    before = review.result.annotators[0]
    assert "annotator" not in review.result.features
    after = review.record({"index": at, "label": label} for at, label in enumerate(fair["label"])).annotators[
        0
    ]
    spoilt = (
        (fair["label"] != harsh["label"]).filter((fair["annotator"] == 0) & (fair["group"] == "b"))
    ).mean()
    assert (before.annotator, before.flagged, before.agreement) == (0, True, None)
    assert after.lean == pytest.approx(-spoilt, abs=0.02)
    assert np.ptp(after.lean_interval) < np.ptp(before.lean_interval)


def test_a_narrow_majority_is_more_doubtful_than_a_unanimous_one():
    lines = annotations(600, annotators=9, votes=5).drop("annotator")
    twins = pl.concat(
        lines.filter(item=0)
        .with_columns(item=item, label=pl.Series(["keep"] * keeps + ["remove"] * (5 - keeps)))
        .cast({"item": pl.Int64})
        for item, keeps in ((600, 3), (601, 4), (602, 5))
    )
    frame, reading = pl.concat([lines, twins]), READING | {"annotator_column": None}
    review = labelflip.Review(frame, **REQUEST, **reading)
    for rows in (rank(frame, reading).ranking, review.next_batch(603)):
        narrow, wide, unanimous = rows.sort("index")["probability_wrong"][600:]
        assert narrow > 3 * wide > 9 * unanimous
    assert review.result.annotators == []


def test_labels_that_the_harsh_decided_are_the_most_doubted():
    fair, harsh = (rank(frame).ranking.sort("index") for frame in (annotations(), HARSH))
    plain = rank(rank(HARSH).corrected(0), {}).ranking.sort("index")
    spoilt = (fair["label"] != harsh["label"]).to_numpy()
    with_votes, without = (
        spoilt[np.argsort(-each["probability_wrong"].to_numpy())[:200]].sum() for each in (harsh, plain)
    )
    assert with_votes > 0.7 * spoilt.sum() > without


def test_one_annotators_votes_change_no_ranking():
    frame = annotations(500, votes=1).with_columns(annotator=pl.lit("only"))
    voted, plain = rank(frame, method="expu"), rank(frame.drop("annotator"), {}, method="expu")
    assert voted.ranking.equals(plain.ranking)
    assert [(each.votes, each.lean, each.flagged) for each in voted.result.annotators] == [(500, None, False)]


@pytest.mark.parametrize("form", ["polars", "pandas", "json lines", "csv from pandas"])
def test_cells_that_list_answers_are_votes(form, tmp_path):
    table, path = as_lists(HARSH), tmp_path / "table"
    if form == "pandas":
        table = table.to_pandas()
    elif form == "json lines":
        table.write_ndjson(table := path)
    elif form == "csv from pandas":
        table.to_pandas().to_csv(table := path, index=False)
    listed, long = rank(table, {}, method="expu"), rank(HARSH, method="expu")
    assert listed.result.annotators == long.result.annotators
    assert listed.ranking.equals(long.ranking)
    again = rank(listed.corrected(), {}).ranking.sort("index")
    assert again["label"].equals(long.corrected()["label"])


def test_a_corrected_list_holds_the_new_label_alone():
    frame = as_lists(HARSH)
    outcome = rank(frame, {})
    row = outcome.ranking.row(0, named=True)
    corrected = outcome.corrected(1)
    assert corrected["label"][row["index"]].to_list() == [row["suggested_label"]]
    assert (corrected.schema, (corrected["label"] != frame["label"]).sum()) == (frame.schema, 1)


def test_label_studio_annotators_are_measured(tmp_path):
    def annotation(vote):
        result = [{"from_name": "label", "type": "choices", "value": {"choices": [vote["label"]]}}]
        return {"id": vote["line"], "completed_by": vote["annotator"], "result": result}

    tasks = [
        {
            "id": item,
            "data": votes.select("group", "^x.$").row(0, named=True),
            "annotations": [*map(annotation, votes.to_dicts())],
        }
        for (item,), votes in HARSH.with_row_index("line").group_by("item", maintain_order=True)
    ]
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    assert rank(tmp_path / "export.json", {}).result.annotators == rank(HARSH).result.annotators


def test_votes_survive_the_service_and_a_saved_review(served, tmp_path):
    local, remote = labelflip.Review(HARSH, **REQUEST, **READING), served.review(HARSH, **REQUEST, **READING)
    local.save(tmp_path / "review.zip")
    batches = [
        each.next_batch(30) for each in (local, remote, labelflip.Review.load(tmp_path / "review.zip"))
    ]
    assert batches[0].equals(batches[1])
    assert batches[0].equals(batches[2])
    assert (
        local.result.annotators
        == remote.result.annotators
        == served.rank(HARSH, **REQUEST, **READING).result.annotators
    )
    assert flagged(remote.result) == {0, 1}
    assert "Gap without them" in remote.report()


def test_teams_that_were_given_other_items_are_not_flagged():
    """The first team's items of group b deserve less, in a way that no feature shows."""
    teams = [annotations(600, annotators=3, seed=seed) for seed in range(3)]
    worse = (pl.col("group") == "b") & (pl.col("item") % 3 > 0)
    teams[0] = teams[0].with_columns(label=pl.when(worse).then(pl.lit("remove")).otherwise("label"))
    lines = [
        team.with_columns(pl.col("item") + 600 * at, pl.col("annotator") + 3 * at)
        for at, team in enumerate(teams)
    ]
    assert flagged(rank(pl.concat(lines)).result) == set()


def test_someone_who_sees_one_group_alone_is_flagged_and_their_colleagues_are_not():
    lines = annotations(annotators=5, harsh=1).filter((pl.col("annotator") > 0) | (pl.col("group") == "b"))
    assert flagged(rank(lines).result) == {0}
    assert flagged(rank(lines.with_columns(pl.col("annotator").replace(0, None))).result) == set()


def test_two_annotators_lean_equally_far_from_each_other():
    one, other = rank(annotations(annotators=2, votes=2, harsh=1)).result.annotators
    assert one.lean == pytest.approx(-other.lean, abs=0.05)


def test_lists_of_one_answer_in_an_annotation_frame_are_corrected():
    lines = HARSH.with_columns(label="['" + pl.col("label") + "']")
    for frame in (lines, lines.to_pandas()):
        outcome = rank(frame)
        assert [*map(literal_eval, outcome.corrected(9)["label"])] == [
            [each] for each in rank(HARSH).corrected(9)["label"]
        ]

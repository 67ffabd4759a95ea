"""The same job and the same review, with no server and through the client. The reviewers are simulated."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import labelflip
from tests.report.pages import Page
from tests.support.client import EXAMPLE_REQUEST

TABLE = labelflip.example_table(1_500)
CASES = {
    "one table": {},
    "no ids, many groups": {"id_column": None, "group": {"columns": ["gender", "housing"]}, "tolerance": 0.1},
    "further tables": {
        "validation": labelflip.example_table(700, seed=1),
        "test": labelflip.example_table(500, seed=2).to_pandas(),
        "group": {"column": "age", "privileged": {"gt": 35}},
    },
    "a split column": {"split": {"column": "part"}, "metric": "equal_opportunity", "tolerance": 0.05},
}


def same_frames(one, other):
    assert_frame_equal(one, other, check_exact=True)


def without_times(review):
    return [each.model_dump(exclude={"received_at", "carried_from"}) for each in review.verdicts]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("as_file", [False, True])
def test_a_job_and_a_review_give_the_same_answers_locally_and_served(served, tmp_path, case, as_file):
    table, request = TABLE, EXAMPLE_REQUEST | CASES[case]
    if "split" in request:
        table = table.with_columns(part=pl.Series(["train", "train", "test"] * 500))
    if as_file:
        table.write_csv(table := tmp_path / "loans.csv")

    local, remote = (rank(table, **request, method="expu") for rank in (labelflip.rank, served.rank))
    assert local.result.model_dump(exclude={"timings"}) == remote.result.model_dump(exclude={"timings"})
    assert local.result.stop.flips > 0
    same_frames(local.ranking, remote.ranking)
    same_frames(local.corrected(40), remote.corrected(40))
    assert Page(local.report()).numbers_in_answer() == Page(remote.report()).numbers_in_answer()

    local, remote = reviews = labelflip.Review(table, **request), served.review(table, **request)
    assert local.options == remote.options
    for turn in range(3):
        batch, other = (review.next_batch(40) for review in reviews)
        same_frames(batch, other)
        # A quarter of each batch stays out, one row is retired, and one is judged twice.
        rows = batch.to_dicts()[:30]
        verdicts = [
            {"index": row["index"], "label": row["suggested_label" if row["index"] % 3 else "label"]}
            for row in rows[1:]
        ]
        verdicts.append({"index": rows[0]["index"], "abstain": True, "reviewer": "simulated"})
        verdicts.append(
            {"index": rows[1]["index"], "label": "no", "decided_at": f"2025-01-0{turn + 1}T00:00Z"}
        )
        assert local.record(verdicts) == remote.record(verdicts) == remote.result
    assert (local.result.reviewed, local.result.abstained, len(local.result.trajectory)) == (87, 3, 4)
    assert without_times(local) == without_times(remote)
    same_frames(local.corrected(), remote.corrected())
    assert str(local) == str(remote)

    remote.save(tmp_path / "served.review")
    loaded = labelflip.Review.load(tmp_path / "served.review")
    assert loaded.result == local.result
    same_frames(loaded.next_batch(20), local.next_batch(20))
    for review in reviews:
        review.give_back()
    same_frames(local.next_batch(5_000), remote.next_batch(5_000))
    assert local.next_batch().columns == remote.next_batch().columns == batch.columns
    assert local.next_batch().is_empty()


def test_verdicts_carry_over_to_a_new_export(either):
    first = either.review(TABLE, **EXAMPLE_REQUEST)
    batch = first.next_batch(30)
    first.record(batch.with_columns(label="suggested_label"))
    newer = TABLE.reverse().filter(pl.col("applicant_id") != batch["id"][0])
    second = either.review(newer, previous=first, **EXAMPLE_REQUEST)
    assert (second.result.reviewed, second.result.notices[-1].code) == (29, "verdicts_not_carried")
    changed = newer.filter(second.corrected()["approved"] != newer["approved"])
    assert set(changed["applicant_id"]) == set(batch["id"][1:])


@pytest.mark.parametrize(
    ("table", "options", "kind", "code"),
    [
        ("absent.csv", {}, labelflip.TableError, "unreadable_file"),
        (".", {}, labelflip.TableError, "unreadable_file"),
        ([1, 2], {}, labelflip.TableError, "not_a_table"),
        (None, {}, labelflip.TableError, "not_a_table"),
        (TABLE.head(0), {}, labelflip.TableError, "empty_table"),
        (TABLE, {"exclude": ["salary"]}, labelflip.OptionsError, "unknown_column"),
        (TABLE, {"group": {"column": "applicant_id"}}, labelflip.LimitError, "max_groups"),
        (TABLE, {"model": {"threshold": 0.9999}}, labelflip.ModelError, "no_better_than_chance"),
    ],
)
def test_errors_are_of_the_same_class_and_code(either, table, options, kind, code):
    for call in (either.rank, either.review):
        with pytest.raises(labelflip.LabelflipError) as failure:
            call(table, **EXAMPLE_REQUEST | options)
        assert (type(failure.value), failure.value.code) == (kind, code)

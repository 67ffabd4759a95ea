"""Several reviewers on one row, with no server and through one. They are all simulated."""

from collections import Counter

import numpy as np
import pytest

import labelflip
from tests.support.client import EXAMPLE_REQUEST

TABLE = labelflip.example_table(400)
ROW = TABLE["approved"].index_of("no")


def vote(reviewer, label, **more):
    return {"index": ROW, "reviewer": reviewer, **({"label": label} if label else {"abstain": True}), **more}


def dated(day):
    return {"decided_at": f"{day}T00:00:00Z"}


@pytest.mark.parametrize(
    ("calls", "confirmations", "label", "disputed"),
    [
        pytest.param(
            [[vote(who, "yes") for who in "abcd"], [vote("e", "no", **dated("2026-01-01"))]],
            1,
            "yes",
            0,
            id="majority",
        ),
        pytest.param(
            [[vote("a", "yes")], [vote("b", None, **dated("2026-01-01"))]],
            1,
            "yes",
            0,
            id="another's abstention",
        ),
        pytest.param([[vote("a", "yes")], [vote("a", None)]], 1, "no", 0, id="own abstention"),
        pytest.param([[vote("a", "no")], [vote("a", "yes")]], 1, "yes", 0, id="an undated slip"),
        pytest.param(
            [[vote("a", "no")], [vote("a", "yes")], [vote("a", "no")]], 1, "yes", 0, id="a late retry"
        ),
        pytest.param(
            [[vote("a", "no", **dated("2207-01-01"))], [vote("a", "yes", **dated("2025-01-01"))]],
            1,
            "yes",
            0,
            id="2207",
        ),
        pytest.param([[vote("a", "yes"), vote("b", "no")]], 1, "no", 1, id="a tie in one call"),
        pytest.param(
            [[vote("a", "no"), vote("b", "no"), vote("c", "yes", adjudicate=True)], [vote("d", "no")]],
            3,
            "yes",
            0,
            id="a ruling",
        ),
        pytest.param(
            [[vote("a", "yes", adjudicate=True)], [vote("b", "no", adjudicate=True)]],
            1,
            "no",
            0,
            id="a later ruling",
        ),
        pytest.param([[vote("a", "yes")], [vote(" A", "yes", note="again")]], 2, "no", 1, id="unconfirmed"),
        pytest.param([[vote("a", "yes")], [vote("b", "yes")]], 2, "yes", 0, id="confirmed"),
        pytest.param([[vote("a", "no")]], 2, "no", 0, id="unchanged"),
    ],
)
def test_what_stands(either, calls, confirmations, label, disputed):
    review = either.review(TABLE, **EXAMPLE_REQUEST, confirmations=confirmations)
    for verdicts in calls:
        result = review.record(verdicts)
    assert (review.corrected()["approved"][ROW], result.disputed) == (label, disputed)
    assert result.corrected == (label == "yes")


def test_a_disputed_row_goes_out_again_at_once_to_someone_else(either):
    review = either.review(TABLE, **EXAMPLE_REQUEST, confirmations=2)
    first = review.next_batch(10, reviewer="a")
    with pytest.raises(labelflip.InputError, match="must name its reviewer"):
        review.record(first)
    assert (
        review.record(
            {"index": row["index"], "label": row["suggested_label"], "reviewer": "a"}
            for row in first.to_dicts()
        ).disputed
        == 10
    )
    assert set(review.next_batch(10, reviewer="a")["index"]).isdisjoint(first["index"])
    second = review.next_batch(10, reviewer="b")
    assert set(second["index"]) == set(first["index"])
    assert set(review.next_batch(10, reviewer="c")["index"]).isdisjoint(first["index"])
    answers = enumerate(second.to_dicts())
    result = review.record(
        {"index": row["index"], "label": row["label" if at < 3 else "suggested_label"], "reviewer": "b"}
        for at, row in answers
    )
    assert (result.corrected, result.disputed, result.agreement) == (7, 3, 0.7)
    assert set(review.next_batch(3, reviewer="c")["index"]) == set(second["index"][:3])


def test_a_verdict_after_a_ruling_is_remarked_on():
    review = labelflip.Review(TABLE, **EXAMPLE_REQUEST)
    result = review.record([vote("a", "yes", adjudicate=True), vote("b", "no")])
    assert "verdicts_not_applied" in [notice.code for notice in result.notices]
    assert [each.stands for each in review.verdicts] == [True, False]


@pytest.mark.parametrize("seed", range(6))
def test_the_table_follows_a_count_by_hand(seed):
    random, confirmations = np.random.default_rng(seed), 1 + seed % 3
    review, votes, rulings = labelflip.Review(TABLE, **EXAMPLE_REQUEST, confirmations=confirmations), {}, {}
    for call in range(8):
        verdicts = []
        for row in random.choice(25, 15, replace=False).tolist():
            who, label, rules = (
                random.integers(4).item(),
                random.choice(["yes", "no", ""]).item(),
                random.random() < 0.05,
            )
            verdicts.append(vote(who, label, adjudicate=rules, note=str(call)) | {"index": row})
            (rulings if rules else votes.setdefault(row, {}))[row if rules else who] = label
        review.record(verdicts)
    expected = TABLE["approved"].to_list()
    for row in range(25):
        (best, most), (_, second), *_ = [
            *Counter(filter(None, votes.get(row, {}).values())).most_common(),
            ("", 0),
            ("", 0),
        ]
        expected[row] = (
            rulings.get(row, best if most > second and most >= confirmations else "") or expected[row]
        )
    assert review.corrected()["approved"].to_list() == expected


def test_a_change_of_mind_that_looks_like_a_retry_is_remarked_on(either):
    review = either.review(TABLE, **EXAMPLE_REQUEST)
    answers = [review.record(vote("a", label)) for label in ("yes", "yes", "no", "yes")]
    assert [any(n.code == "verdicts_not_applied" for n in each.notices) for each in answers] == [0, 0, 0, 1]

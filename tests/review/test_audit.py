"""Whether a review finds out what label errors do to the gap. The reviewers are simulated."""

import numpy as np
import pytest

import labelflip
from tests.oracle import MANY_GROUPS, REQUEST, Oracle, biased_table


def with_errors(rows, seed, chances, groups="ab"):
    """`chances` that a label is wrong: an unfavourable and a favourable one in group a, then elsewhere."""
    clean = biased_table(rows, seed, groups=groups)
    chance = np.array(chances)[2 * (clean["group"] != "a") + clean["y"]]
    return clean.assign(y=clean["y"] ^ (np.random.default_rng([seed, 1]).random(rows) < chance)), clean[
        "y"
    ].to_numpy()


def label_gap(frame, labels):
    return labels[frame["group"] == "b"].mean() - labels[frame["group"] == "a"].mean()


def results(frame, truth, size, slips=0.0, **options):
    review, random = labelflip.Review(frame, **REQUEST | options), np.random.default_rng(0)
    for turn in range(10_000):
        rows = review.next_batch(size, reviewer=turn % 3)["index"].to_numpy()
        answers = truth[rows] ^ (random.random(len(rows)) < slips)
        review.record(
            {"index": row, "label": y, "reviewer": turn % 3} for row, y in zip(rows, answers, strict=True)
        )
        yield review


def until_advised(*arguments, **options):
    return next(review for review in results(*arguments, **options) if review.result.stop.recommended)


BIASED, HIDING, UNIFORM = (0.1, 0, 0, 0.3), (0, 0.25, 0.25, 0), (0.1,) * 4


@pytest.mark.parametrize("chances", [BIASED, HIDING, UNIFORM])
def test_it_stops_at_the_true_labels_gap_and_says_what_the_errors_did(chances):
    frame, truth = with_errors(5_000, 0, chances)
    review = until_advised(frame, truth, 100)
    result, clean = review.result, Oracle(frame.assign(y=truth))
    bias = result.label_bias
    assert (result.stop.reason, result.remaining > 500) == ("bias_removed", True)
    assert result.current.validation.soft_gap == pytest.approx(clean.soft_gap(clean.fit()), abs=0.03)
    assert bias.uploaded_gap == pytest.approx(label_gap(frame, frame["y"]))
    assert bias.current_gap == pytest.approx(label_gap(frame, review.corrected()["y"]))
    assert bias.estimated_gap == pytest.approx(label_gap(frame, truth), abs=0.08)
    assert bias.interval[0] < bias.estimated_gap < bias.interval[1] < bias.interval[0] + 0.2
    for side, group in (("privileged", "a"), ("protected", "b")):
        wrong = (frame["y"] != truth)[frame["group"] == group].groupby(frame["y"]).mean()
        assert [*dict(bias.error_rates[side]).values()] == pytest.approx(wrong.tolist(), abs=0.08)
    if chances != UNIFORM:
        assert ("errors_hide_gap" in [notice.code for notice in result.notices]) == (chances == HIDING)
        assert str(review).startswith("About" if chances == BIASED else "Label error hid")


def test_the_interval_covers_the_true_gap():
    covered = []
    for seed in range(120):
        frame, truth = with_errors(600, seed, [BIASED, HIDING, UNIFORM, (0.01,) * 4][seed % 4])
        bias = next(r.result.label_bias for r in results(frame, truth, 100, seed=seed) if r.result.label_bias)
        covered.append(bias.interval[0] <= label_gap(frame, truth) <= bias.interval[1])
    assert 0.9 <= np.mean(covered) < 0.995


def test_with_every_row_reviewed_the_answer_is_exact():
    frame, truth = with_errors(600, 0, BIASED, "abc")
    result = next(results(frame, truth, 600, audit_share=0, **MANY_GROUPS)).result
    rates, (highest, lowest) = frame.assign(y=truth).groupby("group")["y"].mean(), result.label_bias.between
    assert (highest, lowest) == ("a", "c")
    assert result.label_bias.interval == pytest.approx([rates["a"] - rates["c"]] * 2)


def test_slips_do_not_pass_for_bias_when_changes_are_confirmed():
    frame, truth = with_errors(5_000, 0, (0,) * 4)
    result = until_advised(frame, truth, 50, slips=0.1, confirmations=2).result
    assert result.current.validation.gap == pytest.approx(result.baseline.validation.gap, abs=0.02)
    assert 0.5 < result.agreement < 1 or result.corrected < 15


def test_the_gap_does_not_swing_across_zero_and_the_forecast_fits_in_it():
    frame = labelflip.example_table(3_000).to_pandas().drop(columns="applicant_id")
    frame = (
        frame.rename(columns={"gender": "group"})
        .assign(y=1 * (frame.pop("approved") == "yes"))
        .drop(columns="approved")
    )
    frame["group"] = np.where(frame["group"] == "male", "a", "b")
    # Every doubted label that would close the gap is wrong, and there are more than enough of them.
    truth = np.where(frame["group"] == "b", frame["y"] | (frame["late_payments"] == 0), frame["y"])
    gaps = []
    for review, _ in zip(results(frame, truth, 150), range(12), strict=False):
        result = review.result
        gaps.append(result.current.validation.gap)
        assert result.stop.expected_gain <= abs(gaps[-1])
        assert result.stop.recommended or f"About {result.stop.reviews_left:,} more" in result.stop.message
    assert np.count_nonzero(np.diff(np.sign(gaps))) <= 1


def test_draws_lie_anywhere_in_a_batch_and_go_out_again_until_they_are_judged():
    review = labelflip.Review(biased_table(4_000), **REQUEST, audit_share=0.15)
    batch = review.next_batch(400)
    drawn = review._draws[0].indices
    places = np.flatnonzero(batch["index"].is_in(drawn))
    assert (len(drawn), places.min() < 40, places.max() > 360) == (60, True, True)
    review.record(batch.filter(~batch["index"].is_in(drawn)))
    assert review.result.label_bias is None
    review.give_back()
    assert set(drawn) <= set(review.next_batch(400)["index"])


def test_a_prediction_supplies_the_doubt_and_is_no_feature():
    frame, truth = with_errors(2_000, 0, BIASED)
    frame["mine"] = np.where(truth, 0.9, 0.1)
    frame.loc[:9, "mine"] = np.nan
    review = labelflip.Review(frame, **REQUEST, prediction_column="mine", audit_share=0)
    assert (frame["y"] != truth)[review.next_batch(100)["index"].to_list()].mean() > 0.95
    outcome = labelflip.rank(frame, **REQUEST, prediction_column="mine", method="expu")
    assert (frame["y"] != truth)[outcome.ranking["index"][:100].to_list()].mean() > 0.95
    assert "mine" not in [*review.result.features, *outcome.result.features]
    with pytest.raises(labelflip.OptionsError, match="from 0 to 1"):
        labelflip.Review(frame, **REQUEST, prediction_column="x0")


def test_another_kind_of_model_supplies_the_doubt():
    frame = biased_table(3_000)
    truth = 1 * (((frame["x1"] - 10) * (frame["x2"] - 10) > 0) | (frame["x0"] > 12)).to_numpy()
    frame["y"] = truth & ~((frame["group"] == "b") & (np.arange(3_000) % 5 == 0))
    batches = (
        labelflip.Review(frame, **REQUEST, model={"kind": kind}).next_batch(200)
        for kind in ("logistic", "boosted_trees")
    )
    linear, trees = ((frame["y"] != truth)[batch["index"].to_list()].mean() for batch in batches)
    assert trees > linear + 0.1


@pytest.mark.parametrize("habit", ["unconfirmed", "abstains", "sends only changes"])
def test_the_audit_is_not_misled_by_how_reviewers_work(habit):
    covered = []
    for seed in range(10):
        frame, truth = with_errors(1_500, seed, BIASED)
        review = labelflip.Review(
            frame, **REQUEST, confirmations=1 + (habit == "unconfirmed"), audit_share=0.15
        )
        for _ in range(5):
            rows = review.next_batch(200, reviewer="a")["index"].to_list()
            result = review.record(
                {"index": row, "reviewer": "a"}
                | ({"abstain": True} if habit == "abstains" and row % 3 == 0 else {"label": truth[row]})
                for row in rows
                if habit != "sends only changes" or truth[row] != frame["y"][row]
            )
        if habit == "sends only changes":
            assert (result.label_bias, result.notices[-1].code) == (None, "audit_incomplete")
            return
        covered.append(
            result.label_bias.interval[0] <= label_gap(frame, truth) <= result.label_bias.interval[1]
        )
        assert habit != "abstains" or result.stop.reason != "bias_removed"
    assert sum(covered) >= 8

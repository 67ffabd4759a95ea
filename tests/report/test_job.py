import re
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import matplotlib
import numpy as np
import polars as pl
import pytest

import labelflip
from labelflip.options import Metric
from labelflip.report import job_report
from labelflip.report.page import CONTENT_SECURITY_POLICY
from labelflip.report.plain import four_fifths
from labelflip.results import Conclusion
from tests.report.pages import (
    MARKUP_GROUP,
    MARKUP_LABEL,
    MARKUP_NO,
    MARKUP_REQUEST,
    Page,
    markup_table,
    ranked,
)
from tests.support.client import EXAMPLE_REQUEST

OTHER_ROWS = labelflip.example_table(700, seed=1)


@pytest.fixture(scope="module")
def plain():
    return ranked()


@pytest.fixture(scope="module")
def ranking():
    return labelflip.rank(labelflip.example_table(), **EXAMPLE_REQUEST).ranking


def test_the_answer_gives_the_stop_and_the_rehearsal(plain):
    run, page = plain
    result, rehearsal = run.result, run.result.holdout
    shares = [
        result.stop.flips / 2000,
        result.baseline.validation.gap,
        result.stop.validation.gap,
        rehearsal.baseline.test.gap,
        rehearsal.stop.test.gap,
        rehearsal.baseline.test.accuracy,
        rehearsal.stop.test.accuracy,
    ]
    expected = [result.stop.flips, 2000, *(100 * share for share in shares)]
    assert page.numbers_in_answer() == pytest.approx(expected, abs=0.051)
    assert "in a second run" in page.answer
    assert f"flipped {rehearsal.stop.flips} labels" in page.text


def test_with_test_rows_the_answer_and_the_charts_use_them():
    run, page = ranked(validation=labelflip.example_table(500, seed=2), test=OTHER_ROWS)
    before, after = run.result.baseline.test, run.result.stop.test
    expected = [100 * share for share in (before.gap, after.gap, before.accuracy, after.accuracy)]
    assert page.numbers_in_answer()[-4:] == pytest.approx(expected, abs=0.051)
    assert "second run" not in page.text
    assert "The 500 validation rows" in page.text
    assert "The 700 test rows" in page.text
    assert "Validation rows Unseen rows Tolerance, 1 point" in page.text


def test_the_opening_answers_a_readers_questions_from_the_figures(plain):
    run, page = plain
    result, table = run.result, labelflip.example_table()
    rates, women = result.baseline.validation.rates["selection_rate"], (table["gender"] == "female").sum()
    before, after = result.holdout.baseline.test.accuracy, result.holdout.stop.test.accuracy
    for words in (
        "Who is worse off? Rows with gender “female”.",
        f"{rates['protected']:.1%} for gender “female” ({women:,} rows in all) and {rates['privileged']:.1%}",
        f"Whose labels change? {result.stop.flips} of 2,000",
        f"accuracy falls from {before:.1%} to {after:.1%}",
        result.conclusion.message,
    ):
        assert words in page.text[: page.text.index("In figures")]
    assert not re.search("steering|rehearsal|soft gap|test rows", page.text, re.IGNORECASE)


@pytest.mark.parametrize(("holds", "tone"), [(True, "good"), (False, "bad"), (None, "warning")])
def test_the_badge_and_the_advice_follow_the_conclusion(plain, ranking, holds, tone):
    run, _ = plain
    result = run.result.model_copy(update={"conclusion": Conclusion(holds=holds, message="So it is.")})
    page = Page(job_report(result, ranking, run.options))
    badges = [
        each["class"] for tag, each in page.elements if tag == "span" and "status" in each.get("class", "")
    ]
    assert badges == [f"status {tone}"]
    assert ("Download the corrected table" in page.text) == (holds is True)


def test_many_groups_are_named_counted_and_marked():
    table = labelflip.example_table().with_row_index()
    table = table.with_columns(gender=pl.when(pl.col("index") < 12).then(pl.lit("x")).otherwise("gender"))
    run, page = ranked(table.drop("index"), group={"column": "gender"}, metric="equalized_odds")
    assert run.result.left_out_groups == ["x"]
    assert re.search(
        r"for female \(the lowest, \d+ rows in all\) and \S+ for male \(the highest, ", page.text
    )
    assert "x (12 rows in all, left out of the gap)" in page.text
    assert "Two rates are compared. The first is" in page.text


def test_two_sure_gaps_of_opposite_sign_are_not_called_chance():
    random = np.random.default_rng(1)
    is_man, y = random.random((2, 6_000)) < 0.5
    x = (2 * y - 1) * np.where(is_man, 1.2, 0.3) + random.normal(size=len(y))
    table = pl.DataFrame(
        {"x": x, "gender": np.where(is_man, "male", "female"), "approved": np.where(y, "yes", "no")}
    )
    run, page = ranked(table, id_column=None, metric="equalized_odds", method="entropy", holdout=0)
    assert "and, in another way, rows with" in page.text
    assert "could be chance" not in page.text
    assert not {"gap_not_significant", "privileged_worse_off"} & {each.code for each in run.result.notices}


def test_a_ratio_that_breaks_the_four_fifths_rule_is_in_the_opening():
    _, page = ranked(tolerance=0.5)
    assert "The four-fifths rule is not met" in page.text[: page.text.index("In figures")]


def test_an_auditor_gets_the_ratio_with_its_interval(plain):
    run, page = plain
    unseen = run.result.holdout.baseline.test
    low, high = unseen.disparate_impact_interval
    assert f"Before Unseen rows {unseen.disparate_impact:.3f} {low:.3f} to {high:.3f} not met" in page.text
    intervals = [(0.81, 1.2), (0.7, 0.9), (0.5, 0.79), (1.3, 2)]
    verdicts = [
        four_fifths(unseen.model_copy(update={"disparate_impact_interval": each})) for each in intervals
    ]
    assert verdicts == ["met", "too close to tell", "not met", "not met"]


def test_without_unseen_rows_it_says_so():
    _, page = ranked(holdout=0)
    assert page.answer.endswith("nothing was checked on unseen rows.")
    assert not any(attributes.get("class") == "tag held-out" for _, attributes in page.elements)


def test_a_stop_at_zero():
    _, page = ranked(tolerance=0.5)
    assert page.answer.startswith("No label needs flipping to be within the tolerance of 50 points")
    assert "the stop is at 0 flips" in page.text


def test_a_stop_that_is_not_reached():
    run, page = ranked(tolerance=0)
    assert not run.result.stop.reached
    assert page.answer.startswith("The tolerance of 0 points is not reached: flipping")
    assert "No fair and useful model was found" in page.text
    assert all(notice.message in page.text for notice in run.result.notices)


@pytest.mark.parametrize("metric", get_args(Metric))
@pytest.mark.parametrize("group", [EXAMPLE_REQUEST["group"], {"columns": ["gender", "housing"]}])
def test_every_rate_is_shown_with_its_interval(metric, group):
    run, page = ranked(metric=metric, group=group, test=OTHER_ROWS, method="massaging")
    before, after = run.result.baseline.test, run.result.stop.test

    def shown(figures, rate, name):
        if figures.rates[rate][name] is None:
            return "undefined"
        low, high = figures.rate_intervals[rate][name]
        return f"{figures.rates[rate][name]:.1%} {100 * low:.1f}\N{EN DASH}{100 * high:.1f}"

    for rate, by_group in before.rates.items():
        for name in by_group:
            heading = {"privileged": "gender “male”", "protected": "gender “female”"}.get(name, name)
            figures = f"before {shown(before, rate, name)} after {shown(after, rate, name)}"
            assert re.search(rf"{re.escape(heading)} \([^)]*\) {re.escape(figures)}", page.text)
    assert ("among rows labelled “yes”" in page.text) == (metric in ("equal_opportunity", "equalized_odds"))
    assert ("among rows not labelled “yes”" in page.text) == (
        metric in ("predictive_equality", "equalized_odds")
    )
    assert ("among rows predicted “yes”" in page.text) == (metric == "predictive_parity")


def test_undefined_figures_are_called_so(plain, ranking):
    def blank(value, key=None):
        if key in ("gap", "soft_gap", "balanced_accuracy", "disparate_impact", "gap_without", "gap_interval"):
            return None
        if key in ("rates", "rate_intervals") and value:
            return {rate: dict.fromkeys(groups) for rate, groups in value.items()}
        if isinstance(value, dict):
            return {name: blank(item, name) for name, item in value.items()}
        return [blank(item) for item in value] if isinstance(value, list) else value

    run, _ = plain
    result = run.result.model_validate(blank(run.result.model_dump(exclude={"side_effects"})))
    page = Page(job_report(result, ranking.with_columns(score=None, group=None), run.options))
    assert "from undefined to undefined" in page.answer
    assert not re.search(r"\b(None|nan)\b", page.html)


def test_a_cut_a_hidden_group_and_chosen_counts():
    _, page = ranked(
        group={"column": "age", "privileged": {"gt": 45}},
        exclude=["age"],
        trajectory={"flips": [0]},
        boosted_trees=True,
    )
    assert "age ≤ 45 minus age > 45" in page.text
    assert "The group was not a feature" in page.text
    assert "Gradient-boosted trees" in page.text


def test_who_is_flipped_and_the_first_rows(plain, ranking):
    run, page = plain
    top = ranking.head(run.result.stop.flips)
    for gender, side in (("male", "privileged"), ("female", "protected")):
        own = top.filter(group=gender)
        rows = (labelflip.example_table()["gender"] == gender).sum()
        up, down = (own["label"] == "no").sum(), (own["label"] == "yes").sum()
        assert f"gender “{gender}” {side}, {rows:,} rows in all {up} {down}" in page.text
    first = ranking.row(0, named=True)
    assert f"1 {first['index']} {first['id']} female no → yes" in page.text
    assert "The group was a feature" in page.text


def test_the_page_is_self_contained(plain):
    _, page = plain
    links = [value for _, attributes in page.elements for name, value in attributes.items() if name == "href"]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert not any({"src", "style"} & attributes.keys() for _, attributes in page.elements)
    assert not re.search("https?:|@import", page.html)
    assert (
        "meta",
        {"http-equiv": "Content-Security-Policy", "content": CONTENT_SECURITY_POLICY},
    ) in page.elements
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize("group", [MARKUP_REQUEST["group"], {"column": MARKUP_GROUP}])
def test_users_text_stays_text(group):
    _, page = ranked(markup_table(), **MARKUP_REQUEST | {"group": group})
    assert not page.tags & {"script", "img", "u", "i", "blink"}
    for text in (MARKUP_LABEL, MARKUP_GROUP, MARKUP_NO, "<i>female</i>", "<blink>employment"):
        assert text in page.text


def test_text_cannot_reverse_the_figures_after_it():
    table = labelflip.example_table().with_columns(pl.col("applicant_id") + "\u202ex")
    _, page = ranked(table)
    assert "\u202e" not in page.html
    assert "\\u202ex" in page.text


def test_threads_and_the_callers_settings_change_nothing(plain, ranking):
    run, page = plain
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}), ThreadPoolExecutor(3) as pool:
        pages = set(pool.map(lambda _: job_report(run.result, ranking, run.options), range(3)))
        assert matplotlib.rcParams["font.size"] == 30
    assert pages == {page.html}

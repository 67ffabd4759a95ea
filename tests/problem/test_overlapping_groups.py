"""Rows that are in several groups, against rates that are computed for each group apart."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import labelflip
from labelflip.fairness.cells import membership_of
from labelflip.fairness.evaluation import Evaluation
from labelflip.options import Method, ProblemOptions
from tests.oracle import METRIC_RATES

NAMES = np.array(["men", "Muslims", "women"])
LABEL = {"column": "y", "favorable": 1}


def posts(rows=2_400, seed=0):
    random = np.random.default_rng(seed)
    member, numbers = random.random((rows, 3)) < [0.4, 0.3, 0.45], random.normal(size=(rows, 2))
    numbers[:, 0] -= 0.4 * member[:, 1]
    y = numbers @ [1.5, 0.8] + member @ [0.5, -0.7, -0.3] + random.logistic(size=rows) > 0
    lists = [NAMES[each].tolist() for each in member]
    return pl.DataFrame(
        {"x0": numbers[:, 0], "x1": numbers[:, 1], "about": lists, "y": y.astype(int)}
    ), member


FRAME, MEMBER = posts()


def rank(table=FRAME, group=None, **request):
    quick = {"holdout": 0, "trajectory": {"points": 2}, "tolerance": 0.03}
    return labelflip.rank(table, label=LABEL, group={"column": "about"} | (group or {}), **quick | request)


def decisions(labels):
    columns = np.column_stack([FRAME["x0", "x1"], MEMBER])
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0)
    return LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(columns, labels).predict(columns)


def assert_rates(figures, passed, truth):
    for name, member in zip(NAMES, MEMBER.T, strict=True):
        expected = {
            "selection_rate": passed[member].mean(),
            "true_positive_rate": passed[member & (truth == 1)].mean(),
            "false_positive_rate": passed[member & (truth == 0)].mean(),
            "precision": truth[member & (passed == 1)].mean(),
        }
        assert {rate: by[name] for rate, by in figures.rates.items()} == pytest.approx(
            {rate: expected[rate] for rate in figures.rates}
        )
    assert figures.accuracy == pytest.approx((passed == truth).mean())


@pytest.mark.parametrize("metric", METRIC_RATES)
@pytest.mark.parametrize("method", get_args(Method))
def test_each_groups_rates_are_those_of_all_its_rows(method, metric):
    outcome, truth = rank(method=method, metric=metric), FRAME["y"].to_numpy()
    result = outcome.result
    assert [each.rows for each in result.groups.values()] == MEMBER.sum(axis=0).tolist()
    assert result.rows.no_group == np.sum(~MEMBER.any(axis=1))
    assert_rates(result.baseline.validation, decisions(truth), truth)
    assert_rates(result.stop.validation, decisions(outcome.corrected(result.stop.flips)["y"]), truth)
    if metric == "statistical_parity" and method not in ("random", "entropy"):
        assert result.stop.reached


@pytest.mark.parametrize("exclude", [[], ["about"]])
def test_other_models_reach_parity(exclude):
    trees = {"kind": "boosted_trees", "params": {"n_estimators": 20, "max_leaf_nodes": 6}}
    assert rank(model=trees, exclude=exclude, tolerance=0.08).result.stop.reached


def test_every_way_of_writing_the_lists_gives_one_result(tmp_path):
    FRAME.write_ndjson(tmp_path / "json")
    FRAME.to_pandas().to_csv(tmp_path / "numpy", index=False)
    FRAME.to_pandas().assign(about=FRAME["about"].to_list()).to_csv(tmp_path / "python", index=False)
    typed = FRAME.with_columns(
        pl.concat_list("about", pl.col("about").list.first().str.to_uppercase())
        .list.reverse()
        .list.join(" ; ")
    )
    expected = rank().ranking["index"]
    for table in (*tmp_path.iterdir(), FRAME.to_pandas()):
        assert rank(table).ranking["index"].equals(expected)
    assert rank(typed, {"separator": ";"}).ranking["index"].equals(expected)
    assert "men, women" in rank().ranking["group"]
    joined = FRAME.with_columns(pl.col("about").list.join(", "))
    assert any('group.separator as ","' in notice.message for notice in rank(joined).result.notices)


def test_a_row_on_both_sides_counts_on_neither():
    men, women = MEMBER[:, 0], MEMBER[:, 2]
    result = rank(group={"privileged": ["men"], "protected": ["women"]}).result
    assert [each.rows for each in result.groups.values()] == [np.sum(men & ~women), np.sum(women & ~men)]
    assert any(
        notice.message.startswith(f"{np.sum(men & women)} rows have a privileged")
        for notice in result.notices
    )
    everyone_else = rank(group={"privileged": ["men"]}).result.groups
    assert [each.rows for each in everyone_else.values()] == [men.sum(), np.sum(~men & MEMBER.any(axis=1))]


def test_crossed_columns_cross_each_value():
    frame = FRAME.with_columns(old=pl.col("x1") > 0)
    groups = rank(frame, {"column": None, "columns": ["about", "old"]}).result.groups
    assert len(groups) == 6
    assert groups["women & true"].rows == np.sum(MEMBER[:, 2] & (frame["x1"] > 0).to_numpy())


def test_bands_in_brackets_are_not_lists():
    frame = FRAME.with_columns(
        about=pl.when(pl.col("x0") > 0).then(pl.lit("[18,30]")).otherwise(pl.lit("(30,99]"))
    )
    assert set(rank(frame).result.groups) == {"[18,30]", "(30,99]"}


def test_intervals_cover_the_gap_between_groups_that_share_rows():
    _, member = posts(200_000, seed=1)
    random, options = np.random.default_rng(2), ProblemOptions(label=LABEL, group={"column": "about"})
    passes = random.random(len(member)) < 0.5 + member @ [0.2, -0.2, 0]
    truth, covers = np.ptp([passes[each].mean() for each in member.T]), []
    membership = membership_of(*np.nonzero(member), *member.shape)
    for rows in np.split(np.arange(len(member)), 500):
        sample = Evaluation.of(rows, membership, passes, dict.fromkeys(NAMES, True), options)
        low, high = sample.with_intervals(sample.tally(passes * 1.0)).gap_interval
        covers.append(low <= truth <= high)
    assert 0.94 <= np.mean(covers) <= 0.995


def test_a_review_measures_and_undoes_errors_in_a_group_that_overlaps(either):
    truth = FRAME["y"].to_numpy()
    noisy = truth * ~(MEMBER[:, 1] & (np.random.default_rng(1).random(len(truth)) < 0.4))
    review = either.review(
        FRAME.with_columns(y=noisy), label=LABEL, group={"column": "about"}, audit_share=0.3
    )
    for size in (150, 150, 150, 150, 1_800):
        rows = review.next_batch(size)["index"]
        result = review.record({"index": row, "label": int(truth[row])} for row in rows)
        bias = result.label_bias
        first, second = (truth[MEMBER[:, NAMES.tolist().index(name)]].mean() for name in bias.between)
        assert bias.interval[0] - 1e-9 <= first - second <= bias.interval[1] + 1e-9
    assert bias.estimated_gap == pytest.approx(first - second)
    assert_rates(result.current.validation, decisions(truth), truth)
    assert [each.to_favorable for each in result.flipped] == ((noisy != truth) @ MEMBER.astype(int)).tolist()


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["women", "women", "men"], "women"),
        (["men", "women"], None),
        (['["women"]', '["women", "men"]', '["Muslims", "women"]'], "women"),
        (['["men", "women"]', '["women", "men"]', "[]"], "men, women"),
        (["[]", "[]", '["men"]'], None),
    ],
)
def test_annotators_who_differ_on_an_items_groups_are_settled_by_vote(answers, expected):
    others = np.array(['["men"]', '["women"]'] if "[" in answers[0] else ["men", "women"])[MEMBER[:, 2] * 1]
    items = FRAME.with_row_index("item").with_columns(about=others)
    lines = pl.concat([*(items.head(1).with_columns(about=pl.lit(each)) for each in answers), items[1:]])
    outcome = rank(lines, item_column="item", label_column="y")
    assert outcome.ranking.filter(index=0)["group"][0] == expected
    assert "group_by_vote" in {notice.code for notice in outcome.result.notices}


def test_annotators_who_agree_on_the_side_need_not_agree_on_the_value():
    items = FRAME.with_row_index("item").with_columns(about=np.where(MEMBER[:, 0], 50, 25))
    lines = pl.concat(items.with_columns(pl.col("about") + off) for off in (-2, 0, 2))
    result = rank(lines, {"privileged": {"ge": 40}}, item_column="item", label_column="y").result
    assert (result.groups["privileged"].rows, result.rows.no_group) == (MEMBER[:, 0].sum(), 0)
    assert "about" in result.features


@pytest.mark.parametrize(
    "write", [set, tuple, lambda cell: str(tuple(cell) or []), lambda cell: str(list(np.array(cell)))]
)
def test_sets_tuples_and_numpy_texts_are_lists(write):
    frame = FRAME.to_pandas().assign(about=[write(cell) for cell in FRAME["about"].to_list()])
    assert [each.rows for each in rank(frame).result.groups.values()] == MEMBER.sum(axis=0).tolist()

import html
import inspect
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import ValidationError

import labelflip
from labelflip.options import Limits, RankOptions, ReadOptions, ReviewOptions
from tests.support.client import EXAMPLE_REQUEST

TABLE = labelflip.example_table(600)


def flipped_by_hand(labels, outcome, flips):
    labels = list(labels)
    for row in outcome.ranking.head(flips).to_dicts():
        labels[row["index"]] = row["suggested_label"]
    return labels


@pytest.mark.parametrize(
    ("call", "options", "others"),
    [
        (labelflip.rank, RankOptions, {"progress", "estimator"}),
        (labelflip.Client().rank, RankOptions, {"progress", "estimator"}),
        (labelflip.Review, ReviewOptions, {"previous"}),
        (labelflip.Client().review, ReviewOptions, {"previous"}),
    ],
)
def test_every_option_is_a_named_keyword_with_its_default(call, options, others):
    parameters = inspect.signature(call).parameters
    fields = options.model_fields | ReadOptions.model_fields | Limits.model_fields
    assert parameters.keys() == fields.keys() | others | {"table", "validation", "test"}
    for name, field in fields.items():
        default = inspect.Parameter.empty if field.is_required() else field.default
        default = None if name == "method" else default  # It follows the model.
        assert parameters[name].default == (() if default == [] else default), name


def test_a_malformed_option_is_refused_before_the_file_is_read(either):
    with pytest.raises(ValidationError, match="tolerance"):
        either.rank("absent.csv", **EXAMPLE_REQUEST, tolerance=5)
    with pytest.raises(TypeError, match="metod"):
        either.rank(TABLE, **EXAMPLE_REQUEST, metod="expu")


def test_the_reading_option_that_an_error_recommends_works(either, tmp_path):
    path = tmp_path / "loans.csv"
    path.write_bytes(TABLE.with_columns(pl.col("housing") + "é").write_csv().encode("cp1252"))
    with pytest.raises(labelflip.TableError, match="option encoding"):
        either.rank(path, **EXAMPLE_REQUEST)
    outcome = either.rank(path, **EXAMPLE_REQUEST, encoding="cp1252")
    assert outcome.ranking["index"].equals(labelflip.rank(TABLE, **EXAMPLE_REQUEST).ranking["index"])


@pytest.mark.parametrize("limit", ["max_rows", "max_width"])
def test_limits_are_keywords(limit):
    with pytest.raises(labelflip.LimitError, match=limit):
        labelflip.rank(TABLE, **EXAMPLE_REQUEST, **{limit: 5})


@pytest.mark.parametrize(
    ("dtype", "yes", "no"),
    [
        ("category", "yes", "no"),
        ("str", "yes", "no"),
        (object, "yes", "no"),
        (bool, True, False),
        ("boolean", True, False),
        ("int8", 1, 0),
        ("Int64", 1, 0),
        ("float32", 1.0, 0.0),
    ],
)
def test_a_pandas_frame_comes_back_with_its_index_and_dtypes(either, dtype, yes, no):
    frame = TABLE.to_pandas().astype({"housing": "category", "age": "uint8"})
    labels = [yes if label == "yes" else no for label in TABLE["approved"]]
    frame["approved"] = pd.Series(labels, dtype=dtype)
    frame.index = np.random.default_rng(0).integers(50, size=len(frame))  # unordered, with repeats
    frame = frame.set_index("applicant_id", append=True).rename(columns={"approved": " approved "})
    given = frame.copy()
    outcome = either.rank(frame, **EXAMPLE_REQUEST | {"label": {"column": "approved", "favorable": yes}})
    pd.testing.assert_frame_equal(frame, given)
    frame.iloc[:, 1] = np.uint8(0)  # A later change to the caller's frame must not reach the outcome.
    for flips, count in ((None, outcome.result.stop.flips), (0, 0), (600, 600)):
        expected = given.copy()
        expected[" approved "] = pd.Series(flipped_by_hand(labels, outcome, count), given.index, dtype)
        pd.testing.assert_frame_equal(outcome.corrected(flips), expected)


def test_a_label_in_the_index_is_corrected_there(either):
    frame = TABLE.to_pandas().set_index(["approved", "applicant_id"], append=True)
    outcome = either.rank(frame, **EXAMPLE_REQUEST)
    expected = TABLE.to_pandas().assign(approved=flipped_by_hand(TABLE["approved"], outcome, 20))
    pd.testing.assert_frame_equal(
        outcome.corrected(20), expected.set_index(["approved", "applicant_id"], append=True)
    )


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["yes", "no", "unused"])])
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_polars_frame_comes_back_with_its_schema(either, dtype, is_lazy):
    labels = [None, *TABLE["approved"][1:]]
    frame = TABLE.with_columns(approved=pl.Series(labels, dtype=dtype)).rename({"age": "age "})
    outcome = either.rank(frame.lazy() if is_lazy else frame, **EXAMPLE_REQUEST)
    corrected = outcome.corrected(30).collect() if is_lazy else outcome.corrected(30)
    assert corrected.schema == frame.schema
    assert corrected["approved"].to_list() == flipped_by_hand(labels, outcome, 30)
    assert corrected.drop("approved").equals(frame.drop("approved"))


def test_a_csv_file_comes_back_with_plain_numbers_as_numbers_and_all_else_as_written(either, tmp_path):
    frame = TABLE.with_columns(
        rate=pl.col("age") / 4,
        postcode=pl.Series(["12345"] * 599 + ["01234"]),
        three_decimals=pl.col("age") + 0.125,
        applicant_id=pl.int_range(600).cast(pl.String),
        telephone="+4470" + pl.col("age").cast(pl.String),
        section=pl.Series(["1.1", "1.10", "1.2"] * 200),
        code=pl.Series(["1E5", "2E5"] * 300),
        fee="$" + pl.col("late_payments").cast(pl.String),
    )
    frame.write_csv(tmp_path / "loans.csv")
    outcome = either.rank(tmp_path / "loans.csv", **EXAMPLE_REQUEST)
    expected = frame.with_columns(approved=pl.Series(flipped_by_hand(TABLE["approved"], outcome, 30)))
    assert outcome.corrected(30).schema == expected.schema
    assert outcome.corrected(30).equals(expected)


def test_thousands_that_look_like_decimals_stay_as_written(either, tmp_path):
    frame = TABLE.with_columns(fee=pl.Series(["1.234", "5.678"] * 300))
    frame.write_csv(tmp_path / "loans.csv", separator=";")
    assert either.rank(tmp_path / "loans.csv", **EXAMPLE_REQUEST, decimal=",").corrected(0).equals(frame)


def test_annotations_come_back_as_items(either):
    votes = (
        pl.concat(TABLE.with_columns(who=pl.lit(who)) for who in "abc").to_pandas().astype({"age": "uint8"})
    )
    votes[7] = pd.cut(votes["age"], 3)
    reading = {"item_column": "applicant_id", "label_column": "approved", "annotator_column": "who"}
    outcome = either.rank(votes, **EXAMPLE_REQUEST, **reading)
    expected = votes[:600].drop(columns="who").assign(approved=flipped_by_hand(TABLE["approved"], outcome, 9))
    pd.testing.assert_frame_equal(outcome.corrected(9), expected)


def test_there_is_no_default_table_where_the_stop_was_not_reached(either):
    outcome = either.rank(TABLE, **EXAMPLE_REQUEST, tolerance=0)
    with pytest.raises(labelflip.ConflictError, match=f"the fairest was {outcome.result.stop.flips}"):
        outcome.corrected()
    with pytest.raises(labelflip.OptionsError, match="at most 600"):
        outcome.corrected(601)
    for flips in (-1, 2.5):
        with pytest.raises(ValidationError):
            outcome.corrected(flips)
    assert outcome.corrected(0.05 * 600).equals(outcome.corrected(np.int64(30)))


def test_a_notebook_shows_the_report_and_runs_none_of_the_tables_text():
    frame = TABLE.with_columns(pl.col("gender").replace("female", '"><script>alert(1)</script>'))
    outcome = labelflip.rank(frame, **EXAMPLE_REQUEST)
    shown = outcome._repr_html_()
    assert re.findall(r"<(\w+)", shown) == ["p", "iframe"]
    assert html.unescape(re.search(r'srcdoc="([^"]*)"', shown)[1]) == outcome.report()
    assert f"Flipping {outcome.result.stop.flips} of 600 labels" in repr(outcome)


def test_an_outcome_can_be_sent_to_another_process():
    outcome = labelflip.rank(TABLE, **EXAMPLE_REQUEST)
    assert pickle.loads(pickle.dumps(outcome)).corrected().equals(outcome.corrected())

import polars as pl
import pytest

import labelflip
from labelflip.errors import OptionsError
from labelflip.example import example_table
from labelflip.options import ProblemOptions
from labelflip.problem.build import build_problem
from labelflip.tables import table_from_frame
from tests.support.client import EXAMPLE_REQUEST

OTHER = example_table(300, seed=1)


def unseen_values(role, other):
    options = ProblemOptions(**EXAMPLE_REQUEST | {"label": {"column": "approved", "favorable": ["yes"]}})
    problem = build_problem(table_from_frame(example_table(300)), options, **{role: table_from_frame(other)})
    return [notice.message for notice in problem.notices if notice.code == "unseen_values"]


@pytest.mark.parametrize("role", ["validation", "test"])
@pytest.mark.parametrize("column", ["gender", "approved"])
def test_a_label_or_group_in_other_words_is_refused(role, column):
    with pytest.raises(OptionsError, match=f'The {role} table has .* in column "{column}"'):
        unseen_values(role, OTHER.with_columns(pl.col(column).str.head(2) + "x"))


def test_a_value_that_training_lacks_is_named():
    mixed = pl.when(pl.int_range(pl.len()) < 9).then(pl.lit("man")).otherwise("gender")
    (message,) = unseen_values("validation", OTHER.with_columns(gender=mixed))
    assert message.startswith('The validation table has "man" in column "gender"')


def test_letter_case_is_no_difference():
    assert unseen_values("test", OTHER.with_columns(pl.col("gender", "approved").str.to_uppercase())) == []


def test_one_common_value_in_another_spelling_is_refused():
    with pytest.raises(OptionsError, match='has "man" in column "gender"'):
        unseen_values("validation", OTHER.with_columns(pl.col("gender").replace("male", "man")))


TRAINING = example_table(600)


def problem_with(**tables):
    tables = {role: table_from_frame(table) for role, table in tables.items()}
    return build_problem(table_from_frame(TRAINING), ProblemOptions(**EXAMPLE_REQUEST), **tables)


@pytest.mark.parametrize("role", ["validation", "test"])
@pytest.mark.parametrize(
    "change",
    [
        pl.col("employment").str.replace("-", " "),
        pl.col("employment").replace("self-employed", "self_employed"),
        pl.col("education").str.head(3),
        pl.col("income") / 1_000,
        pl.col("loan_amount") * 12,
        pl.col("age") / 2,
        pl.col("late_payments") * 0,
        -pl.col("income"),
        pl.col("housing").replace("rent", None),
        (pl.col("age") - 40) / 10,
        pl.lit(None, pl.Int64).alias("age"),
    ],
    ids=str,
)
def test_a_feature_in_other_words_or_units_is_refused_by_name(role, change):
    with pytest.raises(OptionsError, match=f'The {role} table .* column "{change.meta.output_name()}"'):
        problem_with(**{role: OTHER.with_columns(change)})


def test_other_samples_and_moderate_shifts_are_no_mismatch():
    for seed in range(1, 30):
        other = example_table(40 + 10 * seed, seed).with_columns(pl.col("income") * 1.3, pl.col("age") + 10)
        assert problem_with(test=other).objections == []


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (TRAINING.drop("applicant_id").reverse(), "100% of the test table's rows"),
        (pl.concat([TRAINING.head(100), OTHER]).drop("applicant_id"), "25% of"),
        (pl.concat([TRAINING.head(1), OTHER]), 'shares the ids "A000001" with'),
    ],
)
def test_training_rows_cannot_be_test_rows(test, cause):
    with pytest.raises(OptionsError, match=cause):
        problem_with(test=test)


def test_a_test_table_that_is_too_small_says_so():
    assert "The test rows are too few to show a gap" in str(
        labelflip.rank(TRAINING, test=OTHER.head(20), **EXAMPLE_REQUEST)
    )


def test_the_validation_table_cannot_be_the_test_table():
    with pytest.raises(OptionsError, match="The test table is the validation table"):
        problem_with(validation=OTHER, test=OTHER)

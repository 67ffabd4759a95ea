import polars as pl
import pytest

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
        unseen_values(role, OTHER.with_columns(pl.col(column).str.head(1) + "."))


def test_a_value_that_training_lacks_is_named():
    mixed = pl.when(pl.int_range(pl.len()) < 9).then(pl.lit("man")).otherwise("gender")
    (message,) = unseen_values("validation", OTHER.with_columns(gender=mixed))
    assert message.startswith('The validation table has "man" in column "gender"')


def test_letter_case_is_no_difference():
    assert unseen_values("test", OTHER.with_columns(pl.col("gender", "approved").str.to_uppercase())) == []


def test_one_common_value_in_another_spelling_is_refused():
    with pytest.raises(OptionsError, match='has "man" in column "gender"'):
        unseen_values("validation", OTHER.with_columns(pl.col("gender").replace("male", "man")))

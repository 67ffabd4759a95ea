import io
import json
import uuid
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from labelflip.errors import OptionsError
from labelflip.problem import BlockFeature, CategoryFeature
from labelflip.tables import table_from_frame
from tests.tables.loans import (
    assert_same_result,
    changed,
    feature,
    loans,
    notices,
    problem_of,
    read,
    records,
    refusal,
    to_csv,
)

LOANS = loans()
ROWS = range(240)
APPROVED = np.array(LOANS["approved"]) == "yes"
MOMENTS = [datetime(2023, 1, 1) + timedelta(days=7 * (i % 40), minutes=i % 3) for i in ROWS]


def names(problem):
    return [feature.name for feature in problem.features]


def generator():
    return np.random.default_rng(1)


UNUSED = {
    "empty": ("constant_column", [""] * 240),
    "constant": ("constant_column", ["EUR"] * 240),
    "remarks": ("constant_column", ["checked", *[""] * 239]),
    "applied": ("serial_dates", [45_292 + i % 90 for i in ROWS]),
    "counter": ("id_column", list(ROWS)),
    "shuffled": ("id_column", (generator().permutation(240) + 1_000).tolist()),
    "account": ("id_column", generator().integers(10**9, 10**10, 240).tolist()),
    "loan_id": ("id_column", generator().integers(10**6, size=240).tolist()),
    "padded": ("text_column", [f"{7 * i:06}" for i in ROWS]),
    "long": ("text_column", [10**19 + i for i in ROWS]),
    "uuid": ("text_column", [uuid.UUID(int=i) for i in ROWS]),
    "remark": ("text_column", [f"the applicant rang us {i % 60} times about this loan" for i in ROWS]),
    "ragged": ("list_column", [str([0.5] * (1 + i % 3) + [i]) for i in ROWS]),
}


@pytest.mark.parametrize("name", UNUSED)
def test_a_column_that_says_nothing_of_the_item_is_left_out_with_a_notice(name):
    code, cells = UNUSED[name]
    problem = assert_same_result({name: cells} | LOANS, LOANS)
    assert list(notices(problem)) == [code]
    assert f'"{name}"' in notices(problem)[code]


@pytest.mark.parametrize(
    "spelling",
    [
        *["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y%m%d", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"],
        *["%A, %d %B %Y", "%d. März %Y", "%Y-%m", "%b %Y", "%Y年%m月%d日", "%Y-%m-%dT%H:%M:%S.%fZ", "%H:%M"],
        *["%Y-%m-%d %H:%M:%S+02:00", "%m/%d/%Y %I:%M %p", "%a %b %d %H:%M:%S %Y"],
    ],
)
def test_dates_are_left_out_with_a_notice(spelling):
    table = read(LOANS | {"when": [moment.strftime(spelling) for moment in MOMENTS]})
    assert table.columns[-1].type == "date"
    assert list(notices(assert_same_result(table, LOANS))) == ["date_column"]


def test_typed_and_numbered_dates_are_dates():
    days = [moment.date() for moment in MOMENTS]
    frame = pl.DataFrame({"a": MOMENTS, "b": days, "c": [(day - days[0]).days * 86_400_000 for day in days]})
    frame = frame.with_columns(start_date=45_000 + pl.int_range(240) % 9, paid_at=pl.col("a").dt.epoch("s"))
    assert {column.type for column in table_from_frame(frame).columns} == {"date"}


@pytest.mark.parametrize("cells", [["Decile 1", "Decile 2"], ["10-20", "20-29"], ["36 months", "60 months"]])
def test_categories_with_digits_are_neither_dates_nor_numbers(cells):
    assert feature(problem_of(LOANS | {"band": cells * 120}), "band").levels == cells


def test_amounts_that_are_unique_by_chance_are_features():
    salary = np.sort(generator().choice(np.arange(20_000, 90_000_000), 240, replace=False)).tolist()
    assert "salary" in names(problem_of(LOANS | {"salary": salary}))


def test_features_insists_on_a_counter_but_cannot_make_dates_or_text_usable():
    columns = LOANS | {"n": list(ROWS), "when": MOMENTS, "remark": UNUSED["remark"][1]}
    assert names(problem_of(columns, features=["n", "age"])) == ["age", "n"]
    assert "holds dates" in refusal(OptionsError, problem_of, columns, features=["when"])
    assert "list it in text" in refusal(OptionsError, problem_of, columns, features=["remark"])


def test_a_duplicated_column_is_a_feature_like_any_other():
    problem = problem_of(LOANS | {"age_again": LOANS["age"]})
    assert feature(problem, "age_again").values.tolist() == LOANS["age"]


def test_the_group_is_a_feature_unless_excluded_and_special_columns_never_are():
    columns = LOANS | {"key": list(ROWS), "part": ["train", "train", "test"] * 80}
    special = {"id_column": "key", "split": {"column": "part"}}
    assert names(problem_of(columns, **special)) == ["sex", "age", "amount", "rate", "city"]
    assert names(problem_of(columns, exclude=["sex"], **special)) == ["age", "amount", "rate", "city"]
    for name in ("approved", "key", "part"):
        assert f'"{name}"' in refusal(OptionsError, problem_of, columns, features=["age", name], **special)


def test_categorical_makes_numbers_levels_with_missing_as_one():
    column = feature(problem_of(LOANS | {"code": [10, 2, "", "2.0"] * 60}, categorical=["code"]), "code")
    assert (column.levels, column.codes[:4].tolist()) == ([2, 10, None], [1, 0, 2, 0])


@pytest.mark.parametrize("word", ["refused", "inf"])
@pytest.mark.parametrize("name", ["amount", "children"])
def test_a_word_among_numbers_is_a_missing_number_with_a_notice(name, word):
    clean = LOANS | {"children": [i % 4 for i in ROWS]}
    with_word, with_gap = (
        changed(clean, **{name: lambda i, n, c=c: c if i == 150 else n}) for c in (word, "")
    )
    problem = assert_same_result(with_word, with_gap)
    assert f'"{word}" at index 150' in notices(problem)["words_among_numbers"]


@pytest.mark.parametrize("cell", [">9000", "about 70", "1O5", "12 kg", "5%", "1e999"])
def test_a_cell_that_may_be_a_number_is_not_guessed(cell):
    columns = changed(LOANS, amount=lambda i, n: cell if i == 5 else n)
    assert f'"{cell}" at index 5' in refusal(OptionsError, problem_of, columns)
    assert "amount" not in names(problem_of(columns, exclude=["amount"]))
    assert cell in feature(problem_of(columns, categorical=["amount"]), "amount").levels


def test_a_few_numbers_and_an_open_end_are_categories_with_a_notice():
    problem = problem_of(LOANS | {"children": ["0", "1", "1.0", "3+"] * 60})
    assert feature(problem, "children").levels == ["0", "1", "3+"]
    assert '"3+"' in notices(problem)["numbers_as_categories"]


def test_a_total_row_without_a_label_changes_no_other_row():
    problem = assert_same_result(read(to_csv(LOANS) + f"Total,,{sum(LOANS['amount'])},,,\n"), LOANS)
    assert problem.left_out == 1


def test_a_number_too_large_to_square_is_refused():
    columns = changed(LOANS, rate=lambda i, n: n if i else -1e200)
    assert refusal(OptionsError, problem_of, columns).startswith('number_too_large: Column "rate"')


@pytest.mark.parametrize(
    "leak",
    [
        np.where(APPROVED, np.array(["paid", "open"] * 120), "declined"),
        np.where(APPROVED, 600, 300) + generator().uniform(0, 290, 240),
        np.where(APPROVED, 0, 1),
        np.where(APPROVED, np.array(LOANS["age"]).astype(str), ""),
    ],
    ids=["categories", "cut", "inverse copy", "filled only when approved"],
)
def test_a_feature_that_gives_the_label_away_is_refused_unless_listed(leak):
    columns = LOANS | {"outcome": leak.tolist()}
    assert refusal(OptionsError, problem_of, columns).startswith('label_leak: Column "outcome"')
    assert_same_result(columns, LOANS, {}, exclude=["outcome"])
    assert names(problem_of(columns, features=["outcome"])) == ["outcome"]
    assert "label_leak" in notices(problem_of(columns, features=["outcome"]))

    def with_errors(every):
        return changed(
            columns, approved=lambda i, label: label if i % every else "no" if APPROVED[i] else "yes"
        )

    assert refusal(OptionsError, problem_of, with_errors(40)).startswith('label_leak: Column "outcome"')
    assert "outcome" in names(problem_of(with_errors(10)))


def test_one_refusal_names_every_column_that_needs_a_decision():
    codes = [400 + i % 60 if i % 30 else "V57" for i in ROWS]
    leaks = {
        "rate_given": np.where(APPROVED, LOANS["rate"], np.nan),
        "action": np.where(APPROVED, 3, [1, 5] * 120),
    }
    columns = (
        LOANS | {"first": codes, "second": codes} | {name: cells.tolist() for name, cells in leaks.items()}
    )
    message = refusal(OptionsError, problem_of, columns)
    assert all(f'Column "{name}"' in message for name in ("first", "second", *leaks))
    assert problem_of(columns, exclude=[*leaks], categorical=["first", "second"]).objections == []


def test_a_group_that_nearly_decides_the_label_is_measured():
    columns = changed(
        LOANS, approved=lambda i, label: ["no", "yes"][LOANS["sex"][i] == "Male"] if i % 20 else label
    )
    assert "sex" in names(problem_of(columns))


def test_names_are_left_out_but_postcodes_are_not():
    rows = loans(7_000)
    given = [f"n{each}" for each in generator().zipf(1.15, 7_000) % 4_000]
    problem = problem_of(rows | {"name": given, "postcode": [f"p{i % 900}" for i in range(7_000)]})
    assert 1_000 < len(set(given)) < 3_500
    assert (names(problem)[-2:], list(notices(problem))) == (["city", "postcode"], ["text_column"])


def test_categories_that_are_pure_by_chance_are_no_leak():
    near_unique = [f"c{i}" for i in ROWS]
    for first, second in np.flatnonzero(APPROVED)[:6].reshape(3, 2):
        near_unique[second] = near_unique[first]
    assert "code" in names(problem_of(LOANS | {"code": near_unique}, categorical=["code"]))


def test_one_favourable_row_at_the_end_of_a_range_is_no_leak():
    largest = int(np.argmax(LOANS["amount"]))
    assert "amount" in names(
        problem_of(changed(LOANS, approved=lambda i, _: "yes" if i == largest else "no"))
    )


def test_vectors_are_one_block_in_every_format():
    vectors = generator().normal(size=(240, 5))
    columns = LOANS | {"embedding": [None, [], *vectors[2:].tolist()]}
    vectors[:2] = np.nan
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    arrays = pd.DataFrame(columns | {"embedding": list(vectors)})
    tables = [
        read(file.getvalue()),
        read(json.dumps(records(columns))),
        read(columns),
        table_from_frame(arrays),
    ]
    for table in tables:
        assert (table.columns[-1].type, table.columns[-1].missing) == ("vector", 2)
        np.testing.assert_allclose(feature(problem_of(table), "embedding").values, vectors, rtol=1e-15)


@pytest.mark.parametrize(("good", "bad"), [("steady income", "missed payments"), ("收入稳定", "逾期还款")])
def test_text_becomes_a_block_that_carries_its_meaning(good, bad):
    texts = [
        f"{good if approved else bad}{'' if good > 'z' else ' '}{i}" for i, approved in enumerate(APPROVED)
    ]
    block = feature(problem_of(LOANS | {"note": ["", *texts[1:]]}, text=["note"]), "note")
    assert isinstance(block, BlockFeature)
    assert block.values.shape == (240, 64)
    assert np.isnan(block.values[0]).all()
    values, approved = block.values[1:], APPROVED[1:]
    direction = values[approved].mean(axis=0) - values[~approved].mean(axis=0)
    assert (values[approved] @ direction).min() > (values[~approved] @ direction).max()


def test_text_is_learnt_from_the_training_rows_alone():
    columns = LOANS | {"note": ["red car", "blue car", "blue van"] * 80}
    alone = feature(problem_of(columns, text=["note"]), "note").values
    beside = feature(
        problem_of(columns, test=LOANS | {"note": ["red boat"] * 240}, text=["note"]), "note"
    ).values
    assert alone.shape == (240, 3)
    np.testing.assert_allclose(beside[:240], alone)


def test_a_job_with_only_the_group_left_names_text_and_vectors():
    columns = {"sex": LOANS["sex"], "remark": UNUSED["remark"][1], "approved": LOANS["approved"]}
    message = refusal(OptionsError, problem_of, columns)
    assert message.startswith("no_features")
    assert all(word in message for word in ("in text", "vector", '"remark"'))


def test_booleans_are_categories_like_yes_and_no():
    flags = [i % 3 == 0 for i in ROWS]
    problem = assert_same_result(
        LOANS | {"owner": flags}, LOANS | {"owner": ["yes" if f else "no" for f in flags]}
    )
    assert isinstance(feature(problem, "owner"), CategoryFeature)
    assert feature(problem, "owner").levels == [False, True]

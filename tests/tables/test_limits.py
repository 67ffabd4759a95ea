import gzip
import io
import json
import tempfile

import polars as pl
import pytest
import xlsxwriter

from labelflip.errors import LimitError
from labelflip.options import Limits
from labelflip.tables import table_from_frame
from tests.tables.loans import (
    changed,
    loans,
    parquet,
    problem_of,
    read,
    records,
    refusal,
    rows_of,
    to_csv,
    workbook,
    zipped,
)

LOANS = loans()
FILES = {
    "csv": to_csv(LOANS),
    "json": json.dumps(records(LOANS)),
    "parquet": parquet(LOANS),
    "xlsx": workbook(loans=[list(LOANS), *rows_of(LOANS)]),
}


def test_the_defaults_are_above_real_use():
    assert Limits().max_bytes >= 10**9
    assert Limits().max_rows >= 5_000_000


@pytest.mark.parametrize("format", FILES)
@pytest.mark.parametrize(
    ("limit", "size"), [("max_rows", 240), ("max_columns", 6), ("max_cells", 1_440), ("max_cell_length", 12)]
)
def test_a_table_at_a_limit_is_read_and_one_past_it_is_refused(format, limit, size):
    assert read(FILES[format], Limits(**{limit: size})).rows == 240
    message = refusal(LimitError, read, FILES[format], Limits(**{limit: size - 1}))
    assert message.startswith(limit)
    assert f"more than {size - 1:,}" in message


def test_frames_have_the_same_limits():
    assert refusal(LimitError, table_from_frame, pl.DataFrame(LOANS), Limits(max_rows=9)).startswith(
        "max_rows"
    )


REPEATS = b"a,b\n" + b"1,2\n" * 500_000


@pytest.mark.parametrize(
    "content",
    [REPEATS, gzip.compress(REPEATS), zipped(a=REPEATS), parquet({"a": ["x" * 1_000] * 1_000})],
    ids=["plain", "gzip", "zip", "parquet"],
)
def test_bytes_count_after_decompression_and_nothing_is_left_behind(content, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert refusal(LimitError, read, content, Limits(max_bytes=100_000)).startswith("max_bytes")
    assert list(tmp_path.iterdir()) == []


def test_reading_stops_at_the_row_limit():
    """The broken end of each file is never reached."""
    for content in (b"a,b\n" + b"1,2\n" * 9_000_000 + b"1,2,3\n", b'{"a": 1}\n' * 500 + b"{oops"):
        assert refusal(LimitError, read, content, Limits(max_rows=100)).startswith("max_rows")


def test_a_far_cell_in_a_workbook_is_refused_before_its_rectangle_is_allocated():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(1_000_000, 9_000, "b")
    assert refusal(LimitError, read, file.getvalue()).startswith("max_cells")


@pytest.mark.parametrize("depth", [33, 100_000])
def test_deep_json_is_refused(depth):
    assert read('{"a":' * 32 + "1" + "}" * 32 + "\n{}").rows == 2
    assert refusal(LimitError, read, '{"a":' * depth + "1" + "}" * depth + "\n{}").startswith(
        "max_json_depth"
    )


def test_a_job_that_is_too_wide_names_its_widest_columns():
    assert problem_of(LOANS, limits=Limits(max_width=9)).features
    assert '"city" with 4' in refusal(LimitError, problem_of, LOANS, limits=Limits(max_width=8))
    new_cities = changed(LOANS, city=lambda i, _: f"town {i % 3}")
    message = refusal(LimitError, problem_of, LOANS, test=new_cities, limits=Limits(max_width=9))
    assert '"city" with 7' in message


def test_a_job_that_is_too_dense_is_refused():
    assert problem_of(LOANS, limits=Limits(max_dense_bytes=240 * 3 * 8)).features
    assert "240 rows of 3 numbers" in refusal(
        LimitError, problem_of, LOANS, limits=Limits(max_dense_bytes=5_000)
    )

import csv
import io
import json
from datetime import date

import polars as pl
import pytest

from labelflip.tables import corrected_table
from labelflip.tables.write import write_table
from tests.tables.loans import changed, loans, parquet, problem_of, read, records, to_csv

LOANS = loans()
FLIPS = [3, 0, 200]


def corrected(table, favorable="yes"):
    problem = problem_of(table, label={"column": "approved", "favorable": favorable})
    return corrected_table(table, "approved", FLIPS, problem.rows["suggested_label"].gather(FLIPS))


def written(frame, format="csv", for_spreadsheet=False, **keywords):
    file = io.BytesIO()
    write_table(frame, file, format, for_spreadsheet=for_spreadsheet, **keywords)
    return file.getvalue()


def relabelled(columns, good, bad, flips=()):
    return changed(columns, approved=lambda i, cell: good if (cell == "yes") != (i in flips) else bad)


def test_a_csv_file_comes_back_byte_for_byte_but_for_the_flips(tmp_path):
    columns = {"": [f"{i:03}" for i in range(240)], " Note ": ["=1+1", " NA", 'a;"b"\nc', ""] * 60} | changed(
        LOANS, rate=lambda _, n: f"{n:.3f}".replace(".", ",")
    )
    upload, expected = (
        to_csv(relabelled(columns, "1,0", " 0,0", flips), delimiter=";", lineterminator="\r\n").encode(
            "utf-8-sig"
        )
        for flips in ([], FLIPS)
    )
    table = read(upload)
    with (tmp_path / "corrected.csv").open("wb") as file:
        write_table(corrected(table, 1), file, "csv", for_spreadsheet=False, dialect=table.dialect)
    assert (tmp_path / "corrected.csv").read_bytes() == expected


def test_a_flip_takes_the_commonest_spelling_and_other_rows_keep_theirs():
    columns = changed(LOANS, approved=lambda i, cell: cell.upper() if i % 5 == 0 else cell)
    expected = [
        {"yes": "no", "no": "yes"}[cell.lower()] if i in FLIPS else cell
        for i, cell in enumerate(columns["approved"])
    ]
    assert corrected(read(columns))["approved"].to_list() == expected


def test_a_label_that_is_already_right_is_not_respelled():
    table = read("n,ok\n1,yes\n2,yes\n3,YES\n4,no\n5,\n")
    frame = corrected_table(table, "ok", [2, 3, 4], pl.Series(["yes", "yes", "no"]))
    assert frame["ok"].to_list() == ["yes", "yes", "YES", "yes", "no"]
    assert corrected_table(table, "ok", [], pl.Series([], dtype=pl.String)).equals(table.cells)


@pytest.mark.parametrize(
    ("good", "bad", "dtype"),
    [(True, False, pl.Boolean), (1, -1, pl.Int8), (1.0, 0.0, pl.Float32), ("a", "b", pl.Enum(["b", "a"]))],
)
def test_parquet_keeps_its_types(good, bad, dtype):
    extras = {"day": [date(2024, 1, 31)] * 240, "info": [{"a": [1]}] * 240, "raw": [b"\xff"] * 240}
    extras |= {"nothing": [None] * 240, "*": [["a"], []] * 120, "wait": [date.max - date.max] * 240}
    upload, expected = (
        pl.DataFrame(relabelled(LOANS, good, bad, flips) | extras, schema_overrides={"approved": dtype})
        for flips in ([], FLIPS)
    )
    frame = corrected(read(parquet(upload)), good)
    download = pl.read_parquet(written(frame, "parquet"))
    assert (download.schema, download.rows()) == (expected.schema, expected.rows())
    assert written(frame).split(b"\n")[1].endswith(b',2024-01-31,"{""a"": [1]}",/w==,,"[""a""]",PT0S')


def test_vectors_survive_a_csv_download():
    columns = LOANS | {"embedding": [[i / 7, -1e-9] for i in range(240)]}
    table = read(written(corrected(read(json.dumps(records(columns))))))
    assert table.values["embedding"].to_list() == columns["embedding"]


def test_only_csv_for_spreadsheets_turns_formulas_into_text():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "\r1", "-cmd|x", "\uff1d1"]
    harmless = ["-5", "-1.5e-3", "+7", "-1.234,5", "-12%", "-$4", "-", "<=50K", "a=b"]
    frame = pl.DataFrame({"=name": formulas + harmless, "n": [-1] * 18})
    frame = frame.with_columns(again=pl.col("=name").cast(pl.Categorical))

    def cells(**keywords):
        return list(csv.reader(io.StringIO(written(frame, **keywords).decode(), newline="")))

    assert cells() == [frame.columns, *([text, "-1", text] for text in formulas + harmless)]
    defused = ["'" + text for text in formulas] + harmless
    assert cells(for_spreadsheet=True) == [
        ["'=name", "n", "again"],
        *([text, "-1", text] for text in defused),
    ]
    assert pl.read_parquet(written(frame, "parquet", for_spreadsheet=True)).equals(frame)

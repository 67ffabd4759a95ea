"""A file as people save it gives what its clean twin gives, or a message that names the cause."""

import gzip
import io
import json
import random
import unicodedata
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pydantic import ValidationError

from labelflip.errors import InputError, TableError
from labelflip.options import ReadOptions
from labelflip.tables import table_from_frame
from tests.tables.loans import (
    assert_same_result,
    changed,
    feature,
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
CSV = to_csv(LOANS)
HEADER, BODY = CSV.split("\n", 1)
DECIMAL_COMMAS = changed(LOANS, rate=lambda _, rate: str(rate).replace(".", ","))


MALFORMED = [
    '[{"a":1} {"a":2},,,]',
    '[{"a":1} {"a":2}]',
    '[{"a":1},,{"a":2}]',
    '[{"a":1},]',
    '{"a":1},{"a":2}',
]


def feather(columns, write=pl.DataFrame.write_ipc):
    write(pl.DataFrame(columns), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


SHEET = [list(LOANS), *rows_of(LOANS)]
TWINS = {
    "tabs": to_csv(LOANS, delimiter="\t"),
    "bars": to_csv(LOANS, delimiter="|"),
    "semicolons and decimal commas": to_csv(DECIMAL_COMMAS, delimiter=";"),
    "quoted decimal commas": to_csv(DECIMAL_COMMAS),
    "sep line": "sep=;\n" + to_csv(LOANS, delimiter=";"),
    "everything quoted": to_csv(LOANS, quoting=1),
    "byte-order mark": CSV.encode("utf-8-sig"),
    "UTF-16": to_csv(LOANS, delimiter="\t").encode("utf-16"),
    "two marked files joined": f"{HEADER}\n".encode("utf-8-sig") + CSV.encode("utf-8-sig"),
    "marked json lines joined": b"".join(
        f"{json.dumps(row)}\n".encode("utf-8-sig") for row in records(LOANS)
    ),
    "two marks before quotes": ("\ufeff" + to_csv(LOANS, quoting=1)).encode("utf-8-sig"),
    "two marks before json": ("\ufeff" + json.dumps(records(LOANS))).encode("utf-8-sig"),
    "a space after each quote": to_csv(LOANS, delimiter=";", quoting=1).replace('";', '" ;'),
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "titles": "Loans, 2024\nExported; do not edit\n\n" + CSV,
    "titles with CRLF": ("Loans\n\n\n" + CSV).replace("\n", "\r\n"),
    "padded titles": "Loans,,,,,\nExported,2024-01-31,,,,\n,,,,,\n" + CSV,
    "title over two lines": '"Loans\n2024",,,,,\n' + CSV,
    "banner over the names": "Person,Person,Loan,Loan,,\n" + CSV,
    "blank rows": CSV.replace("yes\n", "yes\n\n   \n,,,,,\n , ,,,,\n"),
    "header repeated midway": CSV.replace("no\n", f"no\n{HEADER}\n", 1),
    "trailing separator": CSV.replace("\n", ",\n"),
    "trailing separator on the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "trailing separator on the header": HEADER + ",\n" + BODY,
    "spaces": to_csv({f" {name} ": [f"  {c}\xa0" for c in cells] for name, cells in LOANS.items()}),
    "spaces after commas": to_csv(changed(LOANS, city=lambda _, c: c.replace(",", ""))).replace(",", ", "),
    "case": changed(
        LOANS, approved=lambda i, c: [c, c.upper(), c.title()][i % 3], sex=lambda i, c: c.lower()
    ),
    "typography": changed(LOANS, city=lambda i, c: c.replace("'", "\u2019") if i % 2 else c),
    "decomposed accents": changed(LOANS, city=lambda i, c: unicodedata.normalize("NFD", c) if i % 2 else c),
    "1 and 1.0": changed(LOANS, age=lambda i, age: float(age) if i % 2 else age),
    "thousands commas": changed(LOANS, amount=lambda _, n: f"{n:,}"),
    "thousands spaces": changed(LOANS, amount=lambda _, n: f"{n:,}".replace(",", "\u202f")),
    "thousands apostrophes": changed(LOANS, amount=lambda _, n: f"{n:,}".replace(",", "'")),
    "thousands points": to_csv(
        changed(DECIMAL_COMMAS, amount=lambda _, n: f"{n:,}".replace(",", ".")), delimiter=";"
    ),
    "currency": changed(LOANS, amount=lambda _, n: f"${n:,.2f}"),
    "currency after": changed(LOANS, amount=lambda _, n: f"{n},00 €"),
    "units": changed(LOANS, rate=lambda _, n: f"{n}%", age=lambda _, n: f"{n} years"),
    "accounting signs": changed(LOANS, rate=lambda _, n: f"({-n})" if n < 0 else n),
    "typeset minus": changed(LOANS, rate=lambda _, n: str(n).replace("-", "\u2212")),
    "exponents": changed(LOANS, amount=lambda _, n: f"{n:E}"),
    "parquet": parquet(LOANS),
    "feather": feather(LOANS),
    "arrow stream": feather(LOANS, pl.DataFrame.write_ipc_stream),
    "text as bytes": parquet(changed(LOANS, sex=lambda _, c: c.encode(), approved=lambda _, c: c.encode())),
    "ways of saying yes": changed(
        LOANS, approved=lambda i, c: {"yes": ["yes", "1", "True"], "no": ["no", "0", "N"]}[c][i % 3]
    ),
    "json": json.dumps(records(LOANS), indent=2),
    "json with a byte-order mark": json.dumps(records(LOANS), ensure_ascii=False).encode("utf-8-sig"),
    "json lines": "\r\n".join(map(json.dumps, records(LOANS))) + "\n\n",
    "json in an envelope": json.dumps({"count": 240, "items": records(LOANS)}),
    "json of mixed types": json.dumps(records(changed(LOANS, age=lambda i, n: [n, str(n), float(n)][i % 3]))),
    "xlsx": workbook(loans=SHEET),
    "xlsx under a title": workbook(2, 1, empty=[], loans=[["Loans"], [], *SHEET[:9], [], *SHEET[9:]]),
    "gzip": gzip.compress(CSV.encode()),
    "gzipped parquet": gzip.compress(parquet(LOANS)),
    "zip from a Mac": zipped(**{"data/": "", "data/loans.csv": CSV, "__MACOSX/data/._loans.csv": "x"}),
    "zipped xlsx": zipped(**{"loans.xlsx": workbook(loans=SHEET)}),
}


@pytest.mark.parametrize("declared", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_outranks_the_declared_encoding(declared, marked):
    for text in (to_csv(LOANS, quoting=1), json.dumps(records(LOANS), ensure_ascii=False)):
        assert read(text.encode(marked), encoding=declared).values.to_dict(as_series=False) == LOANS


def test_an_empty_column_does_not_change_its_neighbours_types():
    rows = [["a", "b", "empty", "c"], *([at, at % 2 == 0, None, at / 3] for at in range(9))]
    assert read(workbook(2, 1, loans=rows)).cells.drop("empty").dtypes == [pl.Int64, pl.Boolean, pl.Float64]


def test_the_clean_table_is_read_as_it_was_generated():
    table = read(CSV)
    assert table.values.to_dict(as_series=False) == LOANS
    assert [column.type for column in table.columns] == ["category", *["number"] * 3, "category", "category"]
    assert table.columns[1].model_dump() == {
        "name": "age",
        "type": "number",
        "missing": 0,
        "distinct": len(set(LOANS["age"])),
        "examples": list(dict.fromkeys(LOANS["age"]))[:5],
    }


@pytest.mark.parametrize("twin", TWINS)
def test_a_twin_gives_the_clean_result(twin):
    problem = assert_same_result(read(TWINS[twin]), LOANS)
    assert (problem.notices, problem.left_out) == ([], 0)


FRAMES = {
    "polars": pl.DataFrame(LOANS),
    "lazy": pl.LazyFrame(LOANS),
    "polars types": pl.DataFrame(LOANS).cast(
        {"sex": pl.Categorical, "age": pl.UInt8, "rate": pl.Decimal(9, 2)}
    ),
    "pandas": pd.DataFrame(LOANS, index=np.arange(240)[::-1]),
    "pandas objects": pd.DataFrame(
        changed(LOANS, age=lambda i, n: [n, str(n), Decimal(n)][i % 3]), dtype=object
    ),
    "pandas categories": pd.DataFrame(LOANS).astype(dict.fromkeys(["sex", "city", "approved"], "category")),
    "pandas bytes": pd.DataFrame(changed(LOANS, city=lambda _, c: c.encode())),
    "pandas nullable": pd.DataFrame(LOANS).convert_dtypes(),
    "pandas named index": pd.DataFrame(LOANS).set_index("sex"),
}


@pytest.mark.parametrize("frame", FRAMES)
def test_a_frame_gives_what_its_file_gives(frame):
    table = table_from_frame(FRAMES[frame])
    assert table.columns == read(CSV).columns
    assert_same_result(table, LOANS)


@pytest.mark.parametrize("marker", ["?", "NA", "n/a", "#N/A", "", " ", "NaN", "null", "-", "#DIV/0!"])
@pytest.mark.parametrize("save", [to_csv, lambda columns: workbook(loans=[list(columns), *rows_of(columns)])])
def test_markers_are_missing_numbers(marker, save):
    problem = problem_of(read(save(changed(LOANS, rate=lambda i, n: marker if i % 7 == 0 else n))))
    expected = [np.nan if i % 7 == 0 else n for i, n in enumerate(LOANS["rate"])]
    np.testing.assert_array_equal(feature(problem, "rate").values, expected)
    assert problem.notices == []


def test_the_missing_option_replaces_the_markers():
    table = read("code,n\nNA,-999\nFR,2\nskip,-999.0\n", missing="-999, skip")
    assert table.values.rows() == [("NA", None), ("FR", 2), (None, None)]


def test_na_is_a_value_only_among_codes():
    table = read("region,race,sex,city\nEU,W,M,Bern\nNA,NA,NA,NA\nAPAC,B,F,Rome\n")
    assert table.values.row(1) == ("NA", "NA", None, None)


@pytest.mark.parametrize("cell", ["1.234", "1,234"])
def test_a_number_that_reads_two_ways_needs_the_decimal_option(cell):
    content = f"name;size\na;{cell}\nb;7\n"
    assert refusal(TableError, read, content).startswith(f'ambiguous_number: In column "size", "{cell}"')
    other_mark = "," if "." in cell else "."
    assert read(content, decimal=cell[1]).values["size"].to_list() == [1.234, 7]
    assert read(content, decimal=other_mark).values["size"].to_list() == [1234, 7]


def test_no_column_takes_its_decimal_mark_from_another():
    assert read('ticks,weight\n"1,2",5.061\n"2,3",1.499\n').values["weight"].to_list() == [5.061, 1.499]
    commas = "".join(f"1.234\t{at},5\n" for at in range(20))
    for content in ("a\tb\n" + commas, "a;b\n1.234;0,5\n7;1\n", "a;b\n1.234;0.5\n7;1\n"):
        assert refusal(TableError, read, content).startswith("ambiguous_number")


def test_other_encodings_are_named_not_guessed():
    content = "city,n\nZürich,1\nBern,2\n".encode("cp1252")
    assert "option encoding" in refusal(TableError, read, content)
    assert read(content, encoding="cp1252").values["city"][0] == "Zürich"
    late = b"city,n\n" + b"Bern,2\n" * 9_000 + content[7:]
    assert refusal(TableError, read, late).startswith("wrong_encoding")
    with pytest.raises(ValidationError, match="not a known text encoding"):
        ReadOptions(encoding="zlib")


def test_header_row_settles_a_title_as_wide_as_the_table():
    assert_same_result(read("a,b,c,d,e,f\n\n" + CSV, header_row=3), LOANS)
    assert_same_result(read(workbook(1, loans=[list("abcdef"), *SHEET]), header_row=3), LOANS)


def test_several_sheets_need_the_sheet_option():
    content = workbook(old=SHEET[:50], new=SHEET)
    assert '"old", "new"' in refusal(TableError, read, content)
    assert '"old", "new"' in refusal(TableError, read, content, sheet="newer")
    assert read(content, sheet="new").rows == 240


def test_a_workbook_keeps_its_values():
    rows = [
        ["small", "day", "flag", "code"],
        [1.2345678e-12, date(2024, 1, 31), True, "007"],
        [2, None, False, 8],
    ]
    table = read(workbook(data=rows))
    assert table.cells.rows() == [(1.2345678e-12, "2024-01-31", True, "007"), (2, None, False, "8")]
    assert [column.type for column in table.columns] == ["number", "date", "boolean", "text"]


def test_numbers_beside_words_in_a_workbook_keep_their_digits():
    table = read(workbook(data=[["a", "b"], [1 / 3, 2e-12], ["?", "n/a"], [2, 1]]))
    assert table.values.rows() == [(1 / 3, 2e-12), (None, None), (2, 1)]


def test_commas_in_the_header_and_in_every_number_are_not_the_separator():
    assert read("size, cm;weight\n" + "1,5;2,5\n" * 9).values.row(0, named=True) == {
        "size, cm": 1.5,
        "weight": 2.5,
    }


@pytest.mark.parametrize("content", ['[{"a": 1}]', '{"a": 1}', "a\n1\n"])
def test_one_cell_is_a_table(content):
    assert read(content).values.to_dicts() == [{"a": 1}]


def test_nested_json_is_flattened_and_absent_keys_are_missing():
    table = read('{"who": {"age": 3}, "tags": ["a"]}\n{"note": "\\ud83d!", "\\ud83d": 1}\n')
    assert table.cells.columns == ["who.age", "tags", "note", "?"]
    assert table.cells.rows() == [(3, '["a"]', None, None), (None, None, "?!", 1)]


def test_records_that_straddle_the_reading_pieces_are_whole():
    rows = [{"n": n, "text": "é" * 997} for n in range(3_000)]
    assert read(json.dumps(rows, ensure_ascii=False)).cells.to_dicts() == rows


def test_line_breaks_and_quotes_stay_in_their_cells():
    table = read('"long\nname",height\n"one\r\ntwo ""2""",5\'10"\nthree,6\'\n')
    assert table.cells.to_dict(as_series=False) == {
        "long name": ['one\r\ntwo "2"', "three"],
        "height": ["5'10\"", "6'"],
    }


def test_names_are_never_patterns():
    columns = dict(zip(["sex", "*", "^a.*$", "cells_0", "cell", "approved"], LOANS.values(), strict=True))
    for table in (read(columns), read(parquet(columns)), table_from_frame(pl.DataFrame(columns))):
        assert table.values.to_dict(as_series=False) == columns
        assert len(problem_of(table).features) == 5


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("", "empty_table"),
        ("a,b\n\n", "empty_table"),
        ("[]", "empty_table"),
        ("[{}, {}]", "empty_table"),
        (workbook(empty=[]), "empty_table"),
        ('[{"a": 1, "a": 2}]', 'repeated_columns: A JSON record has the key "a" twice'),
        ("a,b,c\n1,2,3\n\n4,5,6,7\n7,8,9\n", "uneven_row: Line 4 has 4 cells where the table has 3"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "uneven_row: Line 4 has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "unclosed_quote: A quoted cell on line 3"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "unclosed_quote: A quoted cell on line 2"),
        ('{"a": 1}\n{"a": 2,}\n', "invalid_json: The JSON cannot be read at line 2"),
        ('[{"a": 1},\n{"a": 2}', "invalid_json: The JSON cannot be read at line 2"),
        ('// loans\n[{"a": 1}]', "invalid_json: The JSON cannot be read at line 1"),
        *((text, "invalid_json") for text in MALFORMED),
        (
            "a b c\n" + "1 x 3\n" * 9,
            "space_separated: The cells are separated by spaces. Give the upload option",
        ),
        ("% note\n\n@RELATION loans\n@data\n", "unknown_format: The file is Weka's ARFF. Save it as CSV"),
        (b"<stata_dta><header>", "unknown_format: The file is a Stata file"),
        (b"r\x02\x01\x00\x05\x00", "unknown_format: The file is a Stata file"),
        (b"$FL2@(#) SPSS", "unknown_format: The file is an SPSS file"),
        (feather(LOANS)[:-99], "damaged_file"),
        ("id,size,ok\n1,2,5,yes\n2,3,5,no\n", "uneven_row: Line 2 has 4 cells"),
        ("a\t\tb\tc\n1\tx\t2\n3\ty\t4\n", "uneven_row: Line 2 has 3 cells"),
        ("a\tb\nx\t1\t2\ny\t3\t4\n", "uneven_row: Line 2 has 3 cells"),
        ("id,size, cm,ok\n1,2,yes\n2,3,no\n", "uneven_row: Line 2 has 3 cells"),
        ("[[1, 2], [3, 4]]", "not_records"),
        (pd.DataFrame(LOANS).to_json(), "not_records"),
        (parquet(LOANS)[:-9], "damaged_file"),
        (gzip.compress(CSV.encode())[:-9], "damaged_file"),
        (workbook(loans=SHEET)[:-99], "damaged_file"),
        (gzip.compress(gzip.compress(b"a,b\n1,2\n")), "unknown_format"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "unknown_format: The file is an xls workbook"),
        (zipped(a=CSV, b=CSV), 'not_one_file: The file is a zip archive of "a", "b"'),
    ],
    ids=lambda value: value.partition(":")[0][:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_file_is_refused_with_its_cause(content, expected):
    assert refusal(TableError, read, content).startswith(expected)


@pytest.mark.parametrize(
    "twin", ["titles", "UTF-16", "json", "parquet", "feather", "xlsx", "gzip", "zip from a Mac"]
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(twin):
    content = TWINS[twin].encode() if isinstance(TWINS[twin], str) else TWINS[twin]
    generator, refused = random.Random(0), 0
    for _ in range(30):
        damaged = bytearray(content)
        for _ in range(generator.choice([1, 5])):
            damaged[generator.randrange(len(damaged))] = generator.choice(b'\0\n\r",;{}[]\\\xff9')
        try:
            problem_of(read(bytes(damaged)))
        except InputError:
            refused += 1
    assert refused

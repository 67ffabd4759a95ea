"""xlsx workbooks."""

import re
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import fastexcel
import polars as pl

from labelflip.errors import TableError
from labelflip.options import Limits, ReadOptions
from labelflip.tables.formats.archives import PIECE_BYTES, archive_errors, check_members, damaged
from labelflip.tables.formats.header import SAMPLE_ROWS, Row, find_header, name_columns, no_rows
from labelflip.tables.inference.recognize import LARGEST_EXACT_INTEGER
from labelflip.tables.limits import check_bytes, check_shape
from labelflip.tables.table import PLAIN_CSV, Cells
from labelflip.wording import listing, quote

_BYTES_PER_CELL = 32  # the reader holds the whole rectangle around a sheet's cells, however few are filled
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^<>]*\s)?r\s*=\s*["']([A-Za-z]{1,8})(\d{1,12})["'][^<>]*(?<!/)>"""
)


def read_workbook(path: Path, options: ReadOptions, limits: Limits, subject: str) -> Cells:
    """The columns under the header of the chosen sheet, or of the only one that holds a table."""
    _check_size(path, limits, subject)
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        load = partial(workbook.load_sheet, _choose_sheet(workbook, options.sheet), header_row=None)
        texts = load(skip_rows=0, dtypes="string").to_polars()
        sample = texts.head(min(options.header_row or 0, len(texts)) + SAMPLE_ROWS).rows()
        headings, start = find_header(sample, options.header_row)
        if start == len(texts):
            raise no_rows()
        # The reader would log a warning for each empty column whose type it had to guess.
        empty: fastexcel.DTypeMap = {
            cells.name: "string" for cells in texts.slice(start) if not cells.count()
        }
        typed = load(skip_rows=start, schema_sample_rows=None, dtypes=empty).to_polars()
        floats = cache(lambda: load(skip_rows=start, dtypes="float").to_polars())
        columns = []
        for position, (text, cells) in enumerate(zip(texts.slice(start), typed, strict=True)):
            if (column := _of_one_type(text, cells)) is None:
                has_fractions = text.str.contains(r"^-?(0|\d+\.\d+)$").any()
                column = _with_all_digits(text, floats()[:, position]) if has_fractions else text
            columns.append(column.alias(""))
    except fastexcel.FastExcelError, pl.exceptions.PanicException:
        raise damaged(subject, "an xlsx workbook") from None
    return Cells(name_columns(headings, columns, PLAIN_CSV).columns)


def sheet_rows(path: Path, limits: Limits, subject: str) -> Iterator[Iterator[Row]]:
    """Each sheet's rows as text, from its first line, blank or not."""
    _check_size(path, limits, subject)
    try:
        workbook = fastexcel.read_excel(path.read_bytes())
        for name in workbook.sheet_names:
            yield (
                workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
                .to_polars()
                .iter_rows()
            )
    except fastexcel.FastExcelError, pl.exceptions.PanicException:
        raise damaged(subject, "an xlsx workbook") from None


def _of_one_type(text: pl.Series, typed: pl.Series) -> pl.Series | None:
    """The column in its own type, unless that loses cells such as n/a."""
    if typed.dtype == pl.String or typed.null_count() != text.null_count():
        return None
    if typed.dtype.is_temporal():
        return _without_midnight(text)
    if typed.dtype == pl.Float64 and ((typed.floor() == typed) & (typed.abs() < LARGEST_EXACT_INTEGER)).all():
        return typed.cast(pl.Int64)
    return typed


def _with_all_digits(text: pl.Series, floats: pl.Series) -> pl.Series:
    """Read as text, a workbook's numbers are rounded to nine decimals."""
    was_rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(was_rounded, text)


def _without_midnight(moments: pl.Series) -> pl.Series:
    """A workbook stores a date as a time."""
    return moments.str.strip_suffix(" 00:00:00") if moments.str.ends_with(" 00:00:00").all() else moments


def _choose_sheet(workbook: fastexcel.ExcelReader, wanted: str | None) -> str:
    names = workbook.sheet_names
    if wanted is not None:
        if wanted not in names:
            raise TableError(
                "unknown_sheet", f"The workbook has no sheet {quote(wanted)}. It has {listing(names)}."
            )
        return wanted
    if len(names) > 1:
        sheets = (workbook.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names)
        names = [sheet.name for sheet in sheets if sheet.visible == "visible" and sheet.width > 1]
    if not names:
        raise no_rows()
    if len(names) > 1:
        raise TableError(
            "several_sheets",
            f"The workbook has tables in the sheets {listing(names)}. Name one in the upload option sheet.",
        )
    return names[0]


def _check_size(path: Path, limits: Limits, subject: str) -> None:
    """Unpack every part in pieces, which also proves the sizes that the archive declares."""
    with archive_errors(subject), zipfile.ZipFile(path) as archive:
        check_members(archive.infolist(), limits, subject)
        for member in archive.infolist():
            rows = columns = 0
            with archive.open(member) as part:
                tail = b""
                while piece := part.read(PIECE_BYTES):
                    if cells := _FILLED_CELL.findall(tail + piece):
                        letters, numbers = map(set, zip(*cells, strict=True))
                        columns = max(columns, *map(_column_number, letters))
                        rows = max(rows, *map(int, numbers))
                        check_shape(max(rows - SAMPLE_ROWS, 0), columns, limits)
                        check_bytes(rows * columns * _BYTES_PER_CELL, limits)
                    tail = piece[-1024:]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))

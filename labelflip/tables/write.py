"""The corrected table, and tables as files."""

from collections.abc import Sequence
from hashlib import sha256
from io import BytesIO
from typing import BinaryIO

import numpy as np
import polars as pl
lazy from xlsxwriter import Workbook

from labelflip.arrays import Ints
from labelflip.options import FileFormat, Label
from labelflip.tables.answers import label_column as decided
from labelflip.tables.answers import lists_answers
from labelflip.tables.inference.nested import as_text
from labelflip.tables.inference.spelling import tally
from labelflip.tables.levels import levels_of
from labelflip.tables.matching import require_values
from labelflip.tables.table import PLAIN_CSV, Column, Dialect, Table

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])"
_LONGEST_CELL = 32_767  # in a workbook
_HARMLESS = r"^ *(?:[+-]\p{Sc}?[0-9.,][0-9., \u00a0\u202f]*(?:[eE][+-]?[0-9]+)? ?[%\p{Sc}]?|[+-]+) *$"


def corrected_table(
    table: Table, label_column: str | Label, indices: Sequence[int] | Ints | pl.Series, labels: pl.Series
) -> pl.DataFrame:
    """The upload with `labels` in the rows at `indices`, each in its commonest spelling in that column.

    A table with votes needs the job's `Label` in place of the column's name, to decide them as it did.
    """
    rows, wanted = np.asarray(indices, dtype=np.int64), labels.unique().to_list()
    label = (
        label_column
        if isinstance(label_column, Label)
        else Label(column=label_column, favorable=[*wanted, ""][0])
    )
    column = table.column(label.column)
    is_lists = lists_answers(column, label.favorable_values)
    single = decided(table, label) if is_lists or label is label_column else column
    levels = levels_of([single])
    # A changed row copies its cell from a row that has the new label, which suits every type of cell.
    source = np.arange(table.rows)
    for value, code in zip(wanted, require_values(wanted, levels.values, column.name, "label"), strict=True):
        holders = np.flatnonzero(levels.codes == code)
        cells = as_text(single.cells.gather(holders))
        spellings, counts = tally(cells)
        donor = holders[(cells == spellings[int(counts.to_numpy().argmax())]).arg_true()[0]]
        source[rows[(labels == value).to_numpy() & (levels.codes[rows] != code)]] = donor
    corrected = single.cells.gather(source)
    if is_lists:
        is_changed = pl.Series(source != np.arange(table.rows))
        lists = _as_lists(single, column).gather(source)
        corrected = (
            lists.zip_with(is_changed, column.cells.cast(lists.dtype)) if is_changed.any() else column.cells
        )
    return table.cells.replace_column(list(table.by_name).index(column.name), corrected.alias(column.name))


def _as_lists(single: Column, like: Column) -> pl.Series:
    """A corrected label is its row's only answer, so that nobody's vote is made up."""
    dtype, is_quoted = like.cells.dtype, as_text(like.cells).str.contains("[\"']").any()
    lists = (single.cells if is_quoted else single.values).reshape((-1, 1)).arr.to_list()
    return lists.cast(pl.List(dtype.inner)) if isinstance(dtype, pl.List | pl.Array) else as_text(lists)


def write_table(
    frame: pl.DataFrame,
    file: BinaryIO,
    format: FileFormat,
    *,
    for_spreadsheet: bool,
    dialect: Dialect = PLAIN_CSV,
) -> None:
    """Write Parquet, or CSV in UTF-8. Pass `Table.dialect` to write CSV the way it was uploaded.

    `for_spreadsheet` puts an apostrophe before CSV text that a spreadsheet would run as a formula.
    """
    if format == "parquet":
        frame.write_parquet(file)
        return
    headings = pl.Series([dialect.headings.get(name, name) for name in frame.columns], dtype=pl.String)
    columns = [cells.alias("") for cells in frame]
    columns = [cells if cells.dtype.is_numeric() else as_text(cells) for cells in columns]
    if for_spreadsheet:
        headings, *columns = (_defuse(cells) for cells in (headings, *columns))
    # The header goes out as a row, because headings may be empty or repeat where names may not.
    header = headings.set(headings == "", None).to_frame().transpose()
    body = pl.DataFrame([cells.alias(str(position)) for position, cells in enumerate(columns)])
    written = [header, body] if dialect.has_header else [body]
    for rows in written:
        rows.write_csv(
            file,
            include_header=False,
            include_bom=dialect.byte_order_mark and rows is written[0],
            null_value='""' if dialect.separator == " " else "",
            separator=dialect.separator,
            line_terminator=dialect.line_end,
        )


def csv_sha256(frame: pl.DataFrame, dialect: Dialect) -> str:
    """The hash of the frame as `write_table` writes it, with exact cells."""
    write_table(frame, file := BytesIO(), "csv", for_spreadsheet=False, dialect=dialect)
    return sha256(file.getbuffer()).hexdigest()


def write_workbook(frame: pl.DataFrame, file: BinaryIO, to_fill: str, choices: list[str]) -> None:
    """Writes xlsx in which text stays text, and the column `to_fill` offers these choices as a drop-down."""
    with Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False}) as workbook:
        sheet, listed = workbook.add_worksheet("rows"), workbook.add_worksheet("choices")
        # Plain `write` would still take text in braces for an array formula.
        for each in (sheet, listed):
            each.add_write_handler(str, lambda target, *cell: target.write_string(*cell))
        sheet.write_row(0, 0, frame.columns, workbook.add_format({"bold": True}))
        for at, row in enumerate(frame.iter_rows(), 1):
            sheet.write_row(at, 0, [cell[:_LONGEST_CELL] if isinstance(cell, str) else cell for cell in row])
        listed.write_column(0, 0, choices)
        listed.hide()
        at, source = frame.columns.index(to_fill), f"=choices!$A$1:$A${len(choices)}"
        sheet.set_column(at, at, 14, workbook.add_format({"num_format": "@"}))
        sheet.data_validation(
            1, at, max(len(frame), 1), at, {"validate": "list", "source": source, "error_type": "warning"}
        )
        sheet.freeze_panes(1, 1)


def _defuse(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    is_formula = (cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)).fill_null(False)
    return ("'" + cells).zip_with(is_formula, cells) if is_formula.any() else cells

"""Finds the table in a grid of cells, as CSV files and sheets hold it: under titles, among blank rows."""

import re
from collections.abc import Sequence

import polars as pl

from labelflip.errors import TableError
from labelflip.tables.inference.spelling import strip
from labelflip.tables.names import column_names
from labelflip.wording import BLANKS

SAMPLE_ROWS = 200
Row = Sequence[str | None]


def no_rows() -> TableError:
    """The error for a table that holds no data."""
    return TableError("empty_table", "The table has no rows. It needs column names and data under them.")


def filled(row: Row) -> set[int]:
    """The positions of the row's cells that hold more than spaces."""
    return {position for position, cell in enumerate(row) if cell and not cell.isspace()}


def find_header(rows: Sequence[Row], header_row: int | None) -> int:
    """The position of the first row that spans the table, unless a fuller row of names follows it."""
    if header_row is not None:
        if header_row > len(rows) or not filled(rows[header_row - 1]):
            raise TableError("bad_header_row", f"Row {header_row} is empty. header_row counts rows from 1.")
        return header_row - 1
    counts = {position: count for position, row in enumerate(rows) if (count := len(filled(row)))}
    if not counts:
        raise no_rows()
    usual = sorted(counts.values())[len(counts) * 3 // 4]
    header, *below = (position for position, count in counts.items() if count * 2 > usual)
    for position in below:
        if counts[position] <= counts[header] or not _could_be_names(rows[position], rows[position + 1 :]):
            break
        header = position
    return header


def _could_be_names(row: Row, below: Sequence[Row]) -> bool:
    cells = {(position, row[position] or "") for position in filled(row)}
    if any(re.fullmatch(r"[\W\d]+", cell) for _, cell in cells):
        return False
    return all(cells.isdisjoint(enumerate(other)) for other in below)


def name_columns(headings: Row, columns: Sequence[pl.Series]) -> tuple[dict[str, pl.Series], dict[str, str]]:
    """The data under a header by name, and each heading that differs from its name.

    Blank rows, repeats of the header and empty nameless columns are not data.
    """
    padded = [*(heading or "" for heading in headings), *[""] * (len(columns) - len(headings))]
    kept = [
        (heading, cells)
        for heading, cells in zip(padded, columns, strict=False)
        if heading.strip() or (_texts(cells) != "").any()
    ]
    names = column_names(heading for heading, _ in kept)
    blank = repeat = pl.repeat(True, len(columns[0]), eager=True)
    for heading, cells in kept:
        texts = _texts(cells)
        blank, repeat = blank & (texts == ""), repeat & (texts == heading.strip(BLANKS))
        if not (blank | repeat).any():
            break
    is_data = ~(blank | repeat)
    all_data = is_data.all()
    by_name = dict(zip(names, kept, strict=True))
    return (
        {name: cells if all_data else cells.filter(is_data) for name, (_, cells) in by_name.items()},
        {name: heading for name, (heading, _) in by_name.items() if heading != name},
    )


def _texts(cells: pl.Series) -> pl.Series:
    return strip(cells.cast(pl.String)).fill_null("")

"""Finds the table in a grid of cells, as CSV files and sheets hold it: under titles, among blank rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from labelflip.errors import TableError
from labelflip.tables.inference.spelling import MISSING_NUMBER, strip
from labelflip.tables.names import column_names
from labelflip.tables.table import Cells, Dialect
from labelflip.wording import BLANKS

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"\s*[-+]?[\d.,]{0,30}\d([eE][-+]?\d+)?\s*")
Row = Sequence[str | None]


def no_rows() -> TableError:
    """The error for a table that holds no data."""
    return TableError("empty_table", "The table has no rows. It needs column names and data under them.")


def filled(row: Row) -> set[int]:
    """The positions of the row's cells that hold more than spaces."""
    return {position for position, cell in enumerate(row) if cell and not cell.isspace()}


def find_header(rows: Sequence[Row], header_row: int | None) -> tuple[Row, int]:
    """The headings, and the position of the row after them. Without a header, the columns get numbers.

    It is the first row that spans the table, unless a fuller row of names follows it.
    """
    if header_row:
        if header_row > len(rows) or not filled(rows[header_row - 1]):
            raise TableError("bad_header_row", f"Row {header_row} is empty. header_row counts rows from 1.")
        return rows[header_row - 1], header_row
    counts = {position: count for position, row in enumerate(rows) if (count := len(filled(row)))}
    if not counts:
        raise no_rows()
    usual = sorted(counts.values())[len(counts) * 3 // 4]
    header, *below = (position for position, count in counts.items() if count * 2 > usual)
    if header_row == 0:
        header = next((at for at in counts if counts[at] > 1 and len(rows[at]) == len(rows[header])), header)
        return [f"column_{position + 1}" for position in range(len(rows[header]))], header
    for position in below:
        if counts[position] <= counts[header] or not _could_be_names(rows[position], rows[position + 1 :]):
            break
        header = position
    if _is_data(rows[header], [rows[at] for at in below if at > header and rows[at] != rows[header]]):
        raise TableError(
            "no_header",
            f"The table has no header: row {header + 1} is like those below it. Add a row of column names, "
            "or give the upload option header_row as 0, which calls the columns column_1, column_2 and so "
            f"on. If that row does hold the names, give {header + 1}.",
        )
    return rows[header], header + 1


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether its words recur in their columns or, if it has none, its numbers do not count the columns."""
    numbers, recurring, unseen = [], 0, 0
    for position in sorted(filled(row)):
        cell, column = (
            row[position] or "",
            [other[position] or "" for other in below if position < len(other)],
        )
        is_numeric = 2 * sum(bool(_NUMBER.fullmatch(each)) for each in column[:20]) > len(column[:20])
        if _NUMBER.fullmatch(cell):
            numbers.append(cell.strip())
        elif cell in column or cell.strip().lower() in MISSING_NUMBER:
            recurring += 1
        elif is_numeric:
            return False
        else:
            unseen += 4 * len(set(column)) <= len(column)  # Among ids or names, a new one says nothing.
    if len(numbers) < len(filled(row)):
        return recurring > unseen and recurring + len(numbers) > 1
    steps = (
        {int(after) - int(before) for before, after in pairwise(numbers)}
        if all(map(str.isdecimal, numbers))
        else {0}
    )
    return bool(below) and not steps <= {1}


def _could_be_names(row: Row, below: Sequence[Row]) -> bool:
    cells = {(position, row[position] or "") for position in filled(row)}
    if any(re.fullmatch(r"[\W\d]+", cell) for _, cell in cells):
        return False
    return all(cells.isdisjoint(enumerate(other)) for other in below)


def name_columns(headings: Row, columns: Sequence[pl.Series], dialect: Dialect) -> Cells:
    """The data under a header. Blank rows, repeats of the header and empty nameless columns are not data."""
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
    own = {name: heading for name, (heading, _) in by_name.items() if heading != name}
    data = {name: cells if all_data else cells.filter(is_data) for name, (_, cells) in by_name.items()}
    return Cells(data, dialect.model_copy(update={"headings": own}))


def _texts(cells: pl.Series) -> pl.Series:
    return strip(cells.cast(pl.String)).fill_null("")

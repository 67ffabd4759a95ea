"""Reads a file or a data frame into a table. A file's format is told by its content, never by its name."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from labelflip.errors import TableError
from labelflip.options import DEFAULT_LIMITS, DEFAULT_READ_OPTIONS, Limits, ReadOptions
from labelflip.tables.annotations import one_row_per_item
from labelflip.tables.formats.archives import is_workbook, unpack
from labelflip.tables.formats.header import no_rows
from labelflip.tables.formats.records import read_records, series_of
from labelflip.tables.inference.columns import infer_columns
from labelflip.tables.limits import check_bytes, check_shape, past_limit
from labelflip.tables.names import column_names
from labelflip.tables.table import PLAIN_CSV, Dialect, Table
from labelflip.wording import quote

# A comment or a code fence before JSON is an error in JSON, not the start of a CSV file.
_JSON_START = re.compile(r'\ufeff?\s*((//|```).*\n\s*)*(\{\s*["}]|\[\s*([\[\]{]|$))')


def read_table(
    path: Path,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    limits: Limits = DEFAULT_LIMITS,
    name: str | None = None,
) -> Table:
    """`name` is what messages call the file."""
    subject = "The file" if name is None else f"The file {quote(name)}"
    check_bytes(path.stat().st_size, limits)
    with TemporaryDirectory(prefix="labelflip-") as folder:
        cells, dialect = _read_cells(unpack(path, Path(folder), limits, subject), options, limits, subject)
    return _make_table(cells, dialect, options, limits)


def table_from_frame(
    frame: Any, limits: Limits = DEFAULT_LIMITS, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Table:
    """A pandas or Polars frame as a table. Rows count by position; a named pandas index becomes a column."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        columns = [series_of(cells.to_list()) if cells.dtype == pl.Object else cells for cells in frame]
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame
        columns = [_from_pandas(cells) for _, cells in frame.items()]
    else:
        raise TableError("not_a_table", f"Give a pandas or Polars DataFrame, not a {type(frame).__name__}.")
    names = column_names(map(str, frame.columns))
    cells = {name: column.alias("").rechunk() for name, column in zip(names, columns, strict=True)}
    return _make_table(cells, PLAIN_CSV, options, limits)


def _from_pandas(cells: Any) -> pl.Series:
    if cells.dtype.name == "category":
        cells = cells.astype(object)
    if cells.dtype.name == "object" or cells.dtype.name.startswith(
        ("period", "interval", "Sparse", "complex")
    ):
        return series_of(cells.astype(object).where(cells.notna(), None).tolist())
    return pl.Series("", cells)


def _read_cells(
    path: Path, options: ReadOptions, limits: Limits, subject: str
) -> tuple[dict[str, pl.Series], Dialect]:
    with path.open("rb") as file:
        start = file.read(4096)
    # Each reader is imported when needed, because Arrow and the workbook reader are slow to load.
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        from labelflip.tables.formats.parquet import read_parquet

        return read_parquet(path, limits, subject), PLAIN_CSV
    if is_workbook(path):
        from labelflip.tables.formats.workbook import read_workbook

        return read_workbook(path, options, limits, subject), PLAIN_CSV
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError(
            "unknown_format",
            f"{subject} is an xls workbook, or has a password. Save it as plain xlsx or CSV.",
        )
    encoding = options.encoding or json.detect_encoding(start)
    try:
        if _JSON_START.match(start.decode(encoding, errors="ignore")):
            return read_records(path, encoding, limits), PLAIN_CSV
        from labelflip.tables.formats.delimited import read_delimited

        return read_delimited(path, encoding, options, limits)
    except UnicodeError:
        raise TableError(
            "wrong_encoding",
            f"{subject} is not {encoding} text. Save it as UTF-8, or give the upload option encoding, "
            "such as cp1252 for CSV from Excel on Windows. The other formats are Parquet and xlsx.",
        ) from None


def _make_table(cells: dict[str, pl.Series], dialect: Dialect, options: ReadOptions, limits: Limits) -> Table:
    _check_cells(cells, limits)
    cells, per_annotation = one_row_per_item(cells, options)
    columns = infer_columns(cells, options, dialect.separator)
    for name in per_annotation:
        columns[name] = columns[name].with_profile(describes="annotation")
    return Table(columns, dialect)


def _check_cells(cells: dict[str, pl.Series], limits: Limits) -> None:
    rows = max(map(len, cells.values()), default=0)
    if not rows:
        raise no_rows()
    check_shape(rows, len(cells), limits)
    size = 0
    for name, column in cells.items():
        if len(name) > limits.max_cell_length:
            raise past_limit(limits, "max_cell_length", "characters", "A column's name")
        if column.dtype != pl.String:
            continue
        # Parquet stores a repeated text once, so its footer does not show this size.
        lengths = column.str.len_bytes().fill_null(0).to_numpy()
        size += int(lengths.sum())
        check_bytes(size, limits)
        if lengths.max() > limits.max_cell_length:
            too_long = (column.str.len_chars() > limits.max_cell_length).arg_true()
            if len(too_long):
                where = f"The cell at index {too_long[0]} of column {quote(name)}"
                raise past_limit(limits, "max_cell_length", "characters", where)

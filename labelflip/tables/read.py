"""Reads a file or a data frame into a table."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow as pa

from labelflip.errors import TableError
from labelflip.options import DEFAULT_LIMITS, Limits, ReadOptions
from labelflip.results import ColumnType
from labelflip.tables.annotations import one_row_per_item
from labelflip.tables.formats import read_cells
from labelflip.tables.formats.archives import unpacked
from labelflip.tables.formats.header import no_rows
from labelflip.tables.inference.columns import infer_columns
from labelflip.tables.inference.nested import series_of
from labelflip.tables.limits import check_bytes, check_shape, past_limit
from labelflip.tables.names import column_names
from labelflip.tables.table import Cells, Table
from labelflip.wording import quote
lazy from labelflip.tables.formats.columnar import from_arrow


def read_table(
    path: Path,
    options: ReadOptions = ReadOptions(),
    limits: Limits = DEFAULT_LIMITS,
    name: str | None = None,
) -> Table:
    """A file in any of the formats, cleaned and typed. `name` is what messages call it."""
    subject = "The file" if name is None else f"The file {quote(name)}"
    with unpacked(path, limits, subject) as content:
        cells = read_cells(content, options, limits, subject)
    return _make_table(cells, options, limits)


def table_from_frame(
    frame: Any, limits: Limits = DEFAULT_LIMITS, options: ReadOptions = ReadOptions()
) -> Table:
    """A pandas or Polars frame, cleaned and typed by the rules for a file."""
    return _make_table(Cells(frame_cells(frame), declared=declared_types(frame)), options, limits)


def frame_cells(frame: Any) -> dict[str, pl.Series]:
    """Its columns as they are. Rows count by position; a named pandas index becomes a column."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        columns = [series_of(cells.to_list()) if cells.dtype == pl.Object else cells for cells in frame]
    elif is_pandas(frame):
        frame = frame.reset_index(named) if (named := index_columns(frame)) else frame
        columns = [from_pandas(cells) for _, cells in frame.items()]
    else:
        raise TableError("not_a_table", f"Give a pandas or Polars DataFrame, not a {type(frame).__name__}.")
    names = column_names(map(str, frame.columns))
    return {name: column.alias("").rechunk() for name, column in zip(names, columns, strict=True)}


def declared_types(frame: Any) -> dict[str, ColumnType]:
    """The categories of a pandas frame, which `frame_cells` gives as their values."""
    dtypes = frame.head(0).reset_index(index_columns(frame)).dtypes if is_pandas(frame) else {}
    names = column_names(map(str, dtypes.keys()))
    return {
        name: "category"
        for name, (_, dtype) in zip(names, dtypes.items(), strict=True)
        if dtype.name == "category"
    }


def is_pandas(given: object) -> bool:
    """Whether this is a pandas frame."""
    return hasattr(given, "iloc") and hasattr(given, "columns")


def index_columns(frame: Any) -> list[Any]:
    """The levels of a pandas frame's index that count as columns."""
    return [name for name in frame.index.names if name is not None and name not in frame.columns]


def from_pandas(cells: Any) -> pl.Series:
    """A pandas column in one type, or as text if it mixes several."""
    if cells.dtype.name == "category":
        cells = cells.astype(object)
    if cells.dtype.name == "object" or cells.dtype.name.startswith(
        ("period", "interval", "Sparse", "complex")
    ):
        return series_of(cells.astype(object).where(cells.notna(), None).tolist())
    if isinstance(cells.dtype, np.dtype):
        return pl.Series("", cells)
    return from_arrow(pa.array(cells))


def _make_table(cells: Cells, options: ReadOptions, limits: Limits) -> Table:
    _check_cells(cells.columns, limits)
    items = one_row_per_item(cells.columns, options)
    columns = infer_columns(items.cells, options, cells.dialect.separator)
    for name, column in columns.items():
        is_category = isinstance(column.cells.dtype, pl.Categorical | pl.Enum)
        kind = cells.declared.get(name, "category" if is_category else None)
        if kind and column.type == "number" and not column.profile.strays:
            column = column.with_profile(info=column.profile.info.model_copy(update={"type": kind}))
        columns[name] = column.with_profile(describes=items.describes.get(name, column.profile.describes))
    return Table(columns, cells.dialect, items.annotations.clone)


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

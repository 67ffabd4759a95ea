"""Between a caller's own frame, pandas or Polars, and the cells that the library works on."""

from os import PathLike
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl

from labelflip.tables.inference.columns import plain_numbers
from labelflip.tables.inference.nested import as_text
from labelflip.tables.names import find_name
from labelflip.tables.read import frame_cells, index_columns, is_pandas
from labelflip.tables.table import Table


class PandasFrame(Protocol):
    """Stands for `pandas.DataFrame`, since pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


Frame: TypeAlias = pl.DataFrame | pl.LazyFrame | PandasFrame
TableLike: TypeAlias = Frame | str | PathLike[str] | Table


def snapshot(given: Any) -> Any:
    """A frame that the caller's later changes do not reach. Anything else comes back as it is."""
    if isinstance(given, pl.LazyFrame):
        return given.collect().lazy()
    return given.clone() if isinstance(given, pl.DataFrame) else given.copy() if is_pandas(given) else given


def as_polars(frame: Any) -> pl.DataFrame:
    """The frame's cells, under the names that the library knows its columns by."""
    return pl.DataFrame([cells.alias(name) for name, cells in frame_cells(frame).items()])


def like(original: Any, corrected: pl.DataFrame, label_column: str) -> Any:
    """The corrected cells as the kind of frame that came in, or as a Polars frame if none did."""
    if original is None:
        return _with_numbers(corrected)
    if isinstance(original, pl.LazyFrame):
        return like(original.collect(), corrected, label_column).lazy()
    cells = frame_cells(original)
    name = find_name(label_column, cells)
    if (len(cells[name]), len(cells)) != corrected.shape:  # Annotations have become one row for each item.
        if not is_pandas(original):
            return corrected
        dtypes = {column: dtype for column, dtype in original.dtypes.items() if column in corrected.columns}
        return corrected.to_pandas().astype(dtypes)
    # A changed row copies the original's cell from a row that has its new label, which keeps any dtype.
    before, after = as_text(cells[name]), as_text(corrected[name])
    is_changed, donors = before.ne_missing(after), np.arange(len(before))
    for label in after.filter(is_changed).unique():
        donors[(is_changed & after.eq_missing(label)).to_numpy()] = (before == label).arg_true()[0]
    # Counted from the end, because the named levels of a pandas index come before the columns.
    at, frame = list(cells).index(name) - len(cells) + original.shape[1], snapshot(original)
    if not is_pandas(frame):
        return frame.replace_column(at, frame.to_series(at).gather(donors))
    if at >= 0:
        frame.isetitem(at, frame.iloc[donors, at].set_axis(frame.index))
        return frame
    levels, level = frame.index.to_frame(index=False), index_columns(frame)[at]
    levels[level] = levels[level].iloc[donors].set_axis(levels.index)
    return frame.set_axis(levels.set_index(list(levels)).index.set_names(frame.index.names))


def _with_numbers(cells: pl.DataFrame) -> pl.DataFrame:
    """A CSV file's cells are all text. Its columns of plain numbers become numbers, and the rest stay."""

    def typed(texts: pl.Series) -> pl.Series:
        if (
            not texts.count()
            or texts.str.contains(r"^0[0-9]").any()
            or (numbers := plain_numbers(texts)) is None
        ):
            return texts
        whole = texts.cast(pl.Int64, strict=False)
        return whole if whole.count() == texts.count() else numbers

    is_all_text = set(cells.dtypes) == {pl.String}
    return (
        pl.DataFrame([typed(texts.alias("")).alias(texts.name) for texts in cells]) if is_all_text else cells
    )

"""Between a caller's own frame, pandas or Polars, and the cells that the library works on."""

import json
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Protocol

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints
from labelflip.errors import TableError
from labelflip.options import ProblemOptions, ReadOptions
from labelflip.tables.inference.columns import infer_columns
from labelflip.tables.inference.nested import as_text
from labelflip.tables.lists import has_lists
from labelflip.tables.names import find_name
from labelflip.tables.read import frame_cells, index_columns, is_pandas
from labelflip.tables.table import Column, Table

# With no plus sign or leading zero, which would mark a telephone number or a code.
_PLAIN_NUMBER = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-[0-9]+)?$"


class PandasFrame(Protocol):
    """Stands for `pandas.DataFrame`, since pandas need not be installed."""

    @property
    def iloc(self) -> Any: ...


type Frame = pl.DataFrame | pl.LazyFrame | PandasFrame
type TableLike = Frame | str | PathLike[str] | Table


def snapshot(given: Any) -> Any:
    """A frame that the caller's later changes do not reach. Anything else comes back as it is."""
    if isinstance(given, pl.DataFrame):
        return given.clone()
    if not isinstance(given, pl.LazyFrame):
        return given.copy() if is_pandas(given) else given
    try:
        return given.collect().lazy()
    except (OSError, pl.exceptions.PolarsError) as error:
        raise TableError("not_a_table", f"The LazyFrame cannot be collected: {error}") from error


def as_polars(frame: Any) -> pl.DataFrame:
    """The frame's cells, under the names that the library knows its columns by."""
    return pl.DataFrame([cells.alias(name) for name, cells in frame_cells(frame).items()])


@dataclass(frozen=True)
class Original:
    """How the training table came in, so that the corrected one can go back in the same form."""

    frame: Any  # None for a file
    reading: ReadOptions | None  # None where that is not known

    def like(self, corrected: pl.DataFrame, options: ProblemOptions) -> Any:
        """The corrected cells as the kind of frame that came in, or as a Polars frame if none did."""
        if self.frame is None:
            if self.reading is None or set(corrected.dtypes) != {pl.String}:
                return corrected
            return _with_numbers(corrected, self.reading, options)
        if isinstance(self.frame, pl.LazyFrame):
            return replace(self, frame=self.frame.collect()).like(corrected, options).lazy()
        cells = frame_cells(self.frame)
        name = find_name(options.label.column, cells)
        frame, position = snapshot(self.frame), list(cells).index(name)
        if corrected.shape != (len(cells[name]), len(cells)):
            frame, position = _as_items(frame, cells, corrected), corrected.columns.index(name)
            cells = frame_cells(frame)
        is_changed = as_text(cells[name]).ne_missing(as_text(corrected[name])).to_numpy()
        if is_changed.any() and has_lists(corrected[name], only=True):
            return _with_lists(frame, position, corrected[name], is_changed)
        donors = np.arange(len(corrected))
        donors[is_changed] = _donors(cells[name], corrected[name].filter(is_changed))
        return _with_column_from(frame, position, donors)


def _donors(original: pl.Series, wanted: pl.Series) -> Ints:
    """For each wanted cell, a row of the original that has it. Copying that row's cell keeps any dtype."""
    first = as_text(original).to_frame("cell").with_row_index().unique("cell", keep="first")
    found = (
        as_text(wanted).to_frame("cell").join(first, "cell", "left", nulls_equal=True, maintain_order="left")
    )
    return np.asarray(found["index"].fill_null(0), dtype=np.int64)


def _with_lists(frame: Any, position: int, answers: pl.Series, is_changed: Bools) -> Any:
    """Changes the frame: where a list of answers was corrected, no other row need have the same cell."""
    if not is_pandas(frame):
        return frame.replace_column(position, answers.alias(frame.columns[position]))
    if (at := position - len(named := index_columns(frame))) < 0:
        return _with_lists(frame.reset_index(named), position, answers, is_changed).set_index(named)
    cells = frame.iloc[:, at].to_numpy(dtype=object, copy=True)
    for row, new in zip(np.flatnonzero(is_changed), answers.filter(is_changed).to_list(), strict=True):
        cells[row] = json.loads(new) if isinstance(new, str) and not isinstance(cells[row], str) else new
    dtype = frame.dtypes.iloc[at]
    frame.isetitem(at, cells)
    frame.isetitem(at, frame.iloc[:, at].astype("category" if dtype.name == "category" else dtype))
    return frame


def _with_column_from(frame: Any, position: int, donors: Ints) -> Any:
    """Changes the frame: each cell of one of `frame_cells`' columns is taken from its donor row."""
    if not is_pandas(frame):
        return frame.replace_column(position, frame.to_series(position).gather(donors))
    named = index_columns(frame)
    if (at := position - len(named)) >= 0:
        frame.isetitem(at, frame.iloc[donors, at].set_axis(frame.index))
        return frame
    levels = frame.index.to_frame(index=False)
    levels[named[position]] = levels[named[position]].iloc[donors].set_axis(levels.index)
    return frame.set_axis(index_like(frame, levels))


def index_like(frame: Any, levels: Any) -> Any:
    """A pandas index made of the columns of `levels`, and named as the frame's own."""
    return levels.set_index(list(levels)).index.set_names(frame.index.names)


def _as_items(frame: Any, cells: dict[str, pl.Series], items: pl.DataFrame) -> Any:
    """A frame of annotations as one with a row for each item, and without the annotators' own columns."""
    kept = {at: _donors(cells[name], items[name]) for at, name in enumerate(cells) if name in items}
    if not is_pandas(frame):
        return pl.DataFrame([frame.to_series(at).gather(donors) for at, donors in kept.items()])
    flat = frame.reset_index(index_columns(frame)).reset_index(drop=True)
    result = flat.iloc[: len(items), list(kept)].copy()
    for position, (at, donors) in enumerate(kept.items()):
        result.isetitem(position, flat.iloc[donors, at].set_axis(result.index))
    return result


def _with_numbers(cells: pl.DataFrame, reading: ReadOptions, options: ProblemOptions) -> pl.DataFrame:
    """A column of text becomes numbers only where it was read as those numbers, and they lose nothing."""
    read = infer_columns({texts.name: texts.alias("") for texts in cells}, reading, ",")
    id_column = options.id_column and find_name(options.id_column, read)

    def typed(column: Column) -> pl.Series:
        texts = column.cells
        if column.type != "number" or column.name == id_column or not texts.str.contains(_PLAIN_NUMBER).all():
            return texts
        numbers = texts.cast(pl.Float64 if texts.str.contains("[.e]").any() else pl.Int64)
        is_exact = numbers.equals(column.values) and numbers.n_unique() == texts.n_unique()
        return numbers if is_exact else texts

    return pl.DataFrame([typed(column).alias(name) for name, column in read.items()])

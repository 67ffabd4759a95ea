"""Cells that are not plain text or numbers: vectors, lists, objects and bytes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow as pa

from labelflip.tables.inference.recognize import LARGEST_EXACT_INTEGER
from labelflip.wording import json_text, well_formed


def as_text(cells: pl.Series) -> pl.Series:
    """Any column as text, with lists and objects as JSON."""
    dtype = cells.dtype
    if dtype == pl.Binary:
        with suppress(pl.exceptions.PolarsError):
            return cells.cast(pl.String)
        return cells.bin.encode("base64")
    if dtype == pl.Duration:
        return cells.dt.to_string("iso")
    if not dtype.is_nested():
        return cells.cast(pl.String)
    if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
        numbers = cells.cast(pl.List(dtype.inner)).cast(pl.List(pl.String))
        return "[" + numbers.list.eval(pl.element().fill_null("null")).list.join(", ") + "]"
    texts = [None if cell is None else json_text(cell) for cell in cells.to_list()]
    return pl.Series(texts, dtype=pl.String)


def as_vectors(cells: pl.Series) -> pl.Series | None:
    """Equally long lists of numbers as an Array. An empty list, or one with a gap, is a missing cell."""
    if cells.dtype == pl.String:
        first = cells.drop_nulls().head(1)
        if first.is_empty() or not first[0].startswith("["):
            return None
        try:
            cells = cells.str.json_decode(pl.List(pl.Float64))
        except pl.exceptions.PolarsError:
            return None
    dtype = cells.dtype
    if not isinstance(dtype, pl.List | pl.Array) or not dtype.inner.is_numeric():
        return None
    if isinstance(dtype, pl.List):
        lengths = cells.list.len()
        widths = lengths.filter(lengths > 0).unique()
        if len(widths) != 1:
            return None
        cells = _blank(cells, lengths == 0).list.to_array(widths[0])
    width = cells.dtype.size  # type: ignore[attr-defined]
    vectors = cells.cast(pl.Array(pl.Float32 if dtype.inner == pl.Float32 else pl.Float64, width))
    complete = pl.Series(np.isfinite(vectors.to_numpy()).all(axis=1))
    return _blank(vectors, ~complete) if width and complete.any() else None


def _blank(cells: pl.Series, mask: pl.Series) -> pl.Series:
    return cells.gather(pl.int_range(len(cells), eager=True).set(mask, None)) if mask.any() else cells


def series_of(values: Sequence[Any]) -> pl.Series:
    """Python values as a typed column if one type holds them all exactly, and otherwise as text."""
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(kind, np.generic) for kind in types):
        return series_of([value.item() if isinstance(value, np.generic) else value for value in values])
    if types == {bytes}:
        return pl.Series(values, dtype=pl.Binary)
    if types == {bool}:
        return pl.Series(values, dtype=pl.Boolean)
    if (
        types
        and types <= {int, float}
        and all(type(v) is not int or abs(v) < LARGEST_EXACT_INTEGER for v in values)
    ):
        return pl.Series(values, dtype=pl.Int64 if types == {int} else pl.Float64)
    if types and types <= {np.ndarray, list, tuple} and (lists := _number_lists(values)) is not None:
        return lists
    return pl.Series([_text(value) for value in values], dtype=pl.String)


def _text(value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, bool | dict | list | tuple | np.ndarray):
        value = json_text(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else well_formed(str(value))


def _number_lists(values: Sequence[Any]) -> pl.Series | None:
    try:
        arrays = [np.asarray(value) for value in values if value is not None and len(value)]
    except ValueError:
        return None
    if not arrays or any(array.ndim != 1 or array.dtype.kind not in "iuf" for array in arrays):
        return None
    offsets = np.cumsum([0, *(0 if value is None else len(value) for value in values)])
    missing = pa.array([value is None for value in values])
    return pl.Series(pa.LargeListArray.from_arrays(offsets, np.concatenate(arrays), mask=missing))

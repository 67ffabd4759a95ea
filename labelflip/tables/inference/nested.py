"""Cells that are not plain text or numbers: vectors, lists, objects and bytes."""

import json

import numpy as np
import polars as pl


def as_text(cells: pl.Series) -> pl.Series:
    """Any column as text, with lists and objects as JSON."""
    dtype = cells.dtype
    if dtype == pl.Binary:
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


def json_text(value: object) -> str:
    return json.dumps(
        value,
        ensure_ascii=False,
        default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item),
    )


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

"""Cells that hold several values: lists as JSON, Python or NumPy write them, or text with a separator."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress

import polars as pl

from labelflip.options import ReadOptions
from labelflip.tables.inference.columns import infer_columns
from labelflip.tables.inference.spelling import strip
from labelflip.tables.levels import exact_texts
from labelflip.tables.table import Column
from labelflip.wording import well_formed

_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ITEM = rf"{_QUOTED}|[-+.0-9][-+.0-9eE]*|(?i:true|false|null|none|nan)"
_LIST = rf"^(?:\[\s*(?:(?:{_ITEM})[\s,]*)*\]|[({{](?:(?:{_QUOTED})[\s,]*)+[)}}])$"
_NUMPY = rf"np\.\w+\(({_ITEM})\)"


def are_lists(values: Sequence[object]) -> bool:
    """Whether a caller names whole lists, which then count as single values."""
    return any(isinstance(value, str) and value.startswith("[") for value in values)


def has_lists(texts: pl.Series, *, only: bool) -> bool:
    """Whether every cell that is filled is a list or, unless `only`, some cell is a list of texts."""
    if texts.dtype != pl.String:
        return isinstance(texts.dtype, pl.List | pl.Array)
    if not texts.str.contains(r"^[\[({]").any():
        return False
    texts = texts.unique().str.replace_all(_NUMPY, "$1")
    is_list = texts.str.contains(_LIST)
    # A band such as [18,30] among others is no list.
    return is_list.all() or (not only and (is_list & texts.str.contains("[\"']")).any())


def items_of(cells: pl.Series, separator: str | None = None) -> pl.DataFrame:
    """A line for each value: its `cell`, its `place` there, and its `text`. Any other cell is one value."""
    texts = exact_texts(cells).str.replace_all(_NUMPY, "$1")
    text = pl.col("whole")
    plain = pl.concat_list(text) if separator is None else text.str.strip_chars("[]").str.split(separator)
    distinct = texts.unique().drop_nulls().to_frame("whole").with_columns(is_list=text.str.contains(_LIST))
    items = distinct.with_columns(text=pl.when("is_list").then(text.str.extract_all(_ITEM)).otherwise(plain))
    items = items.with_columns(place=pl.int_ranges(pl.col("text").list.len()))
    items = items.filter(pl.col("text").list.len() > 0).explode("text", "place")
    tokens = items.filter("is_list")["text"].unique()
    meanings = pl.Series([_unquoted(token) for token in tokens], dtype=pl.String)
    items = items.with_columns(
        pl.when("is_list").then(pl.col("text").replace(tokens, meanings)).otherwise("text").alias("text")
    )
    lines = texts.to_frame("whole").with_row_index("cell").join(items, "whole").sort("cell", "place")
    return lines.select(pl.col("cell").cast(pl.Int64), "place", strip(lines["text"]))


def as_column(name: str, texts: pl.Series, missing: str | None = None) -> Column:
    """Texts cleaned and typed as a table's column would be."""
    return infer_columns({name: texts.alias("")}, ReadOptions(missing=missing), ",")[name]


def _unquoted(token: str) -> str | None:
    if token[0] not in "\"'":
        return None if token.lower() in ("null", "none", "nan") else token
    if "\\" in token:
        with suppress(ValueError, SyntaxError):
            return well_formed(json.loads(token) if token[0] == '"' else ast.literal_eval(token))
    return token[1:-1]

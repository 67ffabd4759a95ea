"""A column as categories or as ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from labelflip.arrays import Ints
from labelflip.errors import OptionsError
from labelflip.tables.inference.nested import as_text
from labelflip.tables.inference.recognize import LARGEST_EXACT_INTEGER
from labelflip.tables.inference.spelling import (
    commonest_spellings,
    is_missing,
    strip,
    tally,
    translate,
    unify,
)
from labelflip.tables.table import Column
from labelflip.wording import listing, quote

NO_LEVEL = -1


@dataclass(frozen=True)
class Levels:
    name: str
    values: pl.Series  # different and sorted, without null
    codes: Ints  # (rows,) positions in `values`, or NO_LEVEL

    def take(self, rows: Ints) -> Self:
        """These rows only, without the levels that none of them has."""
        if len(rows) == len(self.codes):
            return self
        codes = self.codes[rows]
        occurs = np.bincount(codes + 1, minlength=len(self.values) + 1)[1:] > 0
        renumbered = np.append(np.cumsum(occurs) - 1, NO_LEVEL)
        return replace(self, values=self.values.filter(occurs), codes=renumbered[codes])

    def decode(self, codes: Ints) -> pl.Series:
        """The value of each code."""
        return self.values.extend_constant(None, 1).gather(codes)  # NO_LEVEL picks the null at the end


def levels_of(parts: Sequence[Column]) -> Levels:
    """The levels of one column across tables, in the first table's spelling."""
    name = parts[0].name
    if any(part.type == "vector" for part in parts):
        raise OptionsError(
            "vector_as_category",
            f"Column {quote(name)} holds vectors, which can only be a block of features. If they list "
            'groups, give group.separator as ",".',
        )
    values = _stack([_categories(part) for part in parts])
    if values.dtype == pl.String:
        texts = sorted(text for text in values.unique().to_list() if text is not None)
        distinct = pl.Series(sorted(texts, key=str.casefold), dtype=pl.String)
        places = values.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32)
        codes = (places.fill_null(NO_LEVEL) if places.has_nulls() else places).to_numpy()
    else:
        distinct = values.unique().drop_nulls().sort()
        codes = np.searchsorted(distinct.cast(pl.Float64).to_numpy(), values.cast(pl.Float64).to_numpy())
        codes[codes == len(distinct)] = NO_LEVEL  # null became NaN, which sorts last
    return Levels(name, distinct, codes)


def _categories(column: Column) -> pl.Series:
    if column.type == "number" and column.profile.strays:
        return unify(exact_texts(column.cells))
    return unify(column.values) if column.type == "text" else column.values


def _stack(parts: list[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    dtypes = {part.dtype for part in parts if part.null_count() < len(part)}
    if pl.String not in dtypes:
        dtype = next((dtype for dtype in (pl.Float64, pl.Int64) if dtype in dtypes), pl.Boolean)
        return pl.concat(
            [part.cast(dtype) if part.count() else part.cast(pl.Int8).cast(dtype) for part in parts]
        )
    texts = pl.concat([part.cast(pl.String) for part in parts])
    spellings, _ = tally(texts)
    earlier_first = -pl.int_range(len(spellings), eager=True)
    return translate(texts, spellings, commonest_spellings(spellings, earlier_first))


def exact_texts(cells: pl.Series, missing: str | None = None) -> pl.Series:
    """Cells as text with nothing changed but the spaces around them; null where missing."""
    texts = strip(as_text(cells))
    return texts.set(is_missing(texts, missing).fill_null(False), None)


def exact_ids(cells: pl.Series) -> pl.Series:
    """Ids as integers if that loses nothing in any JSON client, and otherwise as their exact text."""
    texts = strip(as_text(cells.fill_nan(None) if cells.dtype.is_float() else cells))
    texts = texts.set((texts == "").fill_null(False), None)
    # One missing id makes pandas write all the others as 1.0, 2.0 and so on.
    whole = texts.str.strip_suffix(".0") if texts.str.ends_with(".0").all() else texts
    integers = whole.cast(pl.Int64, strict=False)
    is_safe = integers.is_between(-LARGEST_EXACT_INTEGER, LARGEST_EXACT_INTEGER, closed="none").all()
    return integers if is_safe and integers.cast(pl.String).equals(whole) else texts


def unique_ids(column: Column) -> pl.Series:
    """The column as ids. Raises OptionsError if any repeats."""
    ids = exact_ids(column.cells)
    present = ids.drop_nulls()
    if present.n_unique() < len(present):
        repeated = present.filter(present.is_duplicated()).unique(maintain_order=True)
        raise OptionsError(
            "repeated_ids",
            f"id_column {quote(column.name)} repeats {listing(repeated.to_list())}. Ids must be unique. If "
            "the table has one row per annotation, upload it with the options item_column and label_column.",
        )
    return ids

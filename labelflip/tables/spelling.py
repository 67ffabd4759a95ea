"""Which texts mean the same value, and which mean none."""

from collections.abc import Collection

import polars as pl

_BLANKS = " \t\r\n\v\f\u00a0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
MISSING = frozenset(["", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", *_SPREADSHEET_ERRORS])
# Among words, these can be answers in their own right.
MISSING_NUMBER = MISSING | {"none", "nil", "missing", "unknown", ".", "..", "-", "--", "\u2013", "\u2014"}


def strip(texts: pl.Series) -> pl.Series:
    return texts.str.strip_chars(_BLANKS)


def fold(texts: pl.Series) -> pl.Series:
    """One key for all spellings of a value: whatever its case, spacing, Unicode form or trailing `.0`."""
    text = pl.first().str.strip_chars(_BLANKS).str.normalize("NFC").str.to_lowercase()
    key = text.str.replace_all(r"\s+", " ").str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    return texts.to_frame().select(key).to_series()


def is_marker(texts: pl.Series, markers: Collection[str]) -> pl.Series:
    return texts.str.to_lowercase().is_in(list(markers))


def commonest_spellings(spellings: pl.Series, weights: pl.Series) -> pl.Series:
    """For each spelling, the one with the most weight among those of the same value."""
    keys = fold(spellings)
    if keys.n_unique() == len(keys):
        return spellings
    frame = pl.DataFrame({"spelling": spellings, "key": keys, "weight": weights})
    frame = frame.with_columns(pl.col("weight").sum().over("spelling"))
    best = pl.col("spelling").sort_by("weight", "spelling", descending=[True, False]).first()
    return frame.select(best.over("key").alias("")).to_series()


def unify(texts: pl.Series) -> pl.Series:
    """Each text in the commonest spelling of its value."""
    spellings, counts = tally(texts)
    return translate(texts, spellings, commonest_spellings(spellings, counts))


def tally(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The different cells in order of appearance, without null, and how often each occurs."""
    counted = cells.drop_nulls().to_frame("cell").group_by("cell", maintain_order=True).len()
    return counted["cell"].alias(""), counted["len"].alias("")


def translate(cells: pl.Series, distinct: pl.Series, meanings: pl.Series) -> pl.Series:
    """Spread what was worked out once for each different cell over all the cells."""
    if meanings.dtype == cells.dtype and meanings.equals(distinct):
        return cells
    if distinct.is_empty():
        return meanings.extend_constant(None, len(cells))
    return cells.replace_strict(distinct, meanings, default=None, return_dtype=meanings.dtype)

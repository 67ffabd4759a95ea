"""Finds a caller's value among a table's own: 1, "1" and 1.0 are one value, and so are "yes" and "YES"."""

import operator
from collections.abc import Sequence

import numpy as np
import polars as pl

from labelflip.arrays import Bools
from labelflip.errors import OptionsError
from labelflip.options import Cut, Value
from labelflip.tables.inference.numbers import bare_numbers, parse_numbers
from labelflip.tables.inference.spelling import TRUTH, fold, strip, translate, value_keys
from labelflip.tables.table import Column
from labelflip.wording import listing, quote, well_formed


def match_values(values: Sequence[Value], known: pl.Series) -> list[int | None]:
    """The position of each value among the different values `known`, or None if it is not there."""
    texts = _texts(values)
    if known.dtype.is_numeric():
        by_number = {number: position for position, number in enumerate(known.to_list())}
        found = [by_number.get(_number(text)) for text in texts]
    else:
        found = _look_up(fold(texts), fold(known.cast(pl.String)))
    if None in found and len(known) <= 2:
        # A yes-or-no column answers to any way of saying yes or no.
        by_truth = {TRUTH.get(key): position for position, key in enumerate(fold(known.cast(pl.String)))}
        if None not in by_truth and len(by_truth) == len(known):
            return [by_truth.get(TRUTH.get(key)) for key in fold(texts)]
    return found


def numbers_to_cut(column: Column) -> Column:
    """The column's numbers, with any words among them as missing."""
    strays = column.profile.strays
    if column.values.count() and (
        column.type == "date" or not column.values.dtype.is_numeric() or (strays and strays.has_digits)
    ):
        raise OptionsError(
            "not_a_number" if column.type == "number" else "cut_needs_numbers",
            f"A cut needs numbers, but column {quote(column.name)} holds "
            f"{listing([strays.example] if strays else column.profile.info.examples)}. "
            "Correct its cells, or list the values of each side instead.",
        )
    return column.with_profile(strays=None)


def within(numbers: pl.Series, cut: Cut) -> Bools:
    """Which of the numbers the cut takes in."""
    values = numbers.cast(pl.Float64).to_numpy()
    return np.asarray(
        np.all([getattr(operator, name)(values, at) for name, at in cut.limits.items()], axis=0)
    )


def on_side(texts: pl.Series, side: Sequence[Value] | Cut) -> pl.Series:
    """Whether each of these answers is among the values, or within the cut. Under a cut, a word is null."""
    distinct = texts.unique().drop_nulls()
    if isinstance(side, Cut):
        numbers = pl.Series([_number(text) for text in distinct], dtype=pl.Float64)
        return translate(texts, distinct, pl.Series(within(numbers, side)).set(numbers.is_null(), None))
    keys = value_keys(pl.concat([distinct, _texts(side)]))
    return translate(texts, distinct, keys[: len(distinct)].is_in(keys[len(distinct) :].implode()))


def match_labels(labels: Sequence[Value | None], classes: pl.Series) -> list[Value | None]:
    """Each label as the table's own value, or None if it is none of these classes."""
    different = {(type(label), label): label for label in labels if label is not None}
    positions: dict[object, int | None] = dict(
        zip(different, match_values(list(different.values()), classes), strict=True)
    )
    known = classes.to_list()
    return [None if (at := positions.get((type(label), label))) is None else known[at] for label in labels]


def match_ids(ids: Sequence[Value], known: pl.Series) -> list[int | None]:
    """The position of each id in `known`, or None. 7 is "7", but not "007", and case counts."""
    return _look_up(strip(_texts(ids)), known.cast(pl.String))


def require_values(values: Sequence[Value], known: pl.Series, column: str, option: str) -> list[int]:
    """The position of each value in `known`, or an OptionsError that lists the values that do occur."""
    codes = match_values(values, known)
    if absent := [value for value, code in zip(values, codes, strict=True) if code is None]:
        raise OptionsError(
            "unknown_value",
            f"The {option} value {listing(absent)} never occurs in column {quote(column)}. "
            f"Its values are {listing(known.to_list()) or 'all missing'}.",
        )
    return [code for code in codes if code is not None]


def _texts(values: Sequence[Value]) -> pl.Series:
    whole = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return pl.Series([well_formed(str(value)) for value in whole], dtype=pl.String)


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        bare = bare_numbers(pl.Series([text.strip()]))
        number: float | None = parse_numbers(bare, ".").fill_null(parse_numbers(bare, ","))[0]
        return number


def _look_up(keys: pl.Series, known: pl.Series) -> list[int | None]:
    rows = known.is_in(keys.implode()).arg_true()
    positions = dict(zip(known.gather(rows).to_list(), rows.to_list(), strict=True))
    return [positions.get(key) for key in keys.to_list()]

"""Columns that describe no trait of an item: dates, ids and free text."""

import re

import numpy as np
import polars as pl

LARGEST_EXACT_INTEGER = 2**53

_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec|january|february|march|april|june|july|august"
    r"|september|october|november|december)\.?"
)
_DAY = r"(?:0?[1-9]|[12]\d|3[01])(?:st|nd|rd|th|er)?"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]\.?m\.?)?\s*(?:[a-z]{1,4})?\s*(?:[+-]\d\d:?(?:\d\d)?)?"
_LETTER = r"[^\W\d_]"
_GAP = r"[-/.,\s]+"
_DAYS = [
    rf"{_YEAR}{_GAP}(?:{_DAY}|{_MONTH}){_GAP}{_DAY}\.?",  # 2024-01-31
    rf"{_DAY}{_GAP}{_DAY}{_GAP}(?:{_YEAR}|\d\d)",  # 31/01/2024, 1/31/24
    rf"\d\d[-/.]{_DAY}[-/.]{_DAY}",  # 99-01-31
    rf"{_DAY}(?:{_GAP})?(?:de |of )?{_LETTER}{{3,10}}(?:{_GAP})?(?:de )?{_YEAR}",  # 31 janvier 2024
    rf"{_LETTER}{{3,10}}{_GAP}{_DAY}{_GAP}(?:{_TIME}\s+)?{_YEAR}",  # January 31, 2024
    rf"{_DAY}(?:{_GAP})?{_MONTH}(?:(?:{_GAP})?\d\d)?",  # 31-Jan-24, 31 Jan
    rf"{_MONTH}{_GAP}(?:{_YEAR}|\d\d?|{_DAY}(?:{_GAP}\d\d)?)",  # Jan 2024, Jan-24
    rf"{_YEAR}[-/](?:0[1-9]|1[0-2])|{_DAY}[-/]{_YEAR}|{_YEAR}-?w\d\d(?:-?\d)?",  # 2024-01, 01/2024, 2024-W05
    rf"{_YEAR}\s*[年년]\s*\d\d?\s*[月월](?:\s*\d\d?\s*[日일])?",
    rf"{_YEAR}\d{{4}}t\d{{4,6}}z?",  # 20240131T120000Z
]
_DATE = (
    rf"(?i)^(?:(?:{_LETTER}{{2,12}}\.?,?\s+)?(?:{'|'.join(_DAYS)})(?:(?:t|,?\s+(?:at )?){_TIME})?|{_TIME})$"
)
_ID_NAME = (
    r"(?i:(^|[\W_])(id|key|no|nr)\W*$|^id[\W_]|^unnamed|^_*(row.?)?(index|idx)(_level.*)?$)|[a-z]I[dD]$"
)
_DATE_NAME = r"(?i:(^|[\W_])(date|datetime|timestamp|dob)($|[\W_])|_at$)|[a-z](Date|At)$"

_SAMPLE, _LONGEST_DATE = 500, 80
_MANY_TEXTS = 50
_MANY_NAMES, _FEW_ROWS = 500, 5  # A model learns nothing from hundreds of values that have so few rows each.
_DAY_MILLISECONDS = 86_400_000  # pandas writes dates to JSON in milliseconds


def are_dates(texts: pl.Series) -> bool:
    """Whether most of these different texts are dates or times."""
    sample = [" ".join(text.split()) for text in texts.head(_SAMPLE)]
    # Polars would compile the pattern anew for each column, which takes longer than reading a small table.
    return sum(len(text) <= _LONGEST_DATE and bool(re.match(_DATE, text)) for text in sample) * 2 > len(
        sample
    )


def are_numbered_dates(name: str, integers: pl.Series) -> bool:
    """Whether whole numbers are dates: like 20240131, or counted from 1900 or 1970."""
    low, high = _span(integers)
    if 1900_01_01 <= low <= high <= 2100_12_31:
        dates = integers.cast(pl.String).str.to_date("%Y%m%d", strict=False)
        return dates.null_count() == integers.null_count()
    if re.search(_DATE_NAME, name):
        spreadsheet_days, seconds_or_finer = 10_000 <= low <= high <= 60_000, high >= 10**8
        return spreadsheet_days or seconds_or_finer
    return high > 0 and low % _DAY_MILLISECONDS == 0 and (integers % _DAY_MILLISECONDS == 0).all()


def are_free_texts(texts: pl.Series, counts: pl.Series) -> bool:
    """Whether these different texts, which occur this often, are too rare or too long to be categories."""
    rows = int(counts.sum())
    if len(texts) <= _MANY_TEXTS:
        return len(texts) == rows >= 20
    words = texts.head(_SAMPLE).str.count_matches(r"\S+").to_numpy()
    are_names = len(texts) > _MANY_NAMES and np.median(counts.to_numpy()) < _FEW_ROWS
    return len(texts) * 2 > rows or bool(are_names) or bool(words.mean() >= 8)


def are_row_numbers(name: str, integers: pl.Series, distinct: int) -> bool:
    """Whether whole numbers identify rows. An amount can be unique too, but only where chance allows it."""
    rows, is_whole = integers.count(), integers.dtype == pl.Int64
    # A saved index repeats wherever frames were joined.
    if name.startswith("__index_level_") or (
        name in ("unnamed_1", "Unnamed: 0") and is_whole and distinct > 20
    ):
        return True
    if not is_whole or rows < 20 or distinct * 2 <= rows:
        return False
    if re.search(_ID_NAME, name):
        return True
    low, high = _span(integers)
    repeats_by_chance = rows * (rows - 1) / (2 * (high - low + 1))
    too_few_repeats = distinct >= 0.95 * rows and (rows - distinct + 1) * 10 <= repeats_by_chance + 1
    long_and_even = distinct == rows and low >= 10**8 and len(str(low)) == len(str(high))
    return too_few_repeats or long_and_even


def are_digit_codes(texts: pl.Series, rows: int) -> bool:
    """Whether these different texts are ids that would lose digits as numbers: 007, or 20 digits."""
    if not texts.str.contains(r"^[0-9]+$").all():
        return False
    padded = len(texts) == rows and texts.str.contains(r"^0[0-9]").any()
    return padded or (texts.cast(pl.Float64) >= LARGEST_EXACT_INTEGER).any()


def _span(integers: pl.Series) -> tuple[int, int]:
    present = integers.drop_nulls().to_numpy()
    return (int(np.min(present)), int(np.max(present))) if len(present) else (0, 0)

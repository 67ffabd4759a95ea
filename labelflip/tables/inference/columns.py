"""Gives each column its type and its clean values. Text is worked on once for each different cell."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from labelflip.errors import TableError
from labelflip.options import ReadOptions
from labelflip.results import ColumnInfo, ColumnType
from labelflip.tables.inference import recognize
from labelflip.tables.inference.nested import as_text, as_vectors
from labelflip.tables.inference.numbers import (
    FEW_NUMBERS,
    Mark,
    bare_numbers,
    parse_numbers,
    shown_mark,
    two_way_number,
)
from labelflip.tables.inference.spelling import (
    MISSING_NUMBER,
    TRUTH_WORDS,
    commonest_spellings,
    fold,
    is_marker,
    is_missing,
    say_yes_or_no,
    strip,
    tally,
    translate,
)
from labelflip.tables.table import Column, Profile, Strays
from labelflip.wording import quote, shorten

_EXAMPLES = 5
_GLANCE = 100
_RARE = 0.05
_CALENDAR = -3_000_000, 3_000_000  # days from 1970


@dataclass(frozen=True)
class _Texts:
    """A column of text, reduced to its different cells."""

    name: str
    cells: pl.Series
    as_text: pl.Series
    distinct: pl.Series
    counts: pl.Series
    words: pl.Series  # `distinct` stripped; null where missing
    gaps: pl.Series  # whether each would be missing in a column of numbers
    bare: pl.Series | None  # `words` ready to parse, if enough of them could be numbers
    mark: Mark | None

    def spread(self, meanings: pl.Series) -> pl.Series:
        return translate(self.as_text, self.distinct, meanings)


def infer_columns(cells: dict[str, pl.Series], options: ReadOptions, separator: str) -> dict[str, Column]:
    """Each column cleaned and typed. The file's `separator` bears on which decimal mark is customary."""
    columns = {
        name: _read_typed(name, series, options) or _reduce(name, series, options)
        for name, series in cells.items()
    }
    has_commas = any(
        isinstance(each, _Texts) and each.mark == "," and len(each.distinct) > FEW_NUMBERS
        for each in columns.values()
    )

    def read(texts: _Texts) -> Column:
        mark = options.decimal or texts.mark
        column = _read_numbers(texts, mark or ".") or _read_words(texts)
        if mark is None and column.type == "number":
            _check_point_is_customary(texts, separator, has_commas)
        return column

    return {name: read(each) if isinstance(each, _Texts) else each for name, each in columns.items()}


def _read_typed(name: str, cells: pl.Series, options: ReadOptions) -> Column | None:
    """Columns that need no cleaning: the file gave them a type, or they hold plain numbers."""
    dtype = cells.dtype
    if dtype == pl.Boolean:
        return _column(name, "boolean", cells, cells)
    if dtype.is_temporal():
        if (
            dtype in (pl.Date, pl.Datetime)
            and not cells.cast(pl.Date).to_physical().is_between(*_CALENDAR).all()
        ):
            raise TableError(
                "impossible_date",
                f"Column {quote(name)} holds a date beyond the year 9999. Correct or remove it.",
            )
        return _column(name, "date", cells, as_text(cells))
    if (vectors := as_vectors(cells)) is not None:
        return _column(name, "vector", cells, vectors)
    is_plain = options.missing is None and (dtype != pl.String or options.decimal != ",")
    numbers = _plain_numbers(cells) if is_plain else None
    return None if numbers is None else _number_column(name, cells, numbers)


def _plain_numbers(cells: pl.Series) -> pl.Series | None:
    """The cells as floats, if all are numbers that need no cleaning and can be read in only one way."""
    is_text, glance = cells.dtype == pl.String, cells.head(_GLANCE)
    if not is_text and not cells.dtype.is_numeric():
        return None
    if is_text and (
        glance.cast(pl.Float64, strict=False).count() < glance.count()
        or glance.str.contains(r"^0[0-9]").any()
    ):
        return None
    numbers = cells.cast(pl.Float64, strict=False)
    array = numbers.to_numpy()
    largest = np.fmax.reduce(np.abs(array), initial=0)
    if numbers.null_count() > cells.null_count() or largest >= recognize.LARGEST_EXACT_INTEGER:
        return None
    # Only a point that cannot be a thousands separator settles it here.
    shows_point = r"\.(?:[0-9]{1,2}|[0-9]{4,})$|^-?0\."
    if is_text and cells.str.contains(".", literal=True).any() and not glance.str.contains(shows_point).any():
        return None
    return numbers.fill_nan(None) if np.count_nonzero(np.isnan(array)) > numbers.null_count() else numbers


def _reduce(name: str, cells: pl.Series, options: ReadOptions) -> _Texts:
    text = as_text(cells)
    distinct, counts = tally(text)
    words = strip(distinct)
    missing = is_missing(words, options.missing)
    gaps = is_marker(words, MISSING_NUMBER) if options.missing is None else missing
    words = words.set(missing, None)
    could_be_number = words.str.contains(r"^(?:[A-Z]{1,2}\p{Sc})?\P{L}*\d") & (words.str.len_bytes() < 400)
    bare, mark = None, None
    if could_be_number.any() and not (is_marker(words, TRUTH_WORDS).any() and say_yes_or_no(fold(words))):
        bare = bare_numbers(words.set(~could_be_number.fill_null(False), None))
        mark = shown_mark(bare) if cells.dtype == pl.String else None
    return _Texts(name, cells, text, distinct, counts, words, gaps, bare, mark)


def _check_point_is_customary(texts: _Texts, separator: str, has_commas: bool) -> None:
    """With nothing else to go by, the point is the decimal mark; but not where commas often are."""
    example = None if texts.bare is None else two_way_number(texts.bare)
    if example is not None and (separator == ";" or has_commas or ("," in example and separator != ",")):
        raise TableError(
            "ambiguous_number",
            f"In column {quote(texts.name)}, {quote(example)} could have a decimal mark or a thousands "
            'separator, and the column does not show which. Give the upload option decimal, as "." or ",".',
        )


def _read_numbers(texts: _Texts, mark: Mark) -> Column | None:
    if texts.bare is None:
        return None
    numbers = parse_numbers(texts.bare, mark if texts.cells.dtype == pl.String else ".")
    numbers = numbers.set(texts.gaps, None)
    is_number = numbers.is_not_null()
    is_stray = ~is_number & ~texts.gaps
    if not is_number.any():
        return None
    if recognize.are_digit_codes(texts.words.filter(is_number), int(texts.counts.filter(is_number).sum())):
        return _read_words(texts, as_codes=True)
    if not is_stray.any():
        return _number_column(texts.name, texts.cells, texts.spread(numbers))
    number_rows, stray_rows = (int(texts.counts.filter(mask).sum()) for mask in (is_number, is_stray))
    many = numbers.drop_nulls().n_unique() > FEW_NUMBERS
    if number_rows <= stray_rows and not (many and is_number.sum() > is_stray.sum()):
        return None
    with_digits = is_stray & texts.words.str.contains(r"\d")
    position = int((with_digits if with_digits.any() else is_stray).arg_true()[0])
    strays = Strays(
        rows=stray_rows,
        example=shorten(texts.words[position]),
        index=(texts.as_text == texts.distinct[position]).arg_true()[0],
        has_digits=with_digits.any(),
    )
    # Among a few numbers, as in 0, 1, 2 and 3+, the others are categories too, unless they are rare words.
    rare_words = not strays.has_digits and stray_rows <= _RARE * number_rows
    if many or rare_words or texts.cells.dtype.is_numeric():
        return _number_column(texts.name, texts.cells, texts.spread(numbers), strays)
    return _read_words(texts, strays=strays)


def _read_words(texts: _Texts, *, as_codes: bool = False, strays: Strays | None = None) -> Column:
    words = texts.words
    present = words.drop_nulls()
    rows = int(texts.counts.filter(words.is_not_null()).sum())
    kind: ColumnType = "category"
    if rows and is_marker(present.head(_GLANCE), ["true", "false"]).all() and len(present) < _GLANCE:
        kind, words = "boolean", words.str.to_lowercase() == "true"
    elif recognize.are_dates(present):
        kind = "date"
    elif recognize.are_free_texts(present, texts.counts.filter(words.is_not_null())) or (
        as_codes and len(present) == rows
    ):
        kind = "text"
    else:
        words = commonest_spellings(words, texts.counts)
    return _column(texts.name, kind, texts.cells, texts.spread(words), strays)


def _number_column(name: str, cells: pl.Series, numbers: pl.Series, strays: Strays | None = None) -> Column:
    array = numbers.drop_nulls().to_numpy()
    if np.all((np.floor(array) == array) & (np.abs(array) < recognize.LARGEST_EXACT_INTEGER)):
        numbers = numbers.cast(pl.Int64)
        if recognize.are_numbered_dates(name, numbers):
            return _column(name, "date", cells, numbers)
    return _column(name, "number", cells, numbers, strays)


def _column(
    name: str, kind: ColumnType, cells: pl.Series, values: pl.Series, strays: Strays | None = None
) -> Column:
    present = values.drop_nulls()
    if kind == "vector":
        distinct = present.hash().n_unique()
        examples = as_text(present.head(1)).to_list()
    else:
        different = present.unique(maintain_order=True)
        distinct, examples = len(different), different.head(_EXAMPLES).to_list()
    info = ColumnInfo(
        name=name,
        type=kind,
        missing=values.null_count(),
        distinct=distinct,
        examples=[shorten(example) if isinstance(example, str) else example for example in examples],
    )
    counts_rows = recognize.are_row_numbers(name, values, distinct)
    profile = Profile(info=info, strays=strays, describes="row" if counts_rows else "item")
    return Column(profile, cells.clone, values.alias(""))

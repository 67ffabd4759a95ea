"""Numbers as people write them: with either decimal mark, thousands separators, signs and units."""

from typing import Literal

import polars as pl

Mark = Literal[".", ","]

# A column with no more different numbers than this may as well be categories.
FEW_NUMBERS = 12

_SYMBOL = r"(?:[A-Z]{0,2}\p{Sc}|%)"
_WORD_UNIT = r"\s\p{L}{1,10}$"
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def _pattern(mark: Mark) -> str:
    point, comma = (r"\.", ",") if mark == "." else (",", r"\.")
    # Groups of two are the Indian way, as in 12,34,567.
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?:[{comma} ][0-9]{{3}})+|[1-9][0-9]?(?:{comma}[0-9]{{2}})+{comma}[0-9]{{3}}"
    )
    return rf"^[+-]?(?:(?:[0-9]+|{grouped})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?$"


def bare_numbers(texts: pl.Series) -> pl.Series:
    """Different texts without their unit, and with the sign in front. Null where the unit is unusual."""
    text = pl.first().str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-").str.strip_prefix("'")
    text = text.str.replace(r"^\((.*)\)$", "-${1}").str.replace(r"^([^-]*[0-9])-$", "-${1}")
    # "36 months" and "60 months" are better left as the two categories that they are.
    unit = rf"\s*{_SYMBOL}\s*" + (f"|{_WORD_UNIT}" if len(texts) > FEW_NUMBERS else "")
    parts = texts.to_frame().select(
        number=text.str.replace(unit, "").str.replace_all("['\u2019]", " "),
        unit=pl.when(text.str.contains("[0-9]")).then(text.str.extract(unit, 0).str.strip_chars()),
    )
    if parts["unit"].null_count() == len(parts):
        return parts["number"]
    usual = parts["unit"].drop_nulls().mode().sort()[0]
    # Beside $5, a plain 7 is dollars; but beside 5%, a plain 0.07 may be either 7% or 0.07%.
    if usual[-1].isalpha() or usual == "%":
        if parts["unit"].null_count() * 2 > len(parts):
            usual = None
        fits = pl.col("unit").eq_missing(pl.lit(usual, pl.String)) | (pl.col("number") == "0")
    else:
        fits = pl.col("unit").fill_null(usual) == usual
    return parts.select(pl.when(fits).then("number")).to_series()


def shown_mark(bare: pl.Series) -> Mark | None:
    """The decimal mark, if these numbers show it."""
    point, comma = (bare.str.contains(_pattern(mark)) for mark in (".", ","))
    only_point, only_comma = (point & ~comma).sum(), (comma & ~point).sum()
    if only_point or only_comma:
        return "." if only_point >= only_comma else ","
    # Whoever writes 745 with no decimals would not write 1.230 with a trailing zero, unless it is 1230.
    ending_in_zero = bare.filter(bare.str.contains(_EITHER_WAY) & bare.str.ends_with("0"))
    if len(ending_in_zero) and bare.str.contains(r"^[+-]?[0-9]{3}$").any():
        return "," if "." in ending_in_zero[0] else "."
    return None


def two_way_number(bare: pl.Series) -> str | None:
    """A number such as 1.234, whose value depends on the decimal mark."""
    found = bare.filter(bare.str.contains(_EITHER_WAY))
    return found[0] if len(found) else None


def parse_numbers(bare: pl.Series, mark: Mark) -> pl.Series:
    """Floats; null for whatever is not a finite number."""
    text = pl.first()
    digits = text.str.replace_all("[, ]" if mark == "." else "[. ]", "").str.replace(",", ".", literal=True)
    number = digits.cast(pl.Float64, strict=False)
    readable = text.str.contains(_pattern(mark)) & number.is_finite()
    return bare.to_frame().select(pl.when(readable).then(number).alias("")).to_series()

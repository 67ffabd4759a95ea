"""Which texts mean the same value, and which mean none."""

from collections.abc import Collection

import polars as pl

from labelflip.wording import BLANKS

_SPREADSHEET_ERRORS = ["#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
MISSING = frozenset(["", "?", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", *_SPREADSHEET_ERRORS])
# Among words, these can be answers in their own right.
MISSING_NUMBER = MISSING | {"none", "nil", "missing", "unknown", ".", "..", "-", "--", "\u2013", "\u2014"}
TRUTH = dict.fromkeys(["true", "yes", "y", "1"], True) | dict.fromkeys(["false", "no", "n", "0"], False)
_MOST_SPELLINGS = 100
TRUTH_WORDS = [key for key in TRUTH if key.isalpha()]
# Among such codes, NA is one too, as for Native American or North America. Beside these pairs, it is not.
_CODE, _PAIRS = "^([A-Z]{1,2}|EMEA|APAC|LATAM)$", [{"M", "F"}, {"M", "W"}, {"Y", "N"}, {"T", "F"}]


def strip(texts: pl.Series) -> pl.Series:
    """The texts without the invisible characters around them."""
    return texts.str.strip_chars(BLANKS)


def fold(texts: pl.Series) -> pl.Series:
    """One key for all spellings of a value: in any case, spacing, Unicode form, quotes or ending."""
    key = (
        pl.first()
        .str.strip_chars(BLANKS)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_many(["\u2018", "\u2019", "\u201c", "\u201d"], ["'", "'", '"', '"'])
        .str.replace_all(r"\s+", " ")
        .str.replace(r"^(-?[0-9]+)\.0+$|([a-z])\.$", "${1}${2}")  # 1.0 is 1, and "yes." is "yes"
    )
    return texts.to_frame().select(key).to_series()


def value_keys(texts: pl.Series) -> pl.Series:
    """`fold` for all of a column's different texts. If they say yes or no, 1, True and yes are one."""
    keys = fold(texts)
    return (
        keys.replace({key: str(truth).lower() for key, truth in TRUTH.items()})
        if say_yes_or_no(keys)
        else keys
    )


def say_yes_or_no(keys: pl.Series) -> bool:
    """Whether these folded texts all do, but for a word or two such as "unknown"."""
    if len(keys) > _MOST_SPELLINGS:
        return False
    others = (different := set(keys.to_list()) - {None}) - TRUTH.keys()
    return others < different and len(others) <= 2 and not any(map(str.isdigit, "".join(others)))


def keys_of(cells: pl.Series) -> pl.Series:
    """A number for each cell, the same for all spellings of a value. It is above 0, or null."""
    distinct = cells.unique().drop_nulls()
    return translate(cells, distinct, value_keys(distinct).rank("dense").cast(pl.Int32))


def voters_of(names: pl.Series) -> pl.Series:
    """The same for annotators. A vote by nobody in particular is a voter of its own."""
    return keys_of(names).fill_null(-pl.int_range(len(names), dtype=pl.Int32, eager=True))


def is_marker(texts: pl.Series, markers: Collection[str]) -> pl.Series:
    """Which texts are among these lower-case markers, in any case."""
    return texts.str.to_lowercase().is_in(list(markers))


def is_missing(words: pl.Series, option: str | None) -> pl.Series:
    """Which stripped texts stand for no value, given the upload option `missing`."""
    if option is not None:
        markers = fold(pl.Series(["", *option.split(",")]))
        return fold(words).is_in(markers.implode())
    missing = is_marker(words, MISSING)
    if not (words == "NA").any():
        return missing
    others = words.filter(~missing).unique()
    are_codes = 2 * others.str.contains(_CODE).sum() > len(others) and not any(
        pair <= set(others) for pair in _PAIRS
    )
    return missing & (words != "NA") if are_codes else missing


def commonest_spellings(spellings: pl.Series, weights: pl.Series) -> pl.Series:
    """For each spelling, the one with the most weight among those of the same value."""
    keys = value_keys(spellings)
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

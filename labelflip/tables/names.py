"""Column names, and how names and cells are quoted in messages."""

import difflib
import json
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice

from labelflip.errors import OptionsError, TableError

_LONGEST_QUOTE = 60
_LONGEST_LIST = 12


def shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


def quote(value: object) -> str:
    """A value as a request would spell it."""
    value = shorten(value) if isinstance(value, str) else value
    return well_formed(json.dumps(value, ensure_ascii=False, default=str))


def well_formed(text: str) -> str:
    """JSON can hold half of an emoji's surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def listing(values: Collection[object]) -> str:
    shown = ", ".join(quote(value) for value in islice(values, _LONGEST_LIST))
    more = len(values) - _LONGEST_LIST
    return f"{shown} and {more:,} more" if more > 0 else shown


def tidy(name: str) -> str:
    return " ".join(
        unicodedata.normalize("NFC", well_formed(name)).replace("\ufeff", "").replace("\0", "").split()
    )


def column_names(headings: Iterable[str | None]) -> list[str]:
    """A usable name for each heading. Repeats are refused, since an option could mean either column."""
    names = [tidy(heading or "") or f"unnamed_{position}" for position, heading in enumerate(headings, 1)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise TableError(
            "repeated_columns",
            f"More than one column is named {listing(repeated)}. Give each column its own name or, "
            "if that row is not the header, give the upload option header_row.",
        )
    return names


def find_name(name: str, names: Collection[str], where: str = "The table") -> str:
    if name in names:
        return name
    if tidy(name) in names:
        return tidy(name)
    by_folded = {shorten(known).casefold(): known for known in names}
    near = [by_folded[match] for match in difflib.get_close_matches(shorten(name).casefold(), by_folded)]
    hint = f"Did you mean {' or '.join(map(quote, near))}?" if near else f"It has {listing(names)}."
    raise OptionsError("unknown_column", f"{where} has no column {quote(name)}. {hint}")

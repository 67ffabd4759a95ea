"""Users' names and cells, and figures, made fit to stand in a message."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection
from itertools import islice

# Spaces, and the other characters that nobody sees around a name or a cell.
BLANKS = "\0 \t\r\n\v\f\u00a0\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"
_LONGEST_QUOTE = 60
_LONGEST_LIST = 12
# Control characters, line breaks, marks that reorder the text after them, and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def shorten(text: str) -> str:
    """The text, cut to a length that suits a message."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


def quote(value: object) -> str:
    """A value as a request would spell it."""
    value = shorten(value) if isinstance(value, str) else value
    return well_formed(json.dumps(value, ensure_ascii=False, default=str))


def well_formed(text: str) -> str:
    """JSON can hold half of an emoji's surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def listing(values: Collection[object], spell: Callable[[object], str] = quote) -> str:
    """The first few values, quoted unless `spell` says otherwise, and how many more there are."""
    more = len(values) - _LONGEST_LIST
    return ", ".join(map(spell, islice(values, _LONGEST_LIST))) + f" and {more:,} more" * (more > 0)


def points(difference: float | None, *, signed: bool = True) -> str:
    """A difference between shares, in percentage points. A small one has a digit more."""
    if difference is None:
        return "undefined"
    size = f"{abs(100 * difference):.{2 if abs(difference) < 0.02 else 1}f}"
    if float(size) == 0:
        return "0"
    return "\N{MINUS SIGN}" + size if difference < 0 else "+" * signed + size


def tidy(name: str) -> str:
    """A column's name with single spaces, nothing invisible around it, and accents in one form."""
    return " ".join(unicodedata.normalize("NFC", well_formed(name)).replace("\0", "").strip(BLANKS).split())


def visible(text: str) -> str:
    """The text with each character that could act on a terminal, or disguise its neighbours, spelled out."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def json_text(value: object) -> str:
    """A cell that holds a list or an object, as JSON."""
    return json.dumps(
        value,
        ensure_ascii=False,
        default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item),
    )

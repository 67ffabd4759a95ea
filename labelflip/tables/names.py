"""Column names: made from headings, and found again from a caller's spelling."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterable

from labelflip.errors import OptionsError, TableError
from labelflip.wording import listing, quote, shorten, tidy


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
    """The one of `names` that a caller means, or an OptionsError that offers the near matches."""
    if name in names:
        return name
    if tidy(name) in names:
        return tidy(name)
    by_folded = {shorten(known).casefold(): known for known in names}
    near = [by_folded[match] for match in difflib.get_close_matches(shorten(name).casefold(), by_folded)]
    hint = f"Did you mean {' or '.join(map(quote, near))}?" if near else f"It has {listing(names)}."
    raise OptionsError("unknown_column", f"{where} has no column {quote(name)}. {hint}")

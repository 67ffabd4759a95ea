"""Column names: made from headings, and found again from a caller's spelling."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import count

from labelflip.errors import OptionsError
from labelflip.wording import listing, quote, shorten, tidy


def column_names(headings: Iterable[str | None]) -> list[str]:
    """A name of its own for each heading. The second `age` is `age (2)`."""
    given = [tidy(heading or "") or f"unnamed_{position}" for position, heading in enumerate(headings, 1)]
    taken, names = set(given), dict[str, None]()
    numbers = defaultdict[str, Iterator[int]](lambda: count(2))
    for name in given:
        copies = (f"{name} ({number})" for number in numbers[name])
        names[next(copy for copy in copies if copy not in taken) if name in names else name] = None
    return list(names)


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

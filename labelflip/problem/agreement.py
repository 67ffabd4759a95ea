"""Whether separate validation and test tables use the training table's words."""

from collections.abc import Iterator

import numpy as np

from labelflip.errors import OptionsError
from labelflip.problem.stack import Stack, describe
from labelflip.results import Notice
from labelflip.tables.levels import NO_LEVEL, levels_of
from labelflip.tables.table import Column
from labelflip.wording import listing, quote

_FEW_ROWS = 10
_RARE_SHARE = 0.1


def check_agreement(stack: Stack, columns: list[list[Column]]) -> list[Notice]:
    """Refuses labels or groups in other words, which would quietly count as unfavourable or protected.

    Each of the `columns` has a part for each table.
    """
    return [notice for parts in columns if len(parts) > 1 for notice in _compare(stack, parts)]


def _compare(stack: Stack, parts: list[Column]) -> Iterator[Notice]:
    levels, name = levels_of(parts), parts[0].name
    ends = np.cumsum([len(part.values) for part in parts])
    training, *others = (codes[codes != NO_LEVEL] for codes in np.split(levels.codes, ends[:-1]))
    known = np.unique(training)
    for role, codes in zip(list(stack.tables)[1:], others, strict=True):
        held = np.unique(codes)
        unseen = np.setdiff1d(held, known)
        if not len(unseen) or not len(known):
            continue
        found = (
            f"{describe(role)} has {listing(levels.decode(unseen).to_list())} in column {quote(name)}, "
            f"where the training table has only {listing(levels.decode(known).to_list())}."
        )
        # A new value may be a rare one. A common one, or several and none in common, are another vocabulary.
        is_common = np.isin(codes, unseen).sum() >= max(_FEW_ROWS, _RARE_SHARE * len(codes))
        if is_common or len(unseen) == len(held) > 1:
            raise OptionsError("column_values_differ", f"{found} Write the values alike in both tables.")
        yield Notice(code="unseen_values", message=f"{found} Each counts as a value of its own.")

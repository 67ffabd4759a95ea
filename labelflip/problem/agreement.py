"""Whether separate validation and test tables are written like the training table, and hold other rows."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.errors import OptionsError
from labelflip.problem import CategoryFeature, Feature, Role
from labelflip.problem.stack import Stack, describe
from labelflip.results import Notice
from labelflip.tables.levels import NO_LEVEL, exact_ids, levels_of
from labelflip.tables.table import Column
from labelflip.wording import listing, quote

_FEW_ROWS = 10
_RARE_SHARE = 0.1
# Each of these is beyond what another sample of people shows, besides its noise.
_OTHER_PLACE, _OTHER_SPREAD, _MORE_BLANKS, _REUSED = 0.42, 2.0, 0.3, 0.1
_ALIKE = "Write the values alike in both tables"
_REMEDY = (
    f"{_ALIKE}, or list the column in exclude. If the rows really differ so, join the tables under a split "
    "column."
)


def check_agreement(stack: Stack, columns: list[list[Column]]) -> list[Notice]:
    """Refuses labels or groups in other words, which would quietly count as unfavourable or protected.

    Each of the `columns` has a part for each table.
    """
    notices = []
    for parts in columns if len(stack.tables) > 1 else []:
        levels = levels_of(parts)
        training, *others = np.split(levels.codes, np.cumsum([len(part.values) for part in parts])[:-1])
        for role, codes in zip(list(stack.tables)[1:], others, strict=True):
            own = (each[each != NO_LEVEL] for each in (training, codes))
            found, is_plain = _new_values(levels.name, levels.values.to_list(), role, *own)
            if is_plain:
                raise OptionsError("column_values_differ", f"{found} {_ALIKE}.")
            if found:
                notices.append(
                    Notice(code="unseen_values", message=f"{found} Each counts as a value of its own.")
                )
    return notices


def mismatches(feature: Feature, role: Ints) -> Iterator[Notice]:
    """Where another table plainly has this feature in other words or units, or not at all."""
    for other in np.unique(role[role != Role.TRAIN]).tolist():
        is_ours, is_theirs, where = role == Role.TRAIN, role == other, describe(Role(other))
        if isinstance(feature, CategoryFeature):
            is_blank: Bools = np.array([level is None for level in feature.levels])[feature.codes]
            codes = (feature.codes[rows & ~is_blank] for rows in (is_ours, is_theirs))
            found, is_plain = _new_values(feature.name, feature.levels, Role(other), *codes)
        else:
            numbers = feature.values if feature.values.ndim == 1 else np.linalg.norm(feature.values, axis=1)
            is_blank = np.isnan(numbers)
            ours, theirs = (np.sort(numbers[rows & ~is_blank]) for rows in (is_ours, is_theirs))
            found, is_plain = _other_scale(feature.name, where, ours, theirs)
        more_blanks = is_blank[is_theirs].mean() - is_blank[is_ours].mean()
        if more_blanks > _MORE_BLANKS + _noise(int(is_theirs.sum())):
            found, is_plain = f"{where} leaves column {quote(feature.name)} blank far more often.", True
        if is_plain:
            yield Notice(code="column_values_differ", message=f"{found} {_REMEDY}")


def _new_values(name: str, values: list[Any], role: Role, training: Ints, codes: Ints) -> tuple[str, bool]:
    """A sentence on any values that training lacks, and whether they are plainly another vocabulary."""
    counts, held = np.bincount(training, minlength=len(values)), np.unique(codes)
    known, unseen = (
        [values[code] for code in each] for each in (np.flatnonzero(counts), held[counts[held] == 0])
    )
    if not unseen or not known:
        return "", False
    # New rows bring new values about as often as the training rows have one that occurs only once.
    is_common = np.sum(counts[codes] == 0) >= max(
        _FEW_ROWS, (_RARE_SHARE + 2 * np.mean(counts[training] == 1)) * len(codes)
    )
    replaced = {_letters(values[code]) for code in np.setdiff1d(np.flatnonzero(counts >= _FEW_ROWS), held)}
    is_respelt = not replaced.isdisjoint(map(_letters, unseen))
    is_foreign = len(unseen) == len(held) > 1 and counts[counts > 0].min() > 1
    found = f"{describe(role)} has {listing(unseen)} in column {quote(name)}, "
    found += f"where the training table has only {listing(known)}."
    return found, bool(is_common or is_respelt or is_foreign)


def _letters(value: object) -> object:
    return re.sub(r"(?<=[^\W\d])[\W_]+(?=[^\W\d])", "", value.casefold()) if isinstance(value, str) else value


def _noise(rows: int) -> float:
    """How far a share of this many rows can be off by chance."""
    return 2 / math.sqrt(max(rows, 1))


def _other_scale(name: str, where: str, ours: Floats, theirs: Floats) -> tuple[str, bool]:
    """Of two sorted sets of numbers: a sentence, and whether they plainly differ in place or spread."""
    if min(len(ours), len(theirs)) < _FEW_ROWS:
        return "", False
    (low, high), (their_low, their_high) = (np.quantile(each, [0.1, 0.9]) for each in (ours, theirs))
    narrow, wide = sorted([high - low, their_high - their_low])
    has_many = len(np.unique(ours)) > _FEW_ROWS and narrow > 0
    is_stretched = has_many and wide > (_OTHER_SPREAD + 10 * _noise(min(len(ours), len(theirs)))) * narrow
    is_frozen = theirs[0] == theirs[-1] and np.mean(ours != theirs[0]) * len(theirs) > 2 * _FEW_ROWS
    # A column that is mostly 0 shows its unit only in the rest.
    is_moved = _are_apart(ours, theirs) or _are_apart(ours[ours != 0], theirs[theirs != 0])
    found = (
        f"{where} has numbers from {theirs[0]:.3g} to {theirs[-1]:.3g}, {theirs.mean():.3g} on average, in "
        f"column {quote(name)}. The training table's are from {ours[0]:.3g} to {ours[-1]:.3g}, and average "
        f"{ours.mean():.3g}."
    )
    return found, bool(is_stretched or is_frozen or is_moved)


def _are_apart(ours: Floats, theirs: Floats) -> bool:
    """By Kolmogorov and Smirnov's distance: the most that their shares below any one number differ."""
    if not (fewest := min(len(ours), len(theirs))):
        return False
    below = [each.searchsorted(np.append(ours, theirs), "right") / len(each) for each in (ours, theirs)]
    return bool(abs(below[0] - below[1]).max() > _OTHER_PLACE + _noise(fewest) / 1.5)


def reused_rows(
    stack: Stack, features: list[Feature], favorable: Bools, role: Ints, id_column: str | None
) -> Iterator[Notice]:
    """Whether the test table repeats training rows, which would pass for unseen ones."""
    if (test := stack.tables.get(Role.TEST)) is None:
        return
    name = id_column and stack.main.column(id_column).name
    if name in test.by_name:
        ours, theirs = (
            exact_ids(each.column(name).cells).drop_nulls().cast(pl.String) for each in (stack.main, test)
        )
        if shared := theirs.filter(theirs.is_in(ours.implode())).to_list():
            yield Notice(
                code="test_rows_in_training",
                message=f"The test table shares the ids {listing(shared)} with the training table. Take "
                f"those rows out of one or, if they are other rows, take column {quote(name)} out of the "
                "test table.",
            )
            return
    columns = [
        f.codes if isinstance(f, CategoryFeature) else f.values.reshape(len(role), -1)[:, 0] for f in features
    ]
    keys = pl.DataFrame([favorable, *columns]).hash_rows()
    ours, theirs = (keys.filter(role == each) for each in (Role.TRAIN, Role.TEST))
    # In a table of a few categories, new rows equal training rows as often as those equal each other.
    by_chance, found = (
        each.to_numpy().mean() for each in (ours.is_duplicated(), theirs.is_in(ours.implode()))
    )
    if ours.sort().equals(theirs.sort()) or found - by_chance > _REUSED + _noise(len(theirs)) / 2:
        yield Notice(
            code="test_rows_in_training",
            message=f"{found:.0%} of the test table's rows are in the training table too, so they cannot "
            "show what holds on unseen rows. Test on other rows, or leave the test table out.",
        )
    elif keys.filter(role == Role.VALIDATION).sort().equals(theirs.sort()):
        yield Notice(
            code="test_rows_in_training",
            message="The test table is the validation table, whose rows choose the flips, so it cannot show "
            "what holds on unseen rows. Test on other rows, or leave the test table out.",
        )

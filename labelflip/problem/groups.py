"""Puts each row in its group, and refuses groups that cannot be compared."""

import operator
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints
from labelflip.errors import LimitError, OptionsError
from labelflip.fairness.cells import MIN_GROUP_ROWS, NO_GROUP, PRIVILEGED, PROTECTED, cell_of, sum_by_cell
from labelflip.fairness.metrics import RATES
from labelflip.options import Cut, Group, Limits, Metric, ProblemOptions, Value
from labelflip.problem.stack import Stack, stray_notices
from labelflip.results import GroupSummary
from labelflip.tables.inference.numbers import FEW_NUMBERS
from labelflip.tables.levels import NO_LEVEL, Levels, levels_of
from labelflip.tables.matching import require_values
from labelflip.tables.table import Column
from labelflip.wording import listing, quote

_MOST_LISTED_VALUES = 1_000


@dataclass(frozen=True)
class Groups:
    codes: Ints
    summaries: dict[str, GroupSummary]
    values: pl.Series  # each row's own value; for crossed columns, its group's name


def assign_groups(stack: Stack, rows: Ints, options: ProblemOptions, limits: Limits) -> Groups:
    """The group of each of these rows: one of two sides, or one for each combination of values."""
    group = options.group
    if group.privileged is not None:
        return _two_sides(stack, rows, group, group.privileged)
    categorical = {stack.main.column(name).name for name in options.categorical}
    names = dict.fromkeys(stack.main.column(name).name for name in group.names)
    columns = [levels_of(stack.parts(name)).take(rows) for name in names]
    for levels in columns:
        column = stack.main.column(levels.name)
        if column.type == "number" and len(levels.values) > FEW_NUMBERS and levels.name not in categorical:
            raise OptionsError(
                "group_needs_cut",
                f"Column {quote(levels.name)} holds {len(levels.values):,} different numbers, too many to be "
                f'a group each. Give a cut, as in {{"column": {quote(levels.name)}, "privileged": '
                f'{{"gt": {column.values.quantile(0.5):g}}}}}. '
                "If they are codes, list the column in categorical.",
            )
    return _many_groups(columns, limits)


def _two_sides(stack: Stack, rows: Ints, group: Group, privileged_side: list[Value] | Cut) -> Groups:
    name = group.names[0]
    if isinstance(privileged_side, Cut) or isinstance(group.protected, Cut):
        levels = levels_of(_parts_to_cut(stack, name)).take(rows)
    else:
        levels = levels_of(stack.parts(name)).take(rows)
    privileged = _on_side(levels, privileged_side, "privileged")
    protected = ~privileged if group.protected is None else _on_side(levels, group.protected, "protected")
    if both := levels.values.filter(privileged & protected).to_list():
        raise OptionsError(
            "overlapping_groups",
            f"privileged and protected both include {listing(both)}. Put each value on one side only.",
        )
    side_of_level = np.select([privileged, protected], [PRIVILEGED, PROTECTED], NO_GROUP)
    codes = np.append(side_of_level, NO_GROUP)[levels.codes]
    summaries = {}
    for code, side, members in ((PRIVILEGED, "privileged", privileged), (PROTECTED, "protected", protected)):
        if not members.any():
            known = levels.values.to_list()
            held = f"run from {known[0]} to {known[-1]}" if levels.values.dtype.is_numeric() and known else ""
            raise OptionsError(
                "empty_group",
                f"The {side} group has no rows. The values of column {quote(name)} "
                f"{held or 'are ' + (listing(known) or 'all missing')}; choose some of them for each side.",
            )
        values = levels.values.filter(members).head(_MOST_LISTED_VALUES).to_list()
        summaries[side] = GroupSummary(values=values, rows=int(np.count_nonzero(codes == code)))
    return Groups(codes, summaries, levels.decode(levels.codes))


def _parts_to_cut(stack: Stack, name: str) -> list[Column]:
    """The column's numbers, with any words among them as missing."""
    column = stack.main.column(name)
    if column.type != "number":
        examples = [column.profile.strays.example] if column.profile.strays else column.profile.info.examples
        raise OptionsError(
            "cut_needs_numbers",
            f"A cut needs numbers, but column {quote(name)} holds {listing(examples)}. "
            "List the values of each side instead.",
        )
    parts = stack.parts_of_one_type(name)
    stray_notices(parts)
    return [part.with_profile(strays=None) for part in parts]


def _on_side(levels: Levels, side: list[Value] | Cut, option: str) -> Bools:
    if isinstance(side, Cut):
        ((comparison, limit),) = side.model_dump(exclude_none=True).items()
        members: Bools = getattr(operator, comparison)(levels.values.to_numpy(), limit)
        return members
    return np.isin(np.arange(len(levels.values)), require_values(side, levels.values, levels.name, option))


def _many_groups(columns: list[Levels], limits: Limits) -> Groups:
    complete = np.logical_and.reduce([levels.codes != NO_LEVEL for levels in columns])
    combined = np.zeros(np.count_nonzero(complete), dtype=np.int64)
    for levels in columns:
        # Renumbering after each column keeps the combined code small.
        combined = combined * len(levels.values) + levels.codes[complete]
        _, first, combined, counts = np.unique(
            combined, return_index=True, return_inverse=True, return_counts=True
        )
        if len(counts) > limits.max_groups:
            raise LimitError(
                "max_groups",
                f"The values of {listing([levels.name for levels in columns])} make more than "
                f"{limits.max_groups} groups. Compare two sides by giving privileged, use fewer values, "
                "or raise the limit max_groups.",
            )
    codes = np.full(len(complete), NO_GROUP)
    codes[complete] = combined
    examples = np.flatnonzero(complete)[first]
    members = list(zip(*(levels.decode(levels.codes[examples]).to_list() for levels in columns), strict=True))
    names = [" & ".join(map(_text, values)) for values in members]
    if len(set(names)) < len(names):
        names = [" & ".join('"' + _text(value).replace('"', '""') + '"' for value in row) for row in members]
    summaries = {
        name: GroupSummary(values=list(values), rows=count)
        for name, values, count in zip(names, members, counts.tolist(), strict=True)
    }
    own = columns[0] if len(columns) == 1 else Levels("", pl.Series(names, dtype=pl.String), codes)
    return Groups(codes, summaries, own.decode(own.codes))


def _text(value: Value) -> str:
    return value if isinstance(value, str) else quote(value)


def check_groups(groups: Groups, steering: Bools, favorable: Bools, metric: Metric, kind: str) -> None:
    """Raises OptionsError unless two groups have enough steering rows, of each label the metric needs."""
    names = list(groups.summaries)
    totals = sum_by_cell(cell_of(groups.codes[steering], favorable[steering], len(names)), len(names))[:-1]
    sizes = totals.sum(axis=1).astype(int)
    usable = sizes >= MIN_GROUP_ROWS
    if np.count_nonzero(usable) < 2:
        found = ", ".join(f"{quote(name)} has {size:,}" for name, size in zip(names, sizes, strict=True))
        raise OptionsError(
            "small_group",
            f"Comparing groups takes two with at least {MIN_GROUP_ROWS} {kind} rows each, but "
            f"{found or 'no labelled row has a group'}. Add rows, or choose broader groups.",
        )
    for rate in RATES[metric]:
        lacking, label = usable & (rate.denominator(totals, totals) == 0), rate.among_rows[1]
        usable &= ~lacking
        if np.count_nonzero(usable) < 2:
            raise OptionsError(
                "undefined_rate",
                f"{metric} compares rates among {'favourable' if label else 'unfavourable'} labels, but "
                f"group {listing([names[code] for code in np.flatnonzero(lacking)])} has none in its {kind} "
                "rows. Add rows, or choose another metric.",
            )

"""Puts each row in its groups, and refuses groups that cannot be compared."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints, Sparse
from labelflip.errors import LimitError, OptionsError
from labelflip.fairness.cells import MIN_GROUP_ROWS, NO_GROUP, cells_of, membership_of, sum_by_cell
from labelflip.fairness.metrics import RATES
from labelflip.options import Cut, Group, Limits, Metric, ProblemOptions, Value
from labelflip.problem.mentions import Mentions
from labelflip.results import GroupSummary, Notice
from labelflip.tables.inference.numbers import FEW_NUMBERS
from labelflip.tables.levels import Levels
from labelflip.tables.matching import require_values, within
from labelflip.wording import listing, quote, tidy

_MOST_LISTED_VALUES = 1_000


@dataclass(frozen=True)
class Groups:
    membership: Sparse
    summaries: dict[str, GroupSummary]
    values: pl.Series  # each row's own values; for crossed columns, its groups' names
    notices: list[Notice]

    @property
    def codes(self) -> Ints:
        """Each row's smallest group."""
        by_size = np.argsort([*(each.rows for each in self.summaries.values()), np.inf], kind="stable")
        smallest = np.minimum.reduceat(
            np.argsort(by_size)[self.membership.indices], self.membership.indptr[:-1]
        )
        return np.append(by_size[:-1], NO_GROUP)[smallest]


def assign_groups(columns: list[Mentions], rows: Ints, options: ProblemOptions, limits: Limits) -> Groups:
    """The groups of each of these rows: one of two sides, or each combination of values that it has."""
    group, notices = options.group, [notice for each in columns for notice in each.notices]
    if group.privileged is not None:
        return _two_sides(*columns[0].take(rows), len(rows), group, group.privileged, notices)
    taken = [each.take(rows) for each in columns]
    for each, (_, levels) in zip(columns, taken, strict=True):
        column, is_declared = each.parts[0], levels.name in map(tidy, options.categorical)
        if column.type == "number" and len(levels.values) > FEW_NUMBERS and not is_declared:
            raise OptionsError(
                "group_needs_cut",
                f"Column {quote(levels.name)} holds {len(levels.values):,} different numbers, too many to be "
                f'a group each. Give a cut, as in {{"column": {quote(levels.name)}, "privileged": '
                f'{{"gt": {column.values.quantile(0.5):g}}}}}. '
                "If they are codes, list the column in categorical.",
            )
    return _many_groups(taken, len(rows), limits, notices)


def _two_sides(
    row: Ints,
    levels: Levels,
    rows: int,
    group: Group,
    privileged_side: list[Value] | Cut,
    notices: list[Notice],
) -> Groups:
    privileged = _on_side(levels, privileged_side, "privileged")
    protected = ~privileged if group.protected is None else _on_side(levels, group.protected, "protected")
    if both := levels.values.filter(privileged & protected).to_list():
        raise OptionsError(
            "overlapping_groups",
            f"privileged and protected both include {listing(both)}. Put each value on one side only.",
        )
    is_on = np.array(
        [np.bincount(row[side[levels.codes]], minlength=rows) > 0 for side in (privileged, protected)]
    )
    if group.protected is None:  # Everyone else is whoever has no privileged value.
        if mixed := int(np.count_nonzero(is_on.all(axis=0))):
            message = (
                f"{mixed:,} rows have a privileged value among others, and count as privileged. To count "
                "rows that are on both sides on neither, name the other side in protected."
            )
            notices = [*notices, Notice(code="rows_with_several_groups", message=message)]
        is_on[1] &= ~is_on[0]
    if on_both := int(np.count_nonzero(is_on.all(axis=0))):
        message = f"{on_both:,} rows have a privileged and a protected value, so they count on neither side."
        notices = [*notices, Notice(code="rows_on_both_sides", message=message)]
        is_on &= ~is_on.all(axis=0)
    summaries = {}
    for side, members, has in zip(("privileged", "protected"), (privileged, protected), is_on, strict=True):
        if not has.any():
            known = levels.values.to_list()
            held = f"run from {known[0]} to {known[-1]}" if levels.values.dtype.is_numeric() and known else ""
            raise OptionsError(
                "empty_group",
                f"The {side} group has no rows{' that are not on the other side too' * bool(members.any())}. "
                f"The values of column {quote(levels.name)} "
                f"{held or 'are ' + (listing(known) or 'all missing')}; choose some of them for each side.",
            )
        values = levels.values.filter(members).head(_MOST_LISTED_VALUES).to_list()
        summaries[side] = GroupSummary(values=values, rows=int(np.count_nonzero(has)))
    on_side, side_codes = np.nonzero(is_on.T)
    return Groups(membership_of(on_side, side_codes, rows, 2), summaries, _by_row(row, levels, rows), notices)


def _on_side(levels: Levels, side: list[Value] | Cut, option: str) -> Bools:
    if isinstance(side, Cut):
        return within(levels.values, side)
    return np.isin(np.arange(len(levels.values)), require_values(side, levels.values, levels.name, option))


def _many_groups(
    columns: list[tuple[Ints, Levels]], rows: int, limits: Limits, notices: list[Notice]
) -> Groups:
    row, combined = np.arange(rows), np.zeros(rows, dtype=np.int64)
    members: list[list[Value]] = [[]]
    for own_row, levels in columns:
        # Each combination that a row has so far goes with each of its values in this column.
        sizes = np.bincount(own_row, minlength=rows)
        ends = np.cumsum(sizes[row])
        entry = np.arange(ends[-1] if len(ends) else 0) + np.repeat(np.cumsum(sizes)[row] - ends, sizes[row])
        row, combined = (
            own_row[entry],
            np.repeat(combined, sizes[row]) * len(levels.values) + levels.codes[entry],
        )
        occurring, combined, counts = np.unique(combined, return_inverse=True, return_counts=True)
        if len(counts) > limits.max_groups:
            raise LimitError(
                "max_groups",
                f"The values of {listing([levels.name for _, levels in columns])} make more than "
                f"{limits.max_groups} groups. Compare two sides by giving privileged, use fewer values, "
                "or raise the limit max_groups. If a cell names several groups, give group.separator.",
            )
        values = levels.values.to_list()
        members = [[*members[code // len(values)], values[code % len(values)]] for code in occurring.tolist()]
    names = [" & ".join(map(_text, values)) for values in members]
    if len(set(names)) < len(names):
        names = [" & ".join('"' + _text(value).replace('"', '""') + '"' for value in row) for row in members]
    summaries = {
        name: GroupSummary(values=values, rows=count)
        for name, values, count in zip(names, members, counts.tolist(), strict=True)
    }
    own_row, own = (
        columns[0] if len(columns) == 1 else (row, Levels("", pl.Series(names, dtype=pl.String), combined))
    )
    return Groups(
        membership_of(row, combined, rows, len(names)), summaries, _by_row(own_row, own, rows), notices
    )


def _by_row(row: Ints, levels: Levels, rows: int) -> pl.Series:
    """Each row's value or, if some have several, its values as one text."""
    values = levels.decode(levels.codes)
    if not np.diff(row).all():
        joined = pl.DataFrame({"row": row, "text": values.cast(pl.String)}).group_by(
            "row", maintain_order=True
        )
        row, values = np.unique(row), joined.agg(pl.col("text").str.join(", "))["text"]
    entry = np.full(rows, len(row))
    entry[row] = np.arange(len(row))
    return values.extend_constant(None, 1).gather(entry)


def _text(value: Value) -> str:
    return value if isinstance(value, str) else quote(value)


def check_groups(groups: Groups, steering: Bools, favorable: Bools, metric: Metric, kind: str) -> None:
    """Raises OptionsError unless two groups have enough steering rows, of each label the metric needs."""
    names = list(groups.summaries)
    totals = sum_by_cell(cells_of(groups.membership, favorable), steering)[:-1]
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

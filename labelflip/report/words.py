"""Figures, groups and rates in a reader's words. All of it is plain text, for a page or a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass

from labelflip.fairness.cells import MIN_GROUP_ROWS
from labelflip.fairness.metrics import RATES
from labelflip.options import Cut, ProblemOptions, Value
from labelflip.results import Figures, GroupSummary, Interval
from labelflip.wording import points, shorten, tidy

UNDEFINED = "undefined"
_LISTED_VALUES = 4
_SIGNS = {"gt": (">", "≤"), "ge": ("≥", "<"), "lt": ("<", "≥"), "le": ("≤", ">")}


def percent(share: float | None) -> str:
    """A share as a percentage, in which only 0 shows as 0."""
    if share is None:
        return UNDEFINED
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def counted(count: float, noun: str) -> str:
    """A count with its noun, as in "1 label" and "2,000 labels"."""
    return f"{count:,.12g} {noun}{'' if count == 1 else 's'}"


def cell(value: Value | None) -> str:
    """A table's value as short text."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else shorten(str(value))


def _any_of(values: Sequence[Value]) -> str:
    shown = [f"“{cell(value)}”" for value in values[:_LISTED_VALUES]]
    *others, last = [*shown, "others"] if len(values) > _LISTED_VALUES else shown
    return f"{', '.join(others)} or {last}" if others else last


def _in_cut(cut: Cut, *, is_the_rest: bool = False) -> str:
    limits = (f"{_SIGNS[comparison][is_the_rest]} {limit:.15g}" for comparison, limit in cut.limits.items())
    return (" or " if is_the_rest else " and ").join(limits)


@dataclass(frozen=True)
class Words:
    """The vocabulary of one problem."""

    options: ProblemOptions
    groups: dict[str, GroupSummary]
    left_out: Sequence[str] = ()

    def is_left_out(self, group: str) -> bool:
        """Whether it has no part in the gap. Results that version 0.1 stored do not list those."""
        return group in self.left_out or self.groups[group].rows < MIN_GROUP_ROWS

    def ends(self, figures: Figures, rate: str) -> tuple[tuple[str, float], tuple[str, float]] | None:
        """The compared groups with the lowest rate and the highest, each with its rate."""
        rates = figures.rates[rate].items()
        known = [(name, value) for name, value in rates if value is not None and not self.is_left_out(name)]
        known.sort(key=lambda each: each[1])
        return (known[0], known[-1]) if len(known) > 1 else None

    @property
    def two_sided(self) -> bool:
        return self.options.group.has_two_sides

    @property
    def favorable(self) -> str:
        label = self.options.label
        return (
            _in_cut(label.favorable) if isinstance(label.favorable, Cut) else _any_of(label.favorable_values)
        )

    @property
    def label_column(self) -> str:
        return shorten(self.options.label.column)

    @property
    def group_columns(self) -> str:
        return " and ".join(map(shorten, self.options.group.names))

    @property
    def metric(self) -> str:
        return self.options.metric.replace("_", " ")

    @property
    def tolerance(self) -> str:
        return counted(round(100 * self.options.tolerance, 10), "point")

    @property
    def goal(self) -> str:
        least = self.options.min_ratio
        return f"the tolerance of {self.tolerance}" if least is None else f"the least ratio of {least:g}"

    @property
    def fair_meaning(self) -> str:
        if (least := self.options.min_ratio) is None:
            return f"a gap within {self.tolerance} of zero counts as fair"
        return f"it counts as fair if no group’s rate is under {least:g} of another’s"  # noqa: RUF001

    def gap(self, gap: float | None) -> str:
        """A gap in points, with a sign where there are two sides."""
        return points(gap, signed=self.two_sided)

    def gap_range(self, interval: Interval) -> str:
        """An interval of gaps, in points."""
        return " to ".join(map(self.gap, interval))

    def group(self, name: str | None) -> str:
        """The named group, by its values or its cut."""
        if name is None:
            return "in no group"
        if not self.two_sided:
            return " & ".join(map(cell, self.groups[name].values))
        group = self.options.group
        is_the_rest = name == "protected" and group.protected is None
        side = group.privileged if name == "privileged" or is_the_rest else group.protected
        if isinstance(side, Cut):
            return f"{self.group_columns} {_in_cut(side, is_the_rest=is_the_rest)}"
        if is_the_rest and len(self.groups[name].values) > _LISTED_VALUES:
            return f"{self.group_columns} other than {_any_of(self.groups['privileged'].values)}"
        return f"{self.group_columns} {_any_of(self.groups[name].values)}"

    def rate(self, name: str) -> str:
        """What the named rate is a share of."""
        rate = next(rate for rates in RATES.values() for rate in rates if rate.name == name)
        return rate.meaning.format(self.favorable)

    @property
    def gap_meaning(self) -> str:
        rates = [f"the {self.rate(rate.name)}" for rate in RATES[self.options.metric]]
        difference = (
            f"{self.group('protected')} minus {self.group('privileged')}"
            if self.two_sided
            else f"the highest group of {self.group_columns} minus the lowest"
        )
        gap = (
            f"The gap is in {rates[0]}: {difference}, in percentage points."
            if len(rates) == 1
            else f"Two rates are compared. The first is {rates[0]}. The second is {rates[1]}. Each has a "
            f"gap: {difference}, in percentage points. The wider of the two is the one shown."
        )
        return f"The favourable outcome is {self.favorable} in the column {self.label_column}. {gap}"

    def group_features(self, features: list[str]) -> list[str]:
        """The group's columns that the model sees."""
        return [name for name in map(tidy, self.options.group.names) if name in features]

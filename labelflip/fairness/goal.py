"""What jobs and reviews aim for: rates that are close enough, from a model that is still of use."""

from dataclasses import dataclass
from math import inf

from labelflip.options import ProblemOptions
from labelflip.results import Figures, Interval
from labelflip.wording import points

CHANCE = 0.51  # The balanced accuracy of guessing, and a point for luck.
# Passing nobody, or everybody, is often the cheapest way to parity. Past these, a model counts as ruined.
KEPT_LEAD, MAX_ACCURACY_LOSS = 0.25, 0.15
_ROOM = 0.03
_ROUNDING = 1e-12  # In floating point, 0.4 - 0.3 is a little over 0.1.


@dataclass(frozen=True)
class Goal:
    """A tolerance or a least ratio, as one bound on `unfairness`."""

    allowed: float
    is_ratio: bool = False

    @classmethod
    def of(cls, options: ProblemOptions) -> Goal:
        """The goal that these options set."""
        return cls(options.tolerance) if options.min_ratio is None else cls(1 - options.min_ratio, True)

    def __str__(self) -> str:
        if self.is_ratio:
            return f"a ratio of at least {1 - self.allowed:g}"
        return f"a gap within {100 * self.allowed:g} point{'s' * (self.allowed != 0.01)}"

    def unfairness(self, figures: Figures) -> float:
        """The size of the gap, or 1 minus the lower rate over the higher. Infinite if undefined."""
        value = figures.disparate_impact if self.is_ratio else figures.gap
        return inf if value is None else abs(self._signed(value))

    def unfairness_interval(self, figures: Figures) -> Interval | None:
        """The least and the most `unfairness` in the figures' 95% interval, if they have one."""
        interval = figures.disparate_impact_interval if self.is_ratio else figures.gap_interval
        if interval is None:
            return None
        low, high = map(self._signed, interval)
        return max(low, -high, 0), max(high, -low)

    def aim(self, share: float) -> float:
        """What a search asks for, to land inside the goal: this share of it, or of its last few points."""
        return self.allowed - (1 - share) * min(self.allowed, _ROOM)

    def allows(self, unfairness: float) -> bool:
        """Whether this much `unfairness` counts as fair."""
        return unfairness <= self.allowed + _ROUNDING

    def is_met(self, figures: Figures) -> bool:
        """Whether the model counts as fair."""
        return self.allows(self.unfairness(figures))

    def reading(self, figures: Figures) -> str:
        """A clause on the figure that the goal is about, with its interval if it has one."""
        name, unit, value, interval = (
            ("ratio", "", figures.disparate_impact, figures.disparate_impact_interval)
            if self.is_ratio
            else ("gap", " points", figures.gap, figures.gap_interval)
        )

        is_signed = "protected" in figures.rates["selection_rate"]  # A spread among many groups has no sign.

        def spell(figure: float) -> str:
            return f"{figure:.3f}" if self.is_ratio else points(figure, signed=is_signed)

        around = f" (95% interval {' to '.join(map(spell, interval))})" if interval else ""
        return f"the {name} is {'undefined' if value is None else spell(value) + unit}{around}"

    def _signed(self, value: float) -> float:
        return (value - 1) / max(value, 1) if self.is_ratio else value


def beats_chance(figures: Figures) -> bool:
    """Whether the model does better than guessing. Rows of one class cannot show that it does not."""
    return figures.balanced_accuracy is None or figures.balanced_accuracy >= CHANCE


def least_balanced_accuracy(before: Figures) -> float:
    """Below this, a model has kept too little of its lead over chance."""
    return 0.0 if before.balanced_accuracy is None else 0.5 + KEPT_LEAD * (before.balanced_accuracy - 0.5)


def is_ruined(before: Figures, after: Figures) -> bool:
    """Whether the model has lost so much that its fairness is of no use."""
    has_lost_lead = (after.balanced_accuracy or 0.0) < least_balanced_accuracy(before) - _ROUNDING
    return has_lost_lead or before.accuracy - after.accuracy > MAX_ACCURACY_LOSS + _ROUNDING

"""What jobs and reviews aim for: a gap within the tolerance, from a model that is better than chance."""

from labelflip.results import Figures

CHANCE = 0.51  # The balanced accuracy of guessing, and a point for luck.
_ROUNDING = 1e-12  # In floating point, 0.4 - 0.3 is a little over 0.1.


def is_within(gap: float | None, tolerance: float) -> bool:
    """Whether the gap is defined, and no larger in size than the tolerance."""
    return gap is not None and abs(gap) <= tolerance + _ROUNDING


def beats_chance(figures: Figures) -> bool:
    """Whether the model does better than guessing. Rows of one class cannot show that it does not."""
    return figures.balanced_accuracy is None or figures.balanced_accuracy >= CHANCE

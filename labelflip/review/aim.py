"""Which rows are most worth reviewing next.

The aim `parity` takes those whose review should close the gap most. That finds "bias" in any noisy table, as
it corrects one direction only. The aim `bias` takes those that most reduce the expected square of what the
errors still do to the gap. With `left` for its expectation, a row whose own effect has this mean and variance
gains

    2 left mean - mean^2 + variance

and takes its mean off `left`. So the gap settles on that of the true labels, and does not overshoot it.

Votes can make a label all but surely wrong, and such a row would gain nothing while other errors offset it.
With votes, `mean^2` is therefore added and not taken off, so that those labels are mended first.
"""

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.ranking.order import best_first
from labelflip.review.assessment import Assessment

# In posterior standard deviations. With less, small tables take longer. With more, noise passes for bias.
_LEAN = 0.7
_HALVINGS = 20


def best_rows(assessment: Assessment, is_free: Bools, size: int, count: int) -> Ints:
    """The best `count` free rows, best first, of which the first `size` are to be handed out together."""
    rows = np.flatnonzero(is_free)
    means = gains = assessment.scores[rows]
    if assessment.options.aim == "bias" and len(rows):
        wrong = assessment.probability_wrong[rows]
        # While the verdicts leave it open, the errors are taken to be the ones that would explain the gap.
        lean = np.clip(
            assessment.distance - assessment.left, -_LEAN * assessment.spread, _LEAN * assessment.spread
        )
        squares = wrong * assessment.effects[rows] ** 2
        own = squares if assessment.experiment.problem.votes else squares - 2 * means**2
        # Rows that others hold will have their effect in any case.
        gains = _gains(means, own, means.sum() + lean, size)
    if len(rows) > count:
        is_near_top = gains >= np.partition(gains, -count)[-count]
        rows, gains = rows[is_near_top], gains[is_near_top]
    return rows[best_first(gains)[:count]]


def _gains(means: Floats, own: Floats, left: float, size: int) -> Floats:
    """The rows' gains at the value of `left` that the best `size` of them would leave."""
    size = min(max(size, 1), len(means))
    # Only rows that are among the best at some value can be chosen, and on a large table those are few.
    reach = abs(left) + np.partition(abs(means), -size)[-size:].sum()
    values = [0, *(sign * reach / 8**power for sign in (1, -1) for power in range(5))]
    rivals = np.unique([_largest(own + 2 * value * means, size) for value in values])
    low, high = -reach, reach
    for _ in range(_HALVINGS):
        value = (low + high) / 2
        chosen = rivals[_largest(own[rivals] + 2 * value * means[rivals], size)]
        low, high = (value, high) if left - means[chosen].sum() > value else (low, value)
    return np.asarray(own + (low + high) * means)


def _largest(values: Floats, count: int) -> Ints:
    """Their places. None is below as many of a sample, which spares sorting most of the values."""
    sample = values[:: 1 + len(values) // (100 * count)]
    rivals = np.flatnonzero(values >= np.partition(sample, -count)[-count])
    return rivals[np.argpartition(values[rivals], -count)[-count:]]

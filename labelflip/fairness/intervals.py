"""95% intervals for rates, gaps and ratios, as shares of a sample of rows scored by a fixed model."""

import numpy as np
from scipy.special import ndtri

from labelflip.arrays import Floats
from labelflip.fairness.cells import PRIVILEGED, PROTECTED
from labelflip.fairness.metrics import SELECTION, Fairness, Rate, ratio
from labelflip.results import Interval

_MISS_RATE = 0.05


def rate_bounds(rate: Rate, passed: Floats, totals: Floats, comparisons: int = 1) -> tuple[Floats, Floats]:
    """Wilson's score interval for each group, which stays sound for few rows and for rates near 0 or 1."""
    z = -ndtri(_MISS_RATE / 2 / comparisons)
    share, size = rate.of(passed, totals), rate.denominator(passed, totals)
    centre = ratio(share * size + z**2 / 2, size + z**2)
    half = z * np.sqrt(share * (1 - share) * size + z**2 / 4) / (size + z**2)
    return np.clip(centre - half, 0, 1), np.clip(centre + half, 0, 1)


def gap_interval(fairness: Fairness, passed: Floats) -> Interval | None:
    """Newcombe's interval for a difference of rates, allowing for the gap being the largest of several."""
    if np.isnan(fairness.gap(passed)):
        return None
    low, high = _difference_bounds(fairness, passed, 1)
    if fairness.two_sided:
        low, high = low[:, PROTECTED, PRIVILEGED], high[:, PROTECTED, PRIVILEGED]
        could_lead = np.maximum(-low, high) >= np.maximum(low, -high).max()
        return float(low[could_lead].min()), float(high[could_lead].max())
    pairs = fairness.compared[:, :, None] & fairness.compared[:, None, :] & ~np.eye(low.shape[1], dtype=bool)
    # The largest of several differences is biased upwards, so its lower bound takes Bonferroni's correction
    # for all that could be the largest. The upper bound needs none.
    rivals = int(np.count_nonzero(high[pairs] >= fairness.gap(passed)))
    low = _difference_bounds(fairness, passed, rivals)[0]
    return max(0.0, float(low[pairs].max())), float(high[pairs].max())


def ratio_interval(fairness: Fairness, passed: Floats) -> Interval | None:
    """For `disparate_impact`: Donner and Zou's interval, which is to a ratio what Newcombe's is to a gap."""
    if np.isnan(found := fairness.disparate_impact(passed)):
        return None
    low = _least_ratios(passed, fairness.totals, 1)
    if fairness.two_sided:
        return float(low[PROTECTED, PRIVILEGED]), float(1 / low[PRIVILEGED, PROTECTED])
    counts = fairness.compared.any(axis=0) & (fairness.totals.sum(axis=1) > 0)
    pairs = np.outer(counts, counts) & ~np.eye(len(counts), dtype=bool)
    rivals = int(np.count_nonzero(low[pairs] <= found))
    return float(low[pairs].min()), float(
        1 / _least_ratios(passed, fairness.totals, rivals)[pairs].max(initial=1)
    )


def _least_ratios(passed: Floats, totals: Floats, comparisons: int) -> Floats:
    """Entry (a, b) is the lower bound of group a's selection rate over group b's."""
    rates, (low, high) = SELECTION.of(passed, totals), rate_bounds(SELECTION, passed, totals, comparisons)
    above, products = (low * (2 * rates - low)).clip(0)[:, None], np.outer(rates, rates)
    below = products + np.sqrt((products**2 - above * high * (2 * rates - high)).clip(0))
    return np.nan_to_num(ratio(above, below))


def _difference_bounds(fairness: Fairness, passed: Floats, comparisons: int) -> tuple[Floats, Floats]:
    """Entry (rate, a, b) is about group a's rate minus group b's."""
    bounds = np.array([rate_bounds(rate, passed, fairness.totals, comparisons) for rate in fairness.rates])
    rates = fairness.group_rates(passed)
    below, above = rates - bounds[:, 0], bounds[:, 1] - rates
    difference = rates[:, :, None] - rates[:, None, :]
    return (
        difference - np.hypot(below[:, :, None], above[:, None, :]),
        difference + np.hypot(above[:, :, None], below[:, None, :]),
    )

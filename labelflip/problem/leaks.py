"""Spots a feature that gives the label away, such as a copy of it or something recorded after it."""

import math

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.problem import CategoryFeature, Feature, NumberFeature

# A perfect prediction counts only if shuffled labels would be predicted as well this seldom.
_LOG_CHANCE = math.log(1e-6)
_GLANCE = 2_000


def gives_label_away(feature: Feature, train: Ints, favorable: Bools) -> bool:
    """Whether the feature alone predicts every training label, by its categories or by one cut."""
    # An error in the first rows settles it, which spares nearly every column a full pass.
    for rows in (train[:_GLANCE], train):
        if isinstance(feature, CategoryFeature):
            log_chance = _by_categories(feature.codes[rows], favorable[rows])
        elif isinstance(feature, NumberFeature):
            log_chance = _by_one_cut(feature.values[rows], favorable[rows])
        else:
            return False
        if log_chance is None:
            return False
    return log_chance is not None and log_chance < _LOG_CHANCE


def _by_categories(codes: Ints, favorable: Bools) -> float | None:
    """The log of the chance that every category holds one label, or None if one holds both."""
    sizes = np.bincount(codes)
    favored = np.bincount(codes[favorable], minlength=len(sizes))
    if np.any((favored > 0) & (favored < sizes)):
        return None
    share = float(favorable.mean())
    if share in (0, 1):
        return 0.0
    sizes = sizes[sizes > 0]
    return float(np.logaddexp(sizes * math.log(share), sizes * math.log1p(-share)).sum())


def _by_one_cut(values: Floats, favorable: Bools) -> float | None:
    """The same for the two sides of the best cut, with missing values as a third category."""
    missing = np.isnan(values)
    good, bad = values[favorable & ~missing], values[~favorable & ~missing]
    if len(good) and len(bad) and good.min() <= bad.max() and bad.min() <= good.max():
        return None
    return _by_categories(np.where(missing, 2, favorable), favorable)

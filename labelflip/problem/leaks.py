"""Spots a feature that gives the label away, such as a copy of it or something recorded after it."""

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.problem import BlockFeature, CategoryFeature, Feature

LEAK = 0.9  # the share of the errors of guessing that a leak removes
_LEAST_ERRORS = 5  # Fewer could all be removed by chance.
_FEW_NUMBERS = 50  # These may be codes, in no order.
_GLANCE, _SUSPECT, _SEEN_AT_A_GLANCE = 2_000, 0.5, 30


def errors_removed(feature: Feature, train: Ints, favorable: Bools) -> float:
    """Of the errors of always guessing the commoner training label, the share that this feature removes."""
    # A sample clears nearly every column, which spares them a full pass.
    for rows, least in ((train[:: len(train) // _GLANCE + 1], _SEEN_AT_A_GLANCE), (train, _LEAST_ERRORS)):
        labels = favorable[rows]
        guessing = min(np.count_nonzero(labels), np.count_nonzero(~labels))
        removed = 1 - _errors(feature, rows, labels) / guessing if guessing >= least else None
        if removed is not None and removed < _SUSPECT:
            break
    return removed or 0.0


def _errors(feature: Feature, rows: Ints, labels: Bools) -> int:
    if isinstance(feature, CategoryFeature):
        return _by_categories(feature.codes[rows], labels)
    if isinstance(feature, BlockFeature):
        return _by_categories(np.isnan(feature.values[rows, 0]).astype(np.int64), labels)
    distinct, codes = np.unique(feature.values[rows], return_inverse=True)
    by_cut = _by_one_cut(distinct, codes, labels)
    return min(by_cut, _by_categories(codes, labels)) if len(distinct) <= _FEW_NUMBERS else by_cut


def _by_categories(codes: Ints, labels: Bools) -> int:
    """Each row is predicted by the others of its category, so that rare categories earn nothing."""
    votes = np.where(labels, 1, -1)
    lead = np.bincount(codes, votes)[codes] - votes
    return int(np.count_nonzero(np.where(lead == 0, votes.sum() > 0, lead > 0) != labels))


def _by_one_cut(distinct: Floats, codes: Ints, labels: Bools) -> int:
    """With the blanks as a category of their own."""
    counts = np.bincount(2 * codes + labels, minlength=2 * len(distinct)).reshape(-1, 2)
    is_blank = np.isnan(distinct)
    below = np.cumsum(counts * ~is_blank[:, None], axis=0)
    return int(
        (below.min(axis=1) + (below[-1] - below).min(axis=1)).min() + counts[is_blank].sum(axis=0).min()
    )

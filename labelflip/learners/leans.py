"""How far each annotator's votes on a group are from what the others would give.

Each vote comes with `expected`, the chance that another annotator would vote favourably on its item. Someone
who is strict or careless on all items departs from that too, and by more in a group that has more favourable
items. So a curve in `expected` is fitted to each annotator's votes outside the group, as their habit. The
lean is how far their votes in the group are from that curve, on average.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from labelflip.arrays import Bools, Floats, Ints, Sparse

_LEAST_VOTES = 5  # in the group, and outside it
_RIDGE = np.diag([1e-9, 0.3, 0.1])  # With few votes, a habit is taken to be a constant.
_LEAST_VARIANCE = 0.005
_FALSE_ALARMS = 0.05  # The chance that anybody is flagged, if nobody leans.
_SUSPICION = 0.02
_LEAST_LEAN = 0.03  # With enough votes, any two people differ.


@dataclass(frozen=True)
class Leans:
    """An entry for each annotator with enough votes, about the group on which they lean most surely."""

    who: Ints
    group: Ints
    lean: Floats
    middle: Floats  # the median of everybody's leans on that group
    error: Floats  # the standard error
    freedom: Floats
    comparisons: int

    def margin(self, miss_rate: float) -> Floats:
        """How far an interval that misses this often reaches to each side."""
        return np.asarray(stdtrit(self.freedom, 1 - miss_rate / 2) * self.error)

    @property
    def are_flagged(self) -> Bools:
        """Whose lean is larger than anyone's should be by chance, and large enough to matter."""
        return abs(self.lean) > np.maximum(self.margin(_FALSE_ALARMS / self.comparisons), _LEAST_LEAN)

    @property
    def are_suspect(self) -> Bools:
        """Beside a few who are harsh, all the others seem lenient. This takes the middle one to be fair."""
        return abs(self.lean - self.middle) > np.maximum(self.margin(_SUSPICION), _LEAST_LEAN)


def measure_leans(
    who: Ints, groups: Sparse, surprise: Floats, expected: Floats, is_reference: Bools, is_alone: Bools
) -> Leans:
    """The arguments have an entry for each vote.

    `surprise` is the vote less `expected`. That was learnt from the votes that are `is_reference`, and for
    those that are `is_alone` from none on the same item.
    """
    count, width = len(who), groups.shape[1]
    vote = np.repeat(np.arange(count), np.diff(groups.indptr))
    pairs, pair, inside = np.unique(
        who[vote] * width + groups.indices, return_inverse=True, return_counts=True
    )
    owner, group = np.divmod(pairs, width)
    by_annotator = csr_array((np.ones(count), (who, np.arange(count))), shape=(who.max(initial=0) + 1, count))
    by_pair = csr_array((np.ones(len(vote)), (pair, vote)), shape=(len(pairs), count))

    def within_and_without(values: Floats) -> tuple[Floats, Floats]:
        within = by_pair @ values
        return within, (by_annotator @ values)[owner] - within

    curve = np.column_stack([np.ones(count), expected - 0.5, expected * (1 - expected)])
    squares = (curve[:, :, None] * curve[:, None, :]).reshape(count, -1)
    (mean_curve, _), (_, gram) = within_and_without(curve), within_and_without(squares)
    outside, gram = gram[:, 0], gram.reshape(-1, 3, 3) + _RIDGE
    # Each vote outside the group enters the lean with the weight -curve @ through.
    through = np.linalg.solve(gram, (mean_curve / inside[:, None])[:, :, None])[:, :, 0]
    own, habit = within_and_without(curve * surprise[:, None])
    lean = own[:, 0] / inside - np.einsum("pi,pi->p", through, habit)

    def variance(of_votes: Floats) -> Floats:
        within, without = within_and_without(squares * of_votes[:, None])
        return np.asarray(
            within[:, 0] / inside**2 + np.einsum("pi,pij,pj->p", through, without.reshape(-1, 3, 3), through)
        )

    whole = (by_annotator @ squares).reshape(-1, 3, 3) + _RIDGE
    habits = np.linalg.solve(whole, (by_annotator @ (curve * surprise[:, None]))[:, :, None])[:, :, 0]
    left = surprise - np.einsum("vi,vi->v", curve, habits[who])
    # A few votes can agree by luck, so they are taken to scatter at least as much as everyone's do.
    usual = np.maximum(expected * (1 - expected), _LEAST_VARIANCE)
    error = np.sqrt(np.maximum(variance(left**2), variance(usual * (left**2).sum() / usual.sum())))

    # What is expected of a lone vote is partly the annotator's own doing, and is itself an estimate.
    alone, in_reference = by_pair @ is_alone, by_pair @ is_reference
    others = np.bincount(group, in_reference, width)[group] - in_reference
    has_enough = np.minimum(np.minimum(inside, outside), others) >= _LEAST_VOTES
    scale = 1 + alone / np.maximum(others, 1)
    lean = np.where(in_reference > 0, lean * scale, lean)
    error *= np.sqrt(scale)

    kept = np.flatnonzero(has_enough)
    middle = np.zeros(width)
    for each in np.unique(group[kept]):
        at = kept[group[kept] == each]
        middle[each] = np.median(lean[at])
    by_sureness = kept[np.argsort(-abs(lean[kept]) / error[kept], kind="stable")]
    at = by_sureness[np.unique(owner[by_sureness], return_index=True)[1]]
    freedom = np.minimum(inside, outside)[at] - 1.0
    return Leans(owner[at], group[at], lean[at], middle[group[at]], error[at], freedom, max(len(kept), 1))

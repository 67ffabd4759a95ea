"""How far each annotator's votes on a group are from those that others gave on the same items.

Someone who is strict or careless on all items differs from the others too, and by more in a group that has
more favourable items. So a habit is fitted to each annotator's votes outside the group:

    own vote - another's vote = a + b (another's vote - 1/2) + c hint (1 - hint)

The lean is how far the same difference is from that habit inside the group, on average. The other vote is
noisy, which would bias a plain fit. The fit therefore takes as its instrument the `hint`: the chance of a
favourable vote by the model and by the item's remaining votes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from labelflip.arrays import Bools, Floats, Ints, Sparse

_LEAST_VOTES = 5
_RIDGE = np.diag([1e-9, 0.3, 0.1])  # With few votes, a habit is taken to be a constant.
_LEAST_VARIANCE = 0.005
_FALSE_ALARMS = 0.03  # The chance that anybody is flagged, if nobody leans.
_SUSPICION = 0.02
_LEAST_LEAN = 0.03  # With enough votes, any two people differ.


@dataclass(frozen=True)
class Leans:
    """An entry for each annotator with enough votes, about the group on which they lean most surely."""

    who: Ints
    group: Ints
    lean: Floats
    middle: Floats  # the median of everybody's leans on that group, unless that is within its noise
    error: Floats  # the standard error
    freedom: Floats
    comparisons: int

    def margin(self, miss_rate: float) -> Floats:
        """How far an interval that misses this often reaches to each side."""
        return np.asarray(stdtrit(self.freedom, 1 - miss_rate / 2) * self.error)

    @property
    def are_flagged(self) -> Bools:
        """Whose lean is more than anyone's should be by chance, also beside the middle one, and matters."""
        least = np.minimum(abs(self.lean), abs(self.lean - self.middle))
        return least > np.maximum(self.margin(_FALSE_ALARMS / self.comparisons), _LEAST_LEAN)

    def minority(self, *, at_first: bool) -> Ints:
        """Who should be left out of the comparison: the surest of those flagged, and fewer than half.

        Beside a few who are harsh, all the others seem lenient. So `at_first` it is whoever is far from the
        middle, on the side of the one who is furthest.
        """
        off, is_chosen = (self.lean - self.middle) / self.error, self.are_flagged
        surest = np.argsort(-abs(off), kind="stable")
        if at_first and len(surest):
            is_far = abs(self.lean - self.middle) > np.maximum(self.margin(_SUSPICION), _LEAST_LEAN)
            is_chosen = is_far & (off * off[surest[0]] > 0)
        return np.sort(self.who[surest[is_chosen[surest]][: max(len(surest) - 1, 0) // 2]])


@dataclass(frozen=True)
class Comparisons:
    """An entry for each vote."""

    who: Ints
    groups: Sparse  # (votes, groups)
    own: Floats  # 1 if it is favourable
    others: Floats  # the favourable share of the votes that it is compared with; its hint if it `is_alone`
    hints: Floats  # (2, votes) with an unfavourable one of those votes left out, and with a favourable one
    is_alone: Bools
    is_reference: Bools  # whether the hints were learnt from it


def measure_leans(votes: Comparisons) -> Leans:
    """For each annotator who has enough votes in some group."""
    who, (count, width) = votes.who, votes.groups.shape
    vote = np.repeat(np.arange(count), np.diff(votes.groups.indptr))
    pairs, pair, inside = np.unique(
        who[vote] * width + votes.groups.indices, return_inverse=True, return_counts=True
    )
    (owner, group), each = np.divmod(pairs, width), np.arange(count)
    by_annotator = csr_array((np.ones(count), (who, each)), shape=(who.max(initial=0) + 1, count))
    by_pair = csr_array((np.ones(len(vote)), (pair, vote)), shape=(len(pairs), count))

    def without(values: Floats) -> Floats:
        """The sums over each pair's annotator's votes outside its group."""
        flat = values.reshape(count, np.prod(values.shape[1:], dtype=int))
        return np.asarray((by_annotator @ flat)[owner] - by_pair @ flat).reshape(
            len(pairs), *values.shape[1:]
        )

    terms, instruments, crossed, moments = _moments(votes)
    mean_terms = np.asarray(by_pair @ terms) / inside[:, None]
    outside, difference = np.bincount(who)[owner] - inside, votes.own - votes.others
    # Each vote outside the group enters the lean with the weight -through @ instruments.
    through = np.linalg.solve((without(crossed) + _RIDGE).mT, mean_terms[..., None])[..., 0]
    through[outside < _LEAST_VOTES] = 0  # Then there is no habit to go by.
    plain = np.asarray(by_pair @ difference) / inside
    lean = plain - np.einsum("pi,pi->p", through, without(moments))

    def variance(within: Floats, spread: Floats) -> Floats:
        squares = without(spread[:, :, None] * spread[:, None, :])
        return np.asarray(
            by_pair @ within**2 / inside**2 + np.einsum("pi,pij,pj->p", through, squares, through)
        )

    whole = (by_annotator @ crossed.reshape(count, 9)).reshape(-1, 3, 3) + _RIDGE
    habits = np.linalg.solve(whole, (by_annotator @ moments)[..., None])[who, :, 0]
    left = difference - np.einsum("vi,vi->v", terms, habits)
    # A few votes can agree by luck, so they are taken to scatter at least as much as everyone's do.
    usual = np.maximum(instruments[:, 2], _LEAST_VARIANCE)
    usual = np.sqrt(usual * (left @ left + _LEAST_VARIANCE) / max(usual.sum(), 1e-9))
    seen = variance(left, moments - np.einsum("vij,vj->vi", crossed, habits))
    error = np.sqrt(np.maximum(seen, variance(usual, instruments * usual[:, None])).clip(1e-12))

    # What is expected of a lone vote is partly the annotator's own doing, and is itself an estimate.
    alone, in_reference = by_pair @ votes.is_alone, by_pair @ votes.is_reference
    others = np.bincount(group, in_reference, width)[group] - in_reference
    scale = 1 + alone / np.maximum(others, 1)
    lean, error = np.where(in_reference > 0, lean * scale, lean), error * np.sqrt(scale)

    kept = np.flatnonzero(np.minimum(inside, others + inside - alone) >= _LEAST_VOTES)
    middle = np.zeros(width)
    for code in np.flatnonzero(np.bincount(group[kept]) > 2):
        at = kept[group[kept] == code]
        median, noise = np.median(lean[at]), np.median(error[at]) * 2 / np.sqrt(len(at))
        middle[code] = median * (abs(median) > noise)
    # Of two groups, a lean on one mirrors a lean on the other. The plain difference says which it is.
    by_sureness = kept[np.argsort(-(abs(lean) + abs(plain))[kept] / error[kept], kind="stable")]
    at = by_sureness[np.unique(owner[by_sureness], return_index=True)[1]]
    freedom = np.where(outside < _LEAST_VOTES, inside, np.minimum(inside, outside))[at] - 1.0
    return Leans(owner[at], group[at], lean[at], middle[group[at]], error[at], freedom, max(len(kept), 1))


def _moments(votes: Comparisons) -> tuple[Floats, Floats, Floats, Floats]:
    """The terms x of the habit, the instruments z, z x' and z times the difference: each vote's mean over
    the votes that it is compared with.
    """
    hints, other = votes.hints, np.array([[0.0], [1.0]])
    z = np.stack([np.ones_like(hints), hints - 0.5, hints * (1 - hints)], axis=-1)
    x = z.copy()
    x[..., 1] = other - 0.5
    shares = np.array([1 - votes.others, votes.others])
    z *= shares[..., None]
    return (
        np.einsum("sv,svi->vi", shares, x),
        z.sum(axis=0),
        z.transpose(1, 2, 0) @ x.transpose(1, 0, 2),
        np.einsum("svi,sv->vi", z, votes.own - other),
    )

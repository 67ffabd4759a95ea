"""Fairness metrics. A new one is its rates in RATES, and its name in `options.Metric`.

Every rate is a ratio of two tallies kept for each group and label: `totals`, how many rows there are, and
`passed`, how many get a favourable decision. Tallying probabilities instead gives the soft rate, and the
ratio gives the derivatives. Tallies have the shape (..., groups, 2), with the unfavourable label first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from labelflip.arrays import Bools, Floats
from labelflip.fairness.cells import PRIVILEGED, PROTECTED
from labelflip.options import Metric

# Which labels a sum takes in.
_NEITHER, _UNFAVORED, _FAVORED, _BOTH = np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]])


@dataclass(frozen=True, eq=False)
class Rate:
    """passed . counts / (totals . among_rows + passed . among_passed)"""

    name: str
    meaning: str  # for a report, where {0} is the favourable label
    counts: Floats
    among_rows: Floats
    among_passed: Floats

    @property
    def lower_is_worse(self) -> bool:
        """Passing less often harms a group. A lower share among those who pass need not."""
        return bool(self.among_rows.any())

    def denominator(self, passed: Floats, totals: Floats) -> Floats:
        """How many rows each group's rate is taken over."""
        return np.asarray(totals @ self.among_rows + passed @ self.among_passed)

    def of(self, passed: Floats, totals: Floats) -> Floats:
        """Each group's rate; NaN where it is undefined."""
        return ratio(passed @ self.counts, self.denominator(passed, totals))

    def gradient(self, passed: Floats, totals: Floats) -> Floats:
        """d rate / d passed, of shape (groups, 2); 0 where the rate is undefined."""
        numerator = self.counts - self.of(passed, totals)[:, None] * self.among_passed
        return np.nan_to_num(ratio(numerator, self.denominator(passed, totals)[:, None]))

    def hessian(self, passed: Floats, totals: Floats) -> Floats:
        """The second derivatives in `passed`, of shape (groups, 2, 2)."""
        outer = self.gradient(passed, totals)[:, :, None] * self.among_passed
        return np.nan_to_num(ratio(-outer - outer.mT, self.denominator(passed, totals)[:, None, None]))


SELECTION = Rate("selection_rate", "share predicted {0}", _BOTH, _BOTH, _NEITHER)
TRUE_POSITIVE = Rate(
    "true_positive_rate", "share predicted {0} among rows labelled {0}", _FAVORED, _FAVORED, _NEITHER
)
FALSE_POSITIVE = Rate(
    "false_positive_rate", "share predicted {0} among rows not labelled {0}", _UNFAVORED, _UNFAVORED, _NEITHER
)
PRECISION = Rate("precision", "share labelled {0} among rows predicted {0}", _FAVORED, _NEITHER, _BOTH)

RATES: dict[Metric, tuple[Rate, ...]] = {
    "statistical_parity": (SELECTION,),
    "equal_opportunity": (TRUE_POSITIVE,),
    "predictive_equality": (FALSE_POSITIVE,),
    "equalized_odds": (TRUE_POSITIVE, FALSE_POSITIVE),
    "predictive_parity": (PRECISION,),
}


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, or NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


@dataclass(frozen=True)
class Fairness:
    """A metric on one set of rows."""

    rates: tuple[Rate, ...]
    totals: Floats  # (groups, 2)
    compared: Bools  # (rates, groups) which groups take part in each rate's gap
    two_sided: bool

    @classmethod
    def of(cls, metric: Metric, totals: Floats, large_enough: Bools, *, two_sided: bool) -> Fairness:
        """Of the groups that are `large_enough`, each rate compares those that have rows to take it over."""
        rates = RATES[metric]
        can_be_defined = np.array([rate.denominator(totals, totals) > 0 for rate in rates])
        return cls(rates, totals, can_be_defined & large_enough, two_sided)

    @property
    def has_one_contrast(self) -> bool:
        return len(self.rates) == 1 and np.count_nonzero(self.compared) == 2

    def rows(self, passed: Floats) -> Floats:
        """How many rows each rate is taken over in each group: (rates, groups)."""
        return np.array([rate.denominator(passed, self.totals) for rate in self.rates])

    def group_rates(self, passed: Floats) -> Floats:
        """Each of the metric's rates in each group, of shape (..., rates, groups)."""
        return np.stack([rate.of(passed, self.totals) for rate in self.rates], axis=-2)

    def gap(self, passed: Floats) -> Floats:
        """The largest in size of the rates' gaps: 0 is parity, and NaN undefined."""
        rates = self.group_rates(passed)
        gaps = rates[..., PROTECTED] - rates[..., PRIVILEGED] if self.two_sided else self._spread(rates)
        return np.take_along_axis(gaps, np.abs(gaps).argmax(axis=-1, keepdims=True), axis=-1)[..., 0]

    def _spread(self, rates: Floats) -> Floats:
        largest = rates.max(axis=-1, where=self.compared, initial=-np.inf)
        smallest = rates.min(axis=-1, where=self.compared, initial=np.inf)
        return np.where(self.compared.sum(axis=-1) >= 2, largest - smallest, np.nan)

    def disparate_impact(self, passed: Floats) -> Floats:
        """The protected selection rate over the privileged, or the smallest over the largest. 1 is parity."""
        rates = SELECTION.of(passed, self.totals)
        if self.two_sided:
            return ratio(rates[..., PROTECTED], rates[..., PRIVILEGED])
        compared = self.compared.any(axis=0)
        smallest = rates.min(axis=-1, where=compared, initial=1)
        return ratio(smallest, rates.max(axis=-1, where=compared, initial=0) * (compared.sum() >= 2))

    def worst_off(self, passed: Floats) -> tuple[int, int] | None:
        """The rate with the widest gap and the group lowest in it, unless being lower is no harm."""
        rates = self.group_rates(passed)
        widest = int(np.nan_to_num(self._spread(rates)).argmax())
        lowest = int(np.where(self.compared[widest], rates[widest], np.inf).argmin())
        return (widest, lowest) if self.rates[widest].lower_is_worse else None

    @cached_property
    def sizes(self) -> Floats:
        """How much each group weighs in each rate's squared differences: (rates, groups).

        Many groups weigh by their rows. Weighed alike, the smallest would steer every flip, since one label
        moves their rates most.
        """
        if self.two_sided:
            return self.compared.astype(float)
        rows = self.rows(self.totals) * self.compared
        return np.asarray(rows / np.maximum(rows.sum(axis=-1, keepdims=True), 1))

    def centred(self, rates: Floats) -> Floats:
        """How far each compared group is from their mean, for anything of shape (..., rates, groups)."""
        defined = self.compared & ~np.isnan(rates)
        sizes = self.sizes * defined
        total = (rates * sizes).sum(axis=-1, where=defined, keepdims=True)
        return np.where(defined, rates - ratio(total, sizes.sum(axis=-1, keepdims=True)), 0.0)

    def jacobian(self, passed: Floats) -> Floats:
        """d group_rates / d passed, of shape (rates, groups, 2): a rate depends on its own group alone."""
        return np.array([rate.gradient(passed, self.totals) for rate in self.rates])

    def rate_changes(self, changes: Floats, passed: Floats) -> Floats:
        """What small changes in the tallies, (n, groups + 1, 2), do to the rates: (n, rates, groups)."""
        return np.asarray(np.einsum("pgl,rgl->prg", changes[:, :-1], self.jacobian(passed)))

    def toward_parity(self, passed: Floats, soft_passed: Floats) -> Contrast:
        """The direction in which the rates' squared differences fall fastest."""
        behind = -self.sizes * self.centred(self.group_rates(passed))
        if not behind.any():
            behind = -self.sizes * self.centred(self.group_rates(soft_passed))
        return Contrast(self, 2 * behind / (np.abs(behind).sum() or 1.0))


@dataclass(frozen=True)
class Contrast:
    """A weighted sum of group rates that rises as the model gets fairer.

    With two groups and one rate the weights are 1 and -1, and it is the gap, signed to start below zero.
    """

    fairness: Fairness
    weights: Floats  # (rates, groups)

    def value(self, passed: Floats) -> Floats:
        """One number for each model in these tallies."""
        terms = self.fairness.group_rates(passed) * self.weights
        value: Floats = terms.sum(axis=(-2, -1), where=self.weights != 0)
        return value

    def gradient(self, passed: Floats) -> Floats:
        """d value / d passed, of shape (groups, 2)."""
        gradient: Floats = np.einsum("rg,rgl->gl", self.weights, self.fairness.jacobian(passed))
        return gradient

    def hessian(self, passed: Floats) -> Floats:
        """The second derivatives, (2 groups, 2 groups). Zero unless a rate divides by the decisions."""
        blocks = [rate.hessian(passed, self.fairness.totals) for rate in self.fairness.rates]
        hessian: Floats = block_diag(*np.einsum("rg,rgkl->gkl", self.weights, np.array(blocks)))
        return hessian

"""The most accurate decision rule that is fair: pass a row if p + pull > threshold.

`p` is the row's probability of a favourable label. `pull` is what passing it adds to the groups' rates, each
at a price. With each decision softened to a sigmoid, the prices minimise a smooth convex dual:

    mean(softness * softplus((p + pull - threshold) / softness)) + the constraints' slack at those prices

A model that does not see the group can go only by the chance that a row is in each.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize

from labelflip.arrays import Bools, Floats, Sparse, sigmoid
from labelflip.learners.experiment import Experiment

_SOFTNESS = 0.02
_MAX_PRICE = 10.0  # Where the constraints conflict, the prices run to this.
_BLENDS = np.linspace(0, 1, 5)


@dataclass(frozen=True)
class FairRule:
    """Arrays have an entry for each training row. Rates are flat: every group's, for each rate in turn."""

    p: Floats
    membership: Floats | Sparse  # (rows, groups) the chance that the row is in each
    jacobian: Floats  # (rates, groups, 2) the rates' change if every row were one more pass in a cell
    threshold: float

    @classmethod
    def of(cls, experiment: Experiment) -> FairRule:
        """From the experiment's unflipped model."""
        problem, steering = experiment.problem, experiment.validation
        members = problem.membership[experiment.train][:, :-1]
        membership: Floats | Sparse = members
        if not experiment.learner.sees(problem.group_columns):
            counted, membership = np.asarray(steering.fairness.compared.any(axis=0)), np.zeros(members.shape)
            are_exclusive = (members @ counted == 1).all()
            for each in (groups := np.flatnonzero(counted)):
                membership[:, each] = (
                    (1 - membership.sum(axis=1)).clip(0)
                    if are_exclusive and each == groups[-1]
                    else _chance(experiment, members @ (np.arange(len(counted)) == each) > 0)
                )
        passed = np.maximum(experiment.baseline_tallies[0].passed[0], 1)
        jacobian = steering.fairness.jacobian(passed) * len(steering.rows)
        return cls(_chance(experiment, experiment.labels), membership, jacobian, steering.threshold)

    def pull(self, prices: Floats, *, sizes: bool = False) -> Floats:
        """Each row's pull at these prices of the rates; with `sizes`, if none cancelled out."""
        by_cell = np.einsum("rg,rgl->gl", prices.reshape(self.jacobian.shape[:2]), self.jacobian)
        unfavorable, favorable = (self.membership @ (abs(by_cell) if sizes else by_cell)).T
        return np.asarray(unfavorable + self.p * (favorable - unfavorable))

    def rates(self, prices: Floats) -> Floats:
        """The rule's rates at these prices, up to a constant."""
        return self._dual(prices)[1]

    def prices(self, matrix: Floats, bounds: Floats) -> Floats:
        """The prices of the most accurate rule for which matrix @ rates <= bounds."""

        def dual(multipliers: Floats) -> tuple[float, Floats]:
            value, rates = self._dual(-multipliers @ matrix)
            return value + float(multipliers @ bounds), bounds - matrix @ rates

        found = minimize(
            dual,
            np.zeros(len(bounds)),
            jac=True,
            bounds=[(0.0, _MAX_PRICE)] * len(bounds),
            method="L-BFGS-B",
            options={"gtol": 1e-4, "ftol": 1e-13, "maxfun": 300},
        )
        return np.asarray(-found.x @ matrix)

    def _dual(self, prices: Floats) -> tuple[float, Floats]:
        lead = (self.p + self.pull(prices) - self.threshold) / _SOFTNESS
        passes = sigmoid(lead)
        softplus = np.maximum(lead, 0) - np.log(np.maximum(passes, 1 - passes))
        by_cell = self.membership.T @ (passes[:, None] * np.column_stack([1 - self.p, self.p])) / len(lead)
        return _SOFTNESS * float(softplus.mean()), np.einsum("gl,rgl->rg", by_cell, self.jacobian).ravel()


def _chance(experiment: Experiment, outcome: Bools) -> Floats:
    """The learner's probability of this outcome, blended with the logistic regression's if that is better.

    On a small table a flexible model's own probabilities are noisy, and the flips would teach it that noise.
    """
    train = experiment.train
    own: Floats = experiment.learner.probabilities(outcome, train)[train, 1]
    if experiment.is_logistic:
        return own
    toward_linear = experiment.guide.learner.probabilities(outcome, train)[train, 1] - own
    share = min(_BLENDS, key=lambda share: np.mean((own + share * toward_linear - outcome) ** 2))
    return np.asarray(own + share * toward_linear)

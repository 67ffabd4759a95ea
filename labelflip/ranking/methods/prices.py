"""The dual of a step of the relaxed search: the goals' prices at which the next shares meet them all."""

from dataclasses import dataclass

import numpy as np

from labelflip.arrays import Floats, sigmoid

_MANY_ROWS, _SAMPLED_ROWS = 50_000, 6_000
# Prices carry over from one step of the search to the next, so a hard case need not end within one.
_MAX_TRIALS, _SOLVED = 30, 1e-5
_FIRST_DAMPING, _LEAST_DAMPING, _LEAST_CURVATURE = 1e-3, 1e-6, 1e-3
_HARDENED = 1e-5  # A share whose slope is under this part of the steepest adds next to no curvature.


@dataclass(frozen=True)
class Pricing:
    """Minimises weights' softplus(support + step * (priced effects - 1)) / step + prices' target."""

    goals: Floats  # (goals, figures)
    effects: Floats  # (rows, figures)
    weights: Floats
    support: Floats
    step: float
    target: Floats

    def prices(self, start: Floats, caps: Floats) -> Floats:
        """Between 0 and their caps, by Newton's method, damped because the goals repeat each other."""
        pricing = self._sampled(start) if len(self.weights) > _MANY_ROWS else self
        prices, damping, derivatives = start, _FIRST_DAMPING, None
        value, shares = pricing._value(prices)
        for _ in range(_MAX_TRIALS):
            gradient, bend = derivatives = derivatives or pricing._derivatives(shares)
            pull = np.abs(prices - np.clip(prices - gradient, 0, caps))
            if pull.max() < _SOLVED:
                break
            trial, free = prices.copy(), pull > 0
            trial[free] -= _newton_step(self.goals[free], bend, gradient[free], damping)
            trial = np.clip(trial, 0, caps)
            trial_value, trial_shares = pricing._value(trial)
            if trial_value < value:
                prices, value, shares, derivatives = trial, trial_value, trial_shares, None
                damping = max(damping / 4, _LEAST_DAMPING)
            else:
                damping *= 10
        return prices

    def _value(self, prices: Floats) -> tuple[float, Floats]:
        """With the rows' next shares."""
        proposed = self.support - self.step * (self.effects @ (prices @ self.goals) + 1)
        shares = sigmoid(proposed)
        softplus = np.maximum(proposed, 0) - np.log(np.maximum(shares, 1 - shares))
        return float(self.weights @ softplus / self.step + prices @ self.target), shares

    def _derivatives(self, shares: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the matrix B of the Hessian, goals B goals'."""
        moved = self.weights * shares
        slopes = self.step * moved * (1 - shares)
        live = np.flatnonzero(slopes > _HARDENED * slopes.max())
        scaled = self.effects.take(live, axis=0) * np.sqrt(slopes[live, None])
        return self.target - self.goals @ (moved @ self.effects), scaled.T @ scaled

    def _sampled(self, prices: Floats) -> Pricing:
        """A sample says how the shares follow the prices, and all the rows where they stand at these."""
        moved = self.weights * self._value(prices)[1]
        sizes = self.weights * np.sqrt(np.einsum("ij,ij->i", self.effects, self.effects)) + 1e-300
        chances = np.minimum(1, _SAMPLED_ROWS * sizes / sizes.sum())
        drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(chances)), prepend=0))
        effects, weights = self.effects[drawn], (self.weights / chances)[drawn]
        missed = moved @ self.effects - (moved / chances)[drawn] @ effects
        return Pricing(
            self.goals, effects, weights, self.support[drawn], self.step, self.target - self.goals @ missed
        )


def _newton_step(goals: Floats, bend: Floats, gradient: Floats, damping: float) -> Floats:
    """Solved among the figures, by Woodbury's identity: there is a goal for every two groups."""
    bent = goals @ bend
    added = damping * (np.einsum("ij,ij->i", bent, goals) + _LEAST_CURVATURE)
    scaled = goals / added[:, None]
    inner = np.linalg.solve(np.eye(len(bend)) + bent.T @ scaled, bent.T @ (gradient / added))
    return np.asarray(gradient / added - scaled @ inner)

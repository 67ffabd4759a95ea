"""Searches for a small set of flips by relaxing each to a share, sigmoid(support), in [0, 1].

Mirror descent minimises the sum of the shares, subject to the goals. Each step:
1. Refits with the shares as they stand, and reads the rates and the accuracy from the real decisions.
2. Linearises those through a sharpened sigmoid, which gives each flip's effect on each.
3. Asks for part of the way to each goal, and solves the dual for the prices at which the next shares, with
   support += step * (priced effects - 1), deliver that.
Support piles up on the flips that stay worth more than they cost, so most shares end near 0 or 1. Flips worth
about their cost keep middling shares, and rounding many of those can miss the goals. Hardening mends that.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from labelflip.arrays import Floats, sigmoid
from labelflip.fairness.goal import CHANCE, KEPT_LEAD, MAX_ACCURACY_LOSS
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.influence import Influence
from labelflip.progress import OnFraction
from labelflip.ranking.methods.prices import Pricing

_STEPS = 60
_FIRST_SHARE = 0.002
_FIRST_STEP, _LAST_STEP = 1.0, 10.0
_HARDENING_STEPS, _HARDENING_STEP, _HARDENING_GROWTH = 20, 3.0, 1.3
_PART_OF_THE_WAY = 0.3
_MAX_PRICE = 30.0
_FAR_OUT = -24.0  # Under half of this support, a row's share is a few in a million.


@dataclass(frozen=True)
class _Goals:
    """matrix @ (every rate of every group, the accuracy, the balanced accuracy) <= bounds"""

    matrix: Floats
    bounds: Floats

    @classmethod
    def of(cls, experiment: Experiment, allowed: float, min_accuracy: float) -> _Goals:
        matrix, bounds = experiment.safeguards.constraints(experiment.goal, allowed)
        balanced = experiment.start.balanced_accuracy
        min_balanced = 0.0 if balanced is None else CHANCE + KEPT_LEAD * (balanced - CHANCE)
        min_accuracy = max(min_accuracy, experiment.start.accuracy - MAX_ACCURACY_LOSS + 0.005)
        return cls(block_diag(matrix, -np.eye(2)), np.append(bounds, [-min_accuracy, -min_balanced]))

    @property
    def caps(self) -> Floats:
        """Where the goals conflict the prices run to these, and those on accuracy are the higher."""
        return _MAX_PRICE * np.append(np.ones(len(self.bounds) - 2), [10, 10])


class Relaxation:
    """Both stages give each training row's support: above 0 if it is in the set, higher if more needed."""

    def __init__(self, experiment: Experiment, allowed: float, min_accuracy: float, sharpness: float) -> None:
        self._goals, self._sharpness = _Goals.of(experiment, allowed, min_accuracy), sharpness
        self._model, self._may_flip = experiment.influence, experiment.may_flip
        # Rows with the same features and label keep the same share, so they are searched as one.
        self._rows, self._twin = self._model.learner.twins(np.flatnonzero(self._may_flip))
        self._counts = np.bincount(self._twin)
        self._support: Floats = np.full(len(self._rows), np.log(_FIRST_SHARE))
        self._prices: Floats = np.zeros(len(self._goals.bounds))

    def descend(self, advance: OnFraction) -> Floats:
        return self._run(np.geomspace(_FIRST_STEP, _LAST_STEP, _STEPS), 1, advance)

    def harden(self, advance: OnFraction) -> Floats:
        """Goes on, and drives every share to 0 or 1 while the prices can still make up for it."""
        return self._run(np.full(_HARDENING_STEPS, _HARDENING_STEP), _HARDENING_GROWTH, advance)

    def _run(self, steps: Floats, growth: float, advance: OnFraction) -> Floats:
        for number, step in enumerate(steps):
            advance(number / len(steps))
            self._step(step, growth)
        found = np.full(len(self._may_flip), self._support.min())
        found[self._may_flip] = self._support[self._twin]
        return found

    def _step(self, step: float, growth: float) -> None:
        goals, shares, weights = self._goals, sigmoid(self._support), self._counts / len(self._twin)
        model = self._model = self._model.after_shares(self._rows, self._counts * shares)
        # Effects are counted per training row, which puts prices near 1.
        effects = model.effects_on(partial(_changes, model), self._rows, self._sharpness, len(self._twin))
        excess = goals.matrix @ _figures(model) - goals.bounds
        target = goals.matrix @ (effects.T @ (weights * shares)) - _PART_OF_THE_WAY * excess
        support, prices = growth * self._support, self._prices
        # Most rows are soon too far out to affect the prices. Any that the new prices bring in are added.
        proposed = support - step * (effects @ (prices @ goals.matrix) + 1)
        is_near = np.zeros(len(support), dtype=bool)
        while not is_near.any() or (proposed[~is_near] > _FAR_OUT / 2).any():
            is_near |= proposed >= min(_FAR_OUT, proposed.max())
            near = np.flatnonzero(is_near)
            own = effects.take(near, axis=0), weights[near], support[near]
            prices = Pricing(goals.matrix, *own, step, target).prices(prices, goals.caps)
            proposed = support - step * (effects @ (prices @ goals.matrix) + 1)
        self._support, self._prices = proposed, prices


def _figures(model: Influence) -> Floats:
    """Every rate of every group, the accuracy and the balanced accuracy."""
    fairness, tallies = model.steering.fairness, model.tallies
    rates = fairness.group_rates(tallies.passed[0])
    rates = np.where(np.isnan(rates), np.nan_to_num(fairness.group_rates(tallies.soft[0])), rates)
    figures = model.steering.figures(tallies)[0]
    return np.append(rates, [figures.accuracy, figures.balanced_accuracy or 0.0])


def _changes(model: Influence, changes: Floats) -> Floats:
    """What changes in the tallies do to each of those figures."""
    of_rates = model.steering.fairness.rate_changes(changes, np.maximum(model.tallies.passed[0], 1))
    of_correct, by_label = changes.sum(axis=1) * [-1, 1], model.steering.totals.sum(axis=0)
    of_accuracy = of_correct.sum(axis=1) / by_label.sum()
    of_balanced = (of_correct / np.maximum(by_label, 1)).mean(axis=1)
    return np.column_stack([of_rates.reshape(len(changes), -1), of_accuracy, of_balanced])

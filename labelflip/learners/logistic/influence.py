"""What flips will do to a fitted logistic model, in terms of labels and tallies alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Bools, Floats, Ints, slope
from labelflip.fairness.evaluation import Evaluation, Tallies
from labelflip.fairness.metrics import Contrast
from labelflip.learners.logistic.learner import LogisticLearner
from labelflip.learners.logistic.solver import Fit, move

_SEARCH_TOLERANCE = 0.01  # A search moves on at once, so its refits need not be close.


@dataclass(frozen=True)
class Influence:
    """A fitted model, seen on the steering rows. Rows are positions among the training rows."""

    learner: LogisticLearner
    steering: Evaluation
    fit: Fit

    @cached_property
    def tallies(self) -> Tallies:
        return self.tally(self.steering)

    @cached_property
    def log_odds(self) -> Floats:
        return self.learner.objective.design.times(self.fit.theta)[self.learner.pattern]

    @property
    def rise_by_cell(self) -> Floats:
        """How fast each group's soft tallies, (groups, 2), rise with the log-odds of every row."""
        return self.learner.tallier(self.steering).gradients(self.fit.theta)[0, :-1]

    def tally(self, evaluation: Evaluation) -> Tallies:
        """The model's decisions and probabilities, added up over any of the experiment's evaluations."""
        return self.learner.tallier(evaluation).tally(self.fit.theta)

    def after(self, flipped: Ints) -> Influence:
        """The model refitted with these labels flipped, and no others."""
        return replace(self, fit=move(self.learner.objective, self.learner.label_sums(flipped), self.fit))

    def after_shares(self, rows: Ints, shares: Floats) -> Influence:
        """The model roughly refitted with each row's label moved by this share of a flip."""
        label_sums = self.learner.label_sums(rows, shares)
        return replace(self, fit=move(self.learner.objective, label_sums, self.fit, _SEARCH_TOLERANCE))

    def raising_effects(self, contrast: Contrast) -> Floats:
        """For each distinct row, what raising its label adds to the soft contrast."""
        return self.learner.objective.design.times(self.direction(contrast))

    def direction(self, contrast: Contrast) -> Floats:
        """H^-1 grad(soft contrast)."""
        tallier = self.learner.tallier(self.steering)
        weights = tallier.row_weights(contrast.gradient(self.tallies.soft[0]))
        gradient = tallier.design.transposed_times(weights * slope(tallier.design.times(self.fit.theta)))
        return self.fit.curvature.solve(gradient)

    def flip_effects(self, contrast: Contrast) -> Floats:
        """To first order, what flipping each training label adds to the soft contrast."""
        return self.learner.signs * self.raising_effects(contrast)[self.learner.pattern]

    def effects_on(
        self,
        figures: Callable[[Floats], Floats],
        rows: Ints,
        sharpness: float | None = None,
        scale: float = 1,
    ) -> Floats:
        """To first order, `scale` times what flipping each row adds to some figures: (rows, figures).

        `figures` turns changes in the soft tallies, (n, groups + 1, 2), into changes in them, (n, figures).
        A `sharpness` above 1 makes the soft tallies follow the decisions more closely.
        """
        learner, design = self.learner, self.learner.objective.design
        gradients = learner.tallier(self.steering).gradients(self.fit.theta, sharpness)
        steps, at = self.fit.curvature.solve(figures(gradients)) * scale, learner.pattern[rows]
        raising = design.take(at).times(steps) if len(at) < design.rows else design.times(steps).take(at, 0)
        raising *= learner.signs[rows, None]
        return raising

    def absorbed_variance(self, rows: Ints, variance: Floats, members: Bools) -> Floats:
        """For each subgroup, (subgroups, rows): how much of its variance the model's own terms take up."""
        design, (subgroup, row) = self.learner.objective.design, np.nonzero(members)
        starts = np.searchsorted(subgroup, np.arange(len(members) + 1))
        entries = (variance[row], self.learner.pattern[rows[row]], starts)
        sums = design.weighted_sums(csr_array(entries, shape=(len(members), design.rows)))
        return np.asarray((sums * self.fit.curvature.solve(sums)).sum(axis=0))

"""The effect of a single flip on a soft contrast as a series, with a bound on what the series leaves out.

Flipping a row x by s moves the coefficients by d, where H d = s x - X' (counts * r(X d)) and r is what the
sigmoid has beyond its tangent. Write u = H^-1 s x, v = H^-1 grad(contrast), and a for the weight of each
steering row in the contrast. Then:

1. Exactly, change = s x'v + sum over rows j of c_j r_j(x_j'd), with c = a - counts * X v.
2. To second order, change = s x'v + u'Mu / 2, with M = X' diag(c * sigmoid'') X: one matrix for all rows.
3. What that leaves out is bounded through leverage h = x'H^-1 x, because |x_j'u| <= sqrt(h h_j). Its two
   leading terms are the cubic part of r, at most sqrt(h) u' X' diag(|c| slope sqrt(h_j)) X u / 6, and the
   bend in d, at most |Mu| sqrt(h u' X' diag(counts slope h_j) X u) / 2, where |.| is the norm of H^-1.
4. Both are sums over j, and come mostly from the few rows of high leverage. A refit that takes only those
   rows exactly, and the others by the series, leaves out only the others' part of the sums.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from labelflip.arrays import Floats, Ints, sigmoid, slope
from labelflip.fairness.metrics import Contrast
from labelflip.learners.logistic.curvature import WholeCurvature
from labelflip.learners.logistic.design import Design
from labelflip.learners.logistic.influence import Influence
from labelflip.learners.logistic.objective import Objective
from labelflip.threads import in_parallel

_MOST_LEVERAGE = 0.5
# Covers the terms past the leading ones, which shrink by about the leverage each.
_SAFETY = 1.5


def weighted_rows(model: Influence, contrast: Contrast, first: Floats) -> list[tuple[Design, Floats]]:
    """The rows j with their c, given X v: the training rows, and then the steering rows if they differ."""
    objective, tallier = model.learner.objective, model.learner.tallier(model.steering)
    steering = tallier.row_weights(contrast.gradient(model.tallies.soft[0]))
    if tallier.design is objective.design:  # The two parts of c then mostly cancel.
        return [(objective.design, steering - objective.counts * first)]
    return [(objective.design, -objective.counts * first), (tallier.design, steering)]


@dataclass(frozen=True)
class _Rows:
    """What one set of rows brings to the sums over j."""

    design: Design
    c: Floats
    log_odds: Floats
    leverage: Floats

    @property
    def bend(self) -> Floats:
        """The second derivative of the sigmoid."""
        return -slope(self.log_odds) * np.tanh(self.log_odds / 2)

    @property
    def steepest(self) -> Floats:
        """The largest sigmoid' within a flip's reach, which bounds the next two derivatives too."""
        return slope(np.maximum(np.abs(self.log_odds) - np.sqrt(_MOST_LEVERAGE * self.leverage), 0))

    def above(self, leverage: float) -> _Rows:
        at = np.flatnonzero(self.leverage > leverage)
        return _Rows(self.design.take(at), self.c[at], self.log_odds[at], self.leverage[at])


@dataclass(frozen=True)
class Series:
    """Its vectors have an entry for each distinct training row."""

    model: Influence  # with a whole Hessian
    parts: list[_Rows]  # the training rows first
    inverse: Floats  # H^-1
    bend: Floats  # M
    first: Floats  # x'v for each distinct row: the effect of raising its label, to first order
    second: Floats  # u'Mu / 2, which is the same for raising and lowering
    bend_size: Floats  # |Mu| squared
    tally_error: Floats  # a bound on the third-order terms of a rate that divides by the decisions
    sensitivity: Floats  # a bound on the error that a refit leaves, for each unit of solver tolerance

    @classmethod
    def of(cls, model: Influence, contrast: Contrast) -> Series:
        """Its time grows with the cube of the width."""
        learner, theta, curvature = model.learner, model.fit.theta, model.fit.curvature
        if not isinstance(curvature, WholeCurvature):
            curvature = WholeCurvature.at(learner.objective, theta)
            model = replace(model, fit=replace(model.fit, curvature=curvature))
        inverse, first = curvature.root.T @ curvature.root, model.raising_effects(contrast)
        parts = [
            _Rows(design, c, design.times(theta), np.maximum(design.quadratic_forms(inverse), 0))
            for design, c in weighted_rows(model, contrast, first)
        ]
        train, counts = parts[0], learner.objective.counts
        gradients = learner.tallier(model.steering).gradients(theta)[:, :-1].reshape(len(theta), -1)
        tally_bend = gradients @ contrast.hessian(model.tallies.soft[0])
        bend = tally_bend @ gradients.T + sum(part.design.gram(part.c * part.bend) for part in parts)
        whitened = curvature.root @ bend @ inverse
        matrices: list[Callable[[], Floats]] = [
            lambda: curvature.root.T @ whitened,
            lambda: whitened.T @ whitened,
            lambda: inverse @ train.design.gram(counts * train.steepest * first**2) @ inverse,
        ]
        second, *squares = in_parallel(
            lambda matrix: train.design.quadratic_forms(matrix()), matrices, worthwhile=learner.is_large
        )
        bend_size, spread = np.maximum(squares, 0)
        tally_error = train.leverage * np.abs(train.design.times(inverse @ tally_bend)).sum(axis=1)
        sensitivity = 2 * _SAFETY * np.sqrt(spread + bend_size)
        return cls(model, parts, inverse, bend, first, second / 2, bend_size, tally_error, sensitivity)

    @property
    def leverage(self) -> Floats:
        return self.parts[0].leverage

    def error(self, rows: Ints, exact_above: float = np.inf) -> Floats:
        """The bound, if rows j above this leverage are taken exactly. It is infinite where there is none."""
        learner, train = self.model.learner, self.parts[0]
        weights = [part.steepest * (part.leverage <= exact_above) for part in self.parts]
        matrices: list[Callable[[], Floats]] = [
            lambda: np.asarray(
                sum(
                    part.design.gram(np.abs(part.c) * own * np.sqrt(part.leverage))
                    for part, own in zip(self.parts, weights, strict=True)
                )
            ),
            lambda: train.design.gram(learner.objective.counts * weights[0] * train.leverage),
        ]
        scored, leverage = train.design.take(rows), self.leverage[rows]
        cubes, fourths = in_parallel(
            lambda matrix: np.maximum(scored.quadratic_forms(self.inverse @ matrix() @ self.inverse), 0),
            matrices,
            worthwhile=learner.is_large,
        )
        error = np.sqrt(leverage) * (cubes / 6 + np.sqrt(self.bend_size[rows] * fourths) / 2)
        return np.where(leverage > _MOST_LEVERAGE, np.inf, _SAFETY * (error + self.tally_error[rows]))

    def partly_exact(self, exact_above: float) -> PartlyExact:
        """The problem of step 4."""
        whole, theta = self.model.learner.objective, self.model.fit.theta
        parts = [part.above(exact_above) for part in self.parts]
        is_exact = self.leverage > exact_above
        others = whole.design.gram(whole.counts * ~is_exact * slope(self.parts[0].log_odds))
        objective = _PartlyQuadratic(parts[0].design, whole.counts[is_exact], whole.penalty, others)
        label_sums = objective.gradient(theta[:, None], np.zeros((len(theta), 1)))[:, 0]
        return PartlyExact(objective, label_sums, self.bend, [part for part in parts if len(part.c)])


@dataclass(frozen=True)
class _PartlyQuadratic(Objective):
    others: Floats  # the Hessian of the rows that `design` lacks

    def value(self, theta: Floats, label_sums: Floats) -> Floats:
        return super().value(theta, label_sums - self.others @ theta / 2)

    def gradient(self, theta: Floats, label_sums: Floats, tolerance: float = 0.0) -> Floats:
        return super().gradient(theta, label_sums - self.others @ theta, tolerance)

    def hessian(self, theta: Floats) -> Floats:
        return super().hessian(theta) + self.others


@dataclass(frozen=True)
class PartlyExact:
    objective: Objective
    label_sums: Floats  # those that put its optimum at the model's own
    bend: Floats
    parts: list[_Rows]

    def beyond_first_order(self, moves: Floats) -> Floats:
        """The sum in step 1, for each column d."""
        sums: Floats = np.einsum("ij,ij->j", moves, self.bend @ moves) / 2
        for part in self.parts:
            steps, start = part.design.times(moves), part.log_odds
            sums += part.c @ sigmoid(start[:, None] + steps) - part.c @ sigmoid(start)
            sums -= (part.c * slope(start)) @ steps + (part.c * part.bend / 2) @ steps**2
        return sums

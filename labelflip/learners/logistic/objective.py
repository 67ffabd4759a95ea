"""The penalised log loss, with the labels kept apart.

    value    = counts' softplus(X theta) - label_sums' theta + theta' diag(penalty) theta / 2
    gradient = X' (counts * sigmoid(X theta)) - label_sums + penalty * theta
    hessian  = X' diag(counts * slope(X theta)) X + diag(penalty)

`label_sums` = X' y is the only place where labels enter: a flip adds or subtracts one row of X. Every refit
is therefore the same problem with other label sums, and many can be solved together, a column each.
"""

from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import iadd

import numpy as np

from labelflip.arrays import Floats, sigmoid, slope
from labelflip.learners.logistic.design import Design


@dataclass(frozen=True)
class Objective:
    design: Design
    counts: Floats  # (design.rows,) how many training rows have each row's features
    penalty: Floats  # (design.width,)
    may_round: bool = field(default=False, kw_only=True)  # whether a gradient may be off within a tolerance

    @cached_property
    def resolution(self) -> float:
        """Rounding in the gradient's sums hides any distance to the optimum below this."""
        return float(1e-15 * self.counts.sum() * max(1.0, 1 / float(self.penalty.max())) ** 0.5)

    def value(self, theta: Floats, label_sums: Floats) -> Floats:
        """For each column. Its logarithms cost as much as a whole gradient, so the solver seldom asks."""
        value: Floats = (theta * (self.penalty[:, None] * theta / 2 - label_sums)).sum(axis=0)
        for span, part in self.design.slices:
            z = part.times(theta)
            value += self.counts[span] @ (np.maximum(z, 0) - np.log(sigmoid(np.abs(z))))
        return value

    @cached_property
    def _single_resolution(self) -> float:
        """What exponentials in single precision add to the Newton decrement if all are off the same way."""
        return float(1e-7 * self.counts.sum() ** 0.5)

    def gradient(self, theta: Floats, label_sums: Floats, tolerance: float = 0.0) -> Floats:
        """For each column, in one pass over X."""
        # Exponentials are most of a pass over a narrow table, and take a third as long in single precision.
        precision = np.float32 if self.may_round and tolerance > self._single_resolution else np.float64
        negated = self.design.combined(-theta)

        def sums(span: slice, part: Design) -> Floats:
            # One buffer goes from -z to 1 + exp(-z) to counts * sigmoid(z).
            buffer = part.looked_up(negated)
            with np.errstate(over="ignore"):
                np.exp(buffer, out=buffer, dtype=precision)
            buffer += 1
            return part.summed_up(np.divide(self.counts[span, None], buffer, out=buffer))

        fitted = self.design.separated(reduce(iadd, self.design.over_slices(sums, theta.shape[1])))
        return self.penalty[:, None] * theta - label_sums + fitted

    def hessian(self, theta: Floats) -> Floats:
        """The second derivatives, (width, width), which do not depend on the labels."""
        hessian = self.design.gram(self.counts * slope(self.design.times(theta)))
        hessian.flat[:: len(hessian) + 1] += self.penalty
        return hessian

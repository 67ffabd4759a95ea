"""The penalised log loss, with the labels kept apart.

    value    = counts' softplus(X theta) - label_sums' theta + theta' diag(penalty) theta / 2
    gradient = X' (counts * sigmoid(X theta)) - label_sums + penalty * theta
    hessian  = X' diag(counts * slope(X theta)) X + diag(penalty)

`label_sums` = X' y is the only place where labels enter: a flip adds or subtracts one row of X. Every refit
is therefore the same problem with other label sums, and many can be solved together, a column each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labelflip.arrays import Floats, slope
from labelflip.learners.logistic.design import Design

_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True)
class Objective:
    design: Design
    counts: Floats  # (design.rows,) how many training rows have each row's features
    penalty: Floats  # (design.width,)

    @cached_property
    def resolution(self) -> float:
        """Rounding in the gradient's sums hides any distance to the optimum below this."""
        return float(1e-15 * self.counts.sum() * max(1.0, 1 / float(self.penalty.max())) ** 0.5)

    def evaluate(self, theta: Floats, label_sums: Floats) -> tuple[Floats, Floats]:
        """The value (problems,) and gradient (width, problems), in one pass over X."""
        gradient = self.penalty[:, None] * theta - label_sums
        value: Floats = np.einsum("ij,ij->j", theta, (gradient - label_sums) / 2)
        negated = self.design.combined(-theta)

        def terms(span: slice, part: Design) -> tuple[Floats, Floats]:
            # One buffer goes from -z to 1 + exp(-z) to counts * sigmoid(z).
            # On the way, softplus(z) = z + log(1 + exp(-z)).
            counts, buffer = self.counts[span], part.looked_up(negated)
            if buffer.max() > _LARGEST_EXPONENT:
                np.minimum(buffer, _LARGEST_EXPONENT, out=buffer)
            loss = -np.dot(counts, buffer)
            np.exp(buffer, out=buffer)
            buffer += 1
            loss += np.dot(counts, np.log(buffer))
            return loss, part.summed_up(np.divide(counts[:, None], buffer, out=buffer))

        sums = np.zeros_like(negated)
        for loss, own in self.design.over_slices(terms, theta.shape[1]):
            value += loss
            sums += own
        return value, gradient + self.design.separated(sums)

    def hessian(self, theta: Floats) -> Floats:
        """The second derivatives, (width, width), which do not depend on the labels."""
        hessian = self.design.gram(self.counts * slope(self.design.times(theta)))
        hessian.flat[:: len(hessian) + 1] += self.penalty
        return hessian

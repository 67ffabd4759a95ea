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
        return float(1e-15 * self.counts.sum() * max(1.0, 1 / self.penalty.max()) ** 0.5)

    def evaluate(self, theta: Floats, label_sums: Floats) -> tuple[Floats, Floats]:
        """The value (problems,) and gradient (width, problems), in one pass over X."""
        gradient = self.penalty[:, None] * theta - label_sums
        value: Floats = np.einsum("ij,ij->j", theta, (gradient - label_sums) / 2)
        negated = -theta
        for span, part in self.design.slices:
            # One buffer goes from -z to 1 + exp(-z) to counts * sigmoid(z).
            # On the way, softplus(z) = z + log(1 + exp(-z)).
            counts = self.counts[span]
            buffer = part.times(negated)
            if buffer.max() > _LARGEST_EXPONENT:
                np.minimum(buffer, _LARGEST_EXPONENT, out=buffer)
            value -= np.dot(counts, buffer)
            np.exp(buffer, out=buffer)
            buffer += 1
            value += np.dot(counts, np.log(buffer))
            np.divide(counts[:, None], buffer, out=buffer)
            gradient += part.transposed_times(buffer)
        return value, gradient

    def hessian(self, theta: Floats) -> Floats:
        """The second derivatives, (width, width), which do not depend on the labels."""
        hessian = self.design.gram(self.counts * slope(self.design.times(theta)))
        hessian.flat[:: len(hessian) + 1] += self.penalty
        return hessian

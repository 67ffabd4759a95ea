"""Models: labels in, probabilities out. A new kind of model is a `Learner` in this folder."""

from collections.abc import Callable
from typing import Protocol

from labelflip.arrays import Bools, Floats
from labelflip.options import ProblemOptions
from labelflip.problem import Problem


class Learner(Protocol):
    """A kind of model, set up on one problem's features and training rows."""

    @property
    def is_large(self) -> bool:
        """Whether a fit takes long enough to be worth a thread of its own."""

    def probabilities(self, labels: Bools) -> Floats:
        """Trains on these labels of the training rows, and predicts every row of the problem.

        The shape is (rows, 2), as from scikit-learn's `predict_proba`: unfavourable, then favourable.
        """


MakeLearner = Callable[[Problem, ProblemOptions], Learner]

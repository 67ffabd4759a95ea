"""Models: labels in, probabilities out. A new kind of model is an entry in `kinds.KINDS`."""

from collections.abc import Callable
from typing import Protocol

from labelflip.arrays import Bools, Floats, Ints
from labelflip.options import ProblemOptions
from labelflip.problem import Problem


class Learner(Protocol):
    """A kind of model, set up on one problem's features and training rows."""

    @property
    def title(self) -> str:
        """What a sentence calls it, as in "a random forest"."""

    @property
    def is_large(self) -> bool:
        """Whether a fit is worth a thread of its own."""

    def sees(self, columns: list[str]) -> bool:
        """Whether the model is known to use all of these columns."""

    def probabilities(self, labels: Bools, rows: Ints, left_out: Bools | None = None) -> Floats:
        """Trains on these labels of the training rows, less any `left_out`, and predicts these `rows`.

        The shape is as from scikit-learn's `predict_proba`, unfavourable and then favourable, with an entry
        for every row of the problem. Those that were not asked for may be NaN.
        """


MakeLearner = Callable[[Problem, ProblemOptions], Learner]

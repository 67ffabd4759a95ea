"""What every method takes and returns."""

from dataclasses import dataclass, replace

import numpy as np

from labelflip.arrays import Bools, Floats, Ints
from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import OnFraction

_ROUNDING = 1e-11


@dataclass(frozen=True)
class RankingTask:
    experiment: Experiment
    options: RankOptions
    advance: OnFraction


@dataclass(frozen=True)
class Ranking:
    order: Ints  # positions among the training rows, best first
    scores: Floats  # one for each training row, in table order
    iterated: int | None = None  # how many rows Retrain refitted
    landmarks: tuple[int, ...] = ()  # counts at which the method saw its fairest model
    avoids_flaws: bool = False  # whether the stop passes over counts at which the model has a flaw

    @classmethod
    def by_score(cls, scores: Floats) -> Ranking:
        """The rows in descending order of these scores."""
        return cls(best_first(scores), scores)

    def with_first(self, is_first: Bools) -> Ranking:
        """The same order, but with these training rows before all others."""
        first = is_first[self.order]
        return replace(self, order=np.append(self.order[first], self.order[~first]))


def best_first(scores: Floats) -> Ints:
    """Highest score first; scores that are equal within rounding go by position."""
    order = np.argsort(-scores)
    ordered = scores[order]
    drops = np.diff(ordered, prepend=ordered[:1]) < -_ROUNDING * np.abs(ordered).max(initial=0)
    by_tie_then_position: Ints = np.sort(np.cumsum(drops) * len(order) + order)
    return by_tie_then_position % max(len(order), 1)

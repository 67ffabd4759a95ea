"""The ranking methods. A new one is a file here, an entry in METHODS, and its name in `options.Method`."""

from collections.abc import Callable
from dataclasses import dataclass

from labelflip.options import Method
from labelflip.ranking.methods import (
    entropy,
    expu,
    fewest_flips,
    imp_if,
    least_harm,
    massaging,
    random,
    retrain,
)
from labelflip.ranking.order import Ranking, RankingTask


@dataclass(frozen=True)
class RankingMethod:
    title: str
    rank: Callable[[RankingTask], Ranking]
    needs_influence: bool = True  # so a logistic regression orders the rows, whichever learner finds the stop
    needs_inverse: bool = False  # of the whole Hessian, which limits the table's width
    is_slow: bool = False  # so it is queued, however small the table


METHODS: dict[Method, RankingMethod] = {
    "random": RankingMethod("Random", random.rank, needs_influence=False),
    "entropy": RankingMethod("Entropy", entropy.rank, needs_influence=False),
    "imp_if": RankingMethod("Imp-IF", imp_if.rank),
    "massaging": RankingMethod("Massaging", massaging.rank),
    "retrain": RankingMethod("Retrain", retrain.rank, needs_inverse=True, is_slow=True),
    "expu": RankingMethod("ExpU", expu.rank, needs_inverse=True, is_slow=True),
    "fewest_flips": RankingMethod("Fewest flips", fewest_flips.rank, is_slow=True),
    "least_harm": RankingMethod("Least harm", least_harm.rank, needs_influence=False, is_slow=True),
}

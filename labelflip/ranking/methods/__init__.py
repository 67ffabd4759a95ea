"""The ranking methods, a file each. All are `rank(experiment, options, report) -> Ranking`."""

from collections.abc import Callable

from labelflip.learners.experiment import Experiment
from labelflip.options import Method, RankOptions
from labelflip.progress import Report
from labelflip.ranking.methods import entropy, expu, fewest_flips, imp_if, massaging, random, retrain
from labelflip.ranking.order import Ranking

METHODS: dict[Method, Callable[[Experiment, RankOptions, Report], Ranking]] = {
    "random": random.rank,
    "entropy": entropy.rank,
    "imp_if": imp_if.rank,
    "massaging": massaging.rank,
    "retrain": retrain.rank,
    "expu": expu.rank,
    "fewest_flips": fewest_flips.rank,
}

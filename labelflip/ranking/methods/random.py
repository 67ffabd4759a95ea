"""Random: the order that any method has to beat."""

import numpy as np

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import OnFraction
from labelflip.ranking.order import Ranking


def rank(experiment: Experiment, options: RankOptions, advance: OnFraction) -> Ranking:
    return Ranking.by_score(np.random.default_rng(options.seed).random(len(experiment.train)))

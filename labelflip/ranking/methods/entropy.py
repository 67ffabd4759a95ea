"""Entropy: the rows that the model is least sure of come first."""

import numpy as np
from scipy.special import entr

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import OnFraction
from labelflip.ranking.order import Ranking


def rank(experiment: Experiment, options: RankOptions, advance: OnFraction) -> Ranking:
    smaller = np.minimum(experiment.probability_wrong, experiment.probability_right)
    return Ranking.by_score(entr(smaller) + entr(1 - smaller))

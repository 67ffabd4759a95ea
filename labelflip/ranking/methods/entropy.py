"""Entropy: the rows that the model is least sure of come first."""

import numpy as np
from scipy.special import entr

from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.objective import sigmoid
from labelflip.options import RankOptions
from labelflip.progress import Report
from labelflip.ranking.order import Ranking


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    smaller = sigmoid(-np.abs(experiment.log_odds_wrong))
    return Ranking.by_score(entr(smaller) + entr(1 - smaller))

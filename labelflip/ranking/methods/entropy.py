"""Entropy: the rows that the model is least sure of come first."""

import numpy as np
from scipy.special import entr

from labelflip.ranking.order import Ranking, RankingTask


def rank(task: RankingTask) -> Ranking:
    """Scores each row by the entropy of its predicted label."""
    smaller = np.minimum(task.experiment.probability_wrong, task.experiment.probability_right)
    return Ranking.by_score(entr(smaller) + entr(1 - smaller))

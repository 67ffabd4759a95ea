"""Random: the order that any method has to beat."""

import numpy as np

from labelflip.ranking.order import Ranking, RankingTask


def rank(task: RankingTask) -> Ranking:
    """Scores each row by a seeded uniform number."""
    return Ranking.by_score(np.random.default_rng(task.options.seed).random(len(task.experiment.train)))

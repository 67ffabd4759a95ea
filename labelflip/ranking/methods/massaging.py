"""Massaging (Kamiran and Calders): in turn, promote in the group behind and demote in the group ahead.

Promotions start with the best-scored unfavourable row and demotions with the worst-scored favourable one:
in both, the label that the model doubts most. That doubt is the score.
"""

import numpy as np

from labelflip.ranking.methods.rounds import rank_in_rounds
from labelflip.ranking.order import Ranking, RankingTask, best_first


def rank(task: RankingTask) -> Ranking:
    """Alternates between the two groups' most doubted labels. All other rows follow, by doubt."""
    experiment = task.experiment
    doubt, model = experiment.doubt, experiment.influence
    if not experiment.validation.fairness.has_one_contrast:
        return rank_in_rounds(task, lambda asked: doubt[asked.rows], doubt, by_effect=False)
    # Which group should be promoted depends on the rate: more favourable decisions lower precision.
    pull = (experiment.contrast.gradient(model.tallies.soft[0]) * model.rise_by_cell).sum(axis=1)
    # Log-odds tell apart the labels that the model is all but sure of.
    against = np.where(experiment.labels, -model.log_odds, model.log_odds)
    by_doubt = best_first(against if np.array_equal(doubt, experiment.probability_wrong) else doubt)
    sides = np.zeros(len(pull) + 1)
    sides[[pull.argmax(), pull.argmin()]] = 1, -1
    side, labels = (
        np.asarray(experiment.problem.membership @ sides)[experiment.train[by_doubt]],
        experiment.labels[by_doubt],
    )
    turn = np.full(len(by_doubt), np.inf)
    for queue in ((side > 0) & ~labels, (side < 0) & labels):
        turn[queue] = np.arange(np.count_nonzero(queue))
    return Ranking(by_doubt[np.argsort(turn, kind="stable")], doubt)

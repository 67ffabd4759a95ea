"""Massaging (Kamiran and Calders): in turn, promote in the group behind and demote in the group ahead.

Promotions start with the best-scored unfavourable row and demotions with the worst-scored favourable one:
in both, the label that the model doubts most. That doubt is the score.
"""

import numpy as np

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import Report
from labelflip.ranking.methods.rounds import rank_in_rounds
from labelflip.ranking.order import Ranking, best_first


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    doubt, validation = experiment.probability_wrong, experiment.validation
    if not validation.fairness.has_one_contrast:
        return rank_in_rounds(
            experiment, options, report, lambda ask: doubt[ask.rows], doubt, by_effect=False
        )
    # Which group should be promoted depends on the rate: more favourable decisions lower precision.
    theta = experiment.baseline.theta
    by_cell = experiment.contrast.gradient(validation.tally(theta).soft[0])
    pull = (by_cell * validation.tally_gradients(theta)[0, :-1]).sum(axis=1)
    by_doubt = best_first(experiment.log_odds_wrong)
    group, signs = experiment.problem.group[experiment.train[by_doubt]], experiment.signs[by_doubt]
    turn = np.full(len(by_doubt), np.inf)
    for queue in ((group == pull.argmax()) & (signs > 0), (group == pull.argmin()) & (signs < 0)):
        turn[queue] = np.arange(np.count_nonzero(queue))
    return Ranking(by_doubt[np.argsort(turn, kind="stable")], doubt)

"""Imp-IF: the influence function's estimate of what each flip does for the soft gap."""

from labelflip.ranking.methods.contest import Contest
from labelflip.ranking.methods.rounds import rank_toward_parity
from labelflip.ranking.order import Ranking, RankingTask


def rank(task: RankingTask) -> Ranking:
    """By effect. A flip that helps one of many groups harms another, so there a search prices the effects."""
    experiment = task.experiment
    fairness = experiment.validation.fairness
    if fairness.two_sided or fairness.has_one_contrast or experiment.goal.is_met(experiment.start):
        return by_effect(task)
    contest = Contest(task, lambda stop: stop.flips)
    contest.enter(by_effect)
    contest.search(None)
    return contest.winner()


def by_effect(task: RankingTask) -> Ranking:
    """Scores each row by its flip's effect to first order, which takes no refit."""
    return rank_toward_parity(task, lambda request: request.first_order[request.rows])

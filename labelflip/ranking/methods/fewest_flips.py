"""Fewest flips: the smallest set that can be found to reach the tolerance, most useful first.

A relaxed search proposes a ranking, and so do the simpler methods. Real refits of the logistic regression
judge them all, and the earliest stop wins. The search can fit chance in the steering rows, so it must win
by more than chance would give it.
"""

from labelflip.fairness.intervals import gap_interval
from labelflip.learners.experiment import Experiment
from labelflip.ranking.methods import expu, imp_if, massaging
from labelflip.ranking.methods.contest import Contest
from labelflip.ranking.order import Ranking, RankingTask

# In widths of the gap's 95% interval. On the benchmark's tables, savings worth up to one width of gap were
# largely lost again on test rows, and those worth two were not.
_LUCK = 1.25


def rank(task: RankingTask) -> Ranking:
    """Of several candidate rankings, the one that stops first or, if none does, the fairest."""
    if task.experiment.goal.is_met(task.experiment.start):
        return imp_if.by_effect(task)
    contest, loss = Contest(task, lambda stop: stop.flips), task.options.max_accuracy_loss
    for rival in (imp_if.by_effect, massaging.rank, expu.rank):
        contest.enter(rival)
    contest.search(loss, handicap=_luck(task.experiment) * contest.best_stop.flips)
    contest.compromise(loss)
    return contest.winner()


def _luck(experiment: Experiment) -> float:
    """The share of the flips that a search could save just by fitting chance in the steering rows."""
    fairness, gap = experiment.validation.fairness, experiment.start.gap
    interval = gap_interval(fairness, experiment.baseline_tallies[0].passed[0])
    # With many groups, the simpler methods waste far more flips than that.
    return _LUCK * (interval[1] - interval[0]) / abs(gap) if fairness.two_sided and interval and gap else 0.0

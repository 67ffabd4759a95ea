"""Imp-IF: the influence function's estimate of what each flip does for the soft gap."""

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import Report
from labelflip.ranking.methods.rounds import rank_toward_parity
from labelflip.ranking.order import Ranking


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    return rank_toward_parity(experiment, options, report, lambda ask: ask.first_order[ask.rows])

"""Imp-IF: the influence function's estimate of what each flip does for the soft gap."""

from labelflip.methods.ranking import Ranking
from labelflip.methods.rounds import rank_toward_parity
from labelflip.model.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import Report


def rank(experiment: Experiment, options: RankOptions, report: Report) -> Ranking:
    return rank_toward_parity(experiment, options, report, lambda ask: ask.first_order[ask.rows])

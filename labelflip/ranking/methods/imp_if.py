"""Imp-IF: the influence function's estimate of what each flip does for the soft gap."""

from labelflip.learners.experiment import Experiment
from labelflip.options import RankOptions
from labelflip.progress import OnFraction
from labelflip.ranking.methods.rounds import rank_toward_parity
from labelflip.ranking.order import Ranking


def rank(experiment: Experiment, options: RankOptions, advance: OnFraction) -> Ranking:
    return rank_toward_parity(experiment, options, advance, lambda request: request.first_order[request.rows])

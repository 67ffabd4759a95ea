"""Imp-IF: the influence function's estimate of what each flip does for the soft gap."""

from labelflip.ranking.methods.rounds import rank_toward_parity
from labelflip.ranking.order import Ranking, RankingTask


def rank(task: RankingTask) -> Ranking:
    """Scores each row by its flip's effect to first order, which takes no refit."""
    return rank_toward_parity(task, lambda request: request.first_order[request.rows])

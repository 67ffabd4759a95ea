"""Retrain: what each flip does for the soft gap once the model is refitted."""

from dataclasses import replace

import numpy as np

from labelflip.arrays import Floats
from labelflip.learners.logistic.single_flips import refit_effects
from labelflip.ranking.methods.rounds import ScoreRequest, rank_toward_parity
from labelflip.ranking.order import Ranking, RankingTask


def rank(task: RankingTask, weights: Floats | None = None) -> Ranking:
    """Scores each row by the effect of a refit with its label flipped, times its weight if it has one."""
    iterated = np.zeros(len(task.experiment.train), dtype=bool)

    def score(request: ScoreRequest) -> Floats:
        effects, refitted = refit_effects(
            request.model, request.contrast, request.rows, task.options.score_tolerance, request.advance
        )
        iterated[request.rows[refitted]] = True
        return effects if weights is None else effects * weights[request.rows]

    ranking = rank_toward_parity(task, score, weights)
    return replace(ranking, iterated=int(iterated.sum()))

"""Retrain: what each flip does for the soft gap once the model is refitted."""

from dataclasses import replace

import numpy as np

from labelflip.arrays import Floats
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.single_flips import refit_effects
from labelflip.options import RankOptions
from labelflip.progress import OnFraction
from labelflip.ranking.methods.rounds import ScoreRequest, rank_toward_parity
from labelflip.ranking.order import Ranking


def rank(
    experiment: Experiment, options: RankOptions, advance: OnFraction, weights: Floats | None = None
) -> Ranking:
    """Each training row's effect is multiplied by its weight, if any are given."""
    iterated = np.zeros(len(experiment.train), dtype=bool)

    def score(request: ScoreRequest) -> Floats:
        effects, refitted = refit_effects(
            request.model, request.contrast, request.rows, options.score_tolerance, request.advance
        )
        iterated[request.rows[refitted]] = True
        return effects if weights is None else effects * weights[request.rows]

    ranking = rank_toward_parity(experiment, options, advance, score, weights)
    return replace(ranking, iterated=int(iterated.sum()))

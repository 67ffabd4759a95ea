"""Ranks once where there is one gap to close, and in rounds where there are several.

With many groups or two rates, the way to parity turns as labels are flipped. A round refits the model and
has the method order a queue of candidates for each group and label. It then takes, flip by flip, from the
queue whose head most lowers the rates' squared differences, as far as the linear prediction can be trusted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.fairness.metrics import Contrast
from labelflip.learners.logistic.influence import Influence
from labelflip.progress import OnFraction, part_of
from labelflip.ranking.order import Ranking, RankingTask, best_first

_MAX_ROUNDS = 150
_PATIENCE = 20
_QUEUE_SHARE = 0.04
_MIN_QUEUE = 4
# A round ends when it expects to leave this share of the squared differences.
_ROUND_LEAVES = 0.5


@dataclass(frozen=True)
class ScoreRequest:
    """A request to a method to score some training rows against a model."""

    model: Influence
    contrast: Contrast
    first_order: Floats  # every training row's first-order effect on the contrast
    rows: Ints
    advance: OnFraction


Scorer = Callable[[ScoreRequest], Floats]


def rank_toward_parity(task: RankingTask, score: Scorer, weights: Floats | None = None) -> Ranking:
    """Orders the rows by `score`: at once if there is one gap to close, and otherwise in rounds."""
    model, contrast = task.experiment.influence, task.experiment.contrast
    if not contrast.fairness.has_one_contrast:
        return rank_in_rounds(task, score, weights)
    effects = model.flip_effects(contrast)
    return Ranking.by_score(
        score(ScoreRequest(model, contrast, effects, np.arange(len(effects)), task.advance))
    )


def rank_in_rounds(
    task: RankingTask, score: Scorer, weights: Floats | None, *, by_effect: bool = True
) -> Ranking:
    """Each round scores a shortlist, chosen by `weights`, times the first-order effect if `by_effect`."""
    experiment, advance = task.experiment, task.advance
    validation, model, total = experiment.validation, experiment.influence, len(experiment.train)
    cell = np.where(experiment.may_flip, experiment.problem.strata(experiment.train), -1)
    cells = [np.flatnonzero(cell == value) for value in np.unique(cell[experiment.may_flip])]
    is_open, scores, chosen = np.ones(total, dtype=bool), np.zeros(total), np.zeros(0, dtype=np.int64)
    best_gap, best_count, best_round = np.inf, 0, 0
    for number in range(_MAX_ROUNDS + 1):
        contrast = validation.toward_parity(model.tallies)
        effects = model.flip_effects(contrast)
        (figures,) = validation.figures(model.tallies)
        gap = np.inf if experiment.safeguards.flaw(figures) else experiment.goal.unfairness(figures)
        if gap < best_gap:
            best_gap, best_count, best_round = gap, len(chosen), number
        is_spent = number in (best_round + _PATIENCE, _MAX_ROUNDS) or not is_open[experiment.may_flip].any()
        if is_spent or experiment.goal.allows(gap):
            break
        promise = (effects if by_effect else 1.0) * (np.ones(total) if weights is None else weights)
        queues = [
            _shortlist(rows[is_open[rows]], promise, len(rows)) for rows in cells if is_open[rows].any()
        ]
        shortlist = np.concatenate(queues)
        span = part_of(advance, 0.7 * number / _MAX_ROUNDS, 0.7 * (number + 1) / _MAX_ROUNDS)
        span(0)
        scores[shortlist] = score(ScoreRequest(model, contrast, effects, shortlist, span))
        batch = _fill_round(model, [queue[best_first(scores[queue])] for queue in queues])
        if len(batch) == 0:
            break
        is_open[batch], chosen = False, np.append(chosen, batch)
        model = model.after(chosen)
    rest = np.flatnonzero(is_open)
    if len(rest):
        scores[rest] = score(ScoreRequest(model, contrast, effects, rest, part_of(advance, 0.7, 1)))
    return Ranking(
        np.append(chosen, rest[best_first(scores[rest])]),
        scores,
        landmarks=(best_count,),
        avoids_flaws=not validation.fairness.two_sided,
    )


def _shortlist(rows: Ints, promise: Floats, cell_size: int) -> Ints:
    size = max(_MIN_QUEUE, int(_QUEUE_SHARE * cell_size))
    return np.sort(rows[best_first(promise[rows])[:size]])


def _fill_round(model: Influence, queues: list[Ints]) -> Ints:
    fairness, tallies, rows = model.steering.fairness, model.tallies, np.concatenate(queues)
    soft, figures = tallies.soft[0], fairness.compared.size

    def weighed(rates: Floats) -> Floats:
        return (np.sqrt(fairness.sizes) * fairness.centred(rates)).reshape(-1, figures)

    moves = model.effects_on(lambda by: weighed(fairness.rate_changes(by, soft)), rows)
    half_squares = np.einsum("ij,ij->i", moves, moves) / 2
    ends = np.cumsum([len(queue) for queue in queues])
    heads = np.append(0, ends[:-1])
    differences = weighed(fairness.group_rates(tallies.passed))[0]
    goal = _ROUND_LEAVES * (differences @ differences)
    taken = []
    while len(heads) and differences @ differences > goal:
        changes = moves[heads] @ differences + half_squares[heads]
        queue = changes.argmin()
        if changes[queue] >= 0:
            break
        taken.append(heads[queue])
        differences += moves[heads[queue]]
        heads[queue] += 1
        if heads[queue] == ends[queue]:
            heads, ends = np.delete(heads, queue), np.delete(ends, queue)
    return np.asarray(rows[np.array(taken, dtype=np.int64)])

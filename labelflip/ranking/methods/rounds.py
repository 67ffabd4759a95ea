"""Ranks once where there is one gap to close, and in rounds where there are several.

With many groups or two rates, the way to parity turns as labels are flipped. A round refits the model and
has the method order a queue of candidates for each group and label. It then takes, flip by flip, from the
queue whose head most lowers the rates' squared differences, as far as the linear prediction can be trusted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from labelflip.arrays import Floats, Ints
from labelflip.fairness.evaluation import Tallies
from labelflip.fairness.metrics import Contrast
from labelflip.learners.experiment import Experiment
from labelflip.learners.logistic.solver import Fit, move
from labelflip.options import RankOptions
from labelflip.progress import Report, part_of
from labelflip.ranking.order import Ranking, best_first

_MAX_ROUNDS = 150
_PATIENCE = 20
_QUEUE_SHARE = 0.04
_MIN_QUEUE = 4
# A round ends when it expects to leave this share of the squared differences.
_ROUND_LEAVES = 0.5


@dataclass(frozen=True)
class Ask:
    """A request to a method to score some training rows against a model."""

    model: Fit
    contrast: Contrast
    first_order: Floats  # every training row's first-order effect on the contrast
    rows: Ints
    report: Report


Scorer = Callable[[Ask], Floats]


def rank_toward_parity(
    experiment: Experiment, options: RankOptions, report: Report, score: Scorer, weights: Floats | None = None
) -> Ranking:
    if not experiment.validation.fairness.has_one_contrast:
        return rank_in_rounds(experiment, options, report, score, weights)
    model, contrast, rows = experiment.baseline, experiment.contrast, np.arange(len(experiment.train))
    return Ranking.by_score(
        score(Ask(model, contrast, experiment.flip_effects(model, contrast), rows, report))
    )


def rank_in_rounds(
    experiment: Experiment,
    options: RankOptions,
    report: Report,
    score: Scorer,
    weights: Floats | None,
    *,
    by_effect: bool = True,
) -> Ranking:
    """Candidates are shortlisted by their `weights`, times their first-order effect if `by_effect`."""
    validation, model, total = experiment.validation, experiment.baseline, len(experiment.train)
    cell = 2 * experiment.problem.group[experiment.train].astype(np.int64) + (experiment.signs < 0)
    cells = [np.flatnonzero(cell == value) for value in np.unique(cell)]
    is_open, scores, chosen = np.ones(total, dtype=bool), np.zeros(total), np.zeros(0, dtype=np.int64)
    best_gap, best_count, best_round = np.inf, 0, 0
    for number in range(_MAX_ROUNDS + 1):
        tallies = validation.tally(model.theta)
        contrast = validation.toward_parity(tallies)
        effects = experiment.flip_effects(model, contrast)
        gap = abs(validation.fairness.gap(tallies.passed)[0])
        if gap < best_gap:
            best_gap, best_count, best_round = gap, len(chosen), number
        if gap <= options.tolerance or number in (best_round + _PATIENCE, _MAX_ROUNDS) or not is_open.any():
            break
        promise = (effects if by_effect else 1.0) * (np.ones(total) if weights is None else weights)
        queues = [
            _shortlist(rows[is_open[rows]], promise, len(rows)) for rows in cells if is_open[rows].any()
        ]
        shortlist = np.concatenate(queues)
        span = part_of(report, 0.7 * number / _MAX_ROUNDS, 0.7 * (number + 1) / _MAX_ROUNDS)
        span(0)
        scores[shortlist] = score(Ask(model, contrast, effects, shortlist, span))
        batch = _fill_round(
            experiment, model, tallies, [queue[best_first(scores[queue])] for queue in queues]
        )
        if len(batch) == 0:
            break
        is_open[batch], chosen = False, np.append(chosen, batch)
        model = move(experiment.objective, experiment.label_sums(chosen), model)
    rest = np.flatnonzero(is_open)
    if len(rest):
        scores[rest] = score(Ask(model, contrast, effects, rest, part_of(report, 0.7, 1)))
    return Ranking(np.append(chosen, rest[best_first(scores[rest])]), scores, landmarks=(best_count,))


def _shortlist(rows: Ints, promise: Floats, cell_size: int) -> Ints:
    size = max(_MIN_QUEUE, int(_QUEUE_SHARE * cell_size))
    return np.sort(rows[best_first(promise[rows])[:size]])


def _fill_round(experiment: Experiment, model: Fit, tallies: Tallies, queues: list[Ints]) -> Ints:
    validation, fairness = experiment.validation, experiment.validation.fairness
    rows = np.concatenate(queues)
    gradients = np.einsum(
        "pgl,rgl->prg", validation.tally_gradients(model.theta)[:, :-1], fairness.jacobian(tallies.soft[0])
    )
    influence = model.curvature.solve(fairness.centred(gradients).reshape(len(model.theta), -1))
    moves = experiment.objective.design.take(experiment.pattern[rows]).times(influence)
    moves *= experiment.signs[rows, None]
    half_squares = np.einsum("ij,ij->i", moves, moves) / 2
    ends = np.cumsum([len(queue) for queue in queues])
    heads = np.append(0, ends[:-1])
    differences = fairness.centred(fairness.group_rates(tallies.passed[0])).ravel()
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
    return rows[np.array(taken, dtype=np.int64)]

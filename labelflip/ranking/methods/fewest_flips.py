"""Fewest flips: the smallest set that can be found to reach the tolerance, most useful first.

A few relaxed searches propose rankings, and so do the simpler methods. Real refits judge them all, so the
winner never needs more flips than those methods do.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from labelflip.arrays import Floats
from labelflip.fairness.goal import is_within
from labelflip.progress import part_of
from labelflip.ranking.methods import expu, imp_if, massaging
from labelflip.ranking.methods.relaxation import find_support
from labelflip.ranking.order import Ranking, RankingTask, best_first
from labelflip.ranking.trajectory import FlipCurve
from labelflip.results import Stop

_RIVALS = (imp_if, massaging, expu)
# Sharpness, the share of the tolerance to aim at, and accuracy to keep in hand. Rounding the shares moves
# the figures a little, so the retries leave more room. None is derived: `benchmarks.methods` shows what
# another setting does to the flips and the test gap.
_SEARCHES = ((8.0, 0.9, 0.0003), (4.0, 0.9, 0.0003))
_RETRIES = ((6.0, 0.7, 0.001), (12.0, 0.5, 0.002))
_COMPROMISES = 4


def rank(task: RankingTask) -> Ranking:
    """Of several candidate rankings, the one that stops first or, if none does, the fairest."""
    experiment, options = task.experiment, task.options
    baseline, loss = experiment.baseline.validation, options.max_accuracy_loss
    if is_within(baseline.gap, options.tolerance):
        return imp_if.rank(task)
    judged: list[tuple[Stop, Ranking]] = []

    def judge(propose: Callable[[RankingTask], Ranking]) -> Stop:
        # How many candidates it will take is not known, so each takes a third of what is left.
        span = part_of(task.advance, 1 - (2 / 3) ** len(judged), 1 - (2 / 3) ** (len(judged) + 1))
        ranking = replace(propose(replace(task, advance=span)), avoids_chance=True)
        stop = FlipCurve(experiment, ranking, options, lambda: span(1)).find_stop(ranking.landmarks)
        judged.append((stop, ranking))
        return stop

    def search(sharpness: float, gap: float, margin: float) -> Stop:
        min_accuracy = 0.0 if loss is None else baseline.accuracy - loss + min(margin, loss / 2)
        return judge(lambda part: _by_support(find_support(part, gap, min_accuracy, sharpness)))

    for sharpness, aim, margin in _SEARCHES:
        search(sharpness, aim * options.tolerance, margin)
    for sharpness, aim, margin in _RETRIES:
        if not any(stop.reached for stop, _ in judged):
            search(sharpness, aim * options.tolerance, margin)
    for method in _RIVALS:
        judge(method.rank)
    # Goals that conflict make a search erratic, so bisect for the smallest gap that does not conflict.
    too_small = options.tolerance
    for _ in range(_COMPROMISES):
        if (fairest := min(_demerit(stop)[0] for stop, _ in judged)) > 0:
            gap = (too_small + fairest) / 2
            if _demerit(search(6.0, gap, 0.0005))[0] > gap:
                too_small = gap
    stop, best = min(judged, key=lambda each: _demerit(each[0]))
    return Ranking(best.order, best.scores, landmarks=(stop.flips,), avoids_chance=True)


def _by_support(support: Floats) -> Ranking:
    # With several gaps to close, the band may be open for only a few counts near the set's size.
    size = np.count_nonzero(support > 0)
    around = (min(len(support), round(size * (1 + percent / 100))) for percent in (-2, -1, 0, 1, 2, 4))
    return Ranking(best_first(support), support, landmarks=tuple(around))


def _demerit(stop: Stop) -> tuple[float, int]:
    return 0.0 if stop.reached else abs(stop.validation.gap or 0.0), stop.flips

"""The time and memory that a job will take, judged before any model is fitted."""

from typing import Literal

from labelflip.fairness.metrics import RATES
from labelflip.learners.logistic.encoding import distinct_rows
from labelflip.learners.logistic.single_flips import plainly_refits_every_row
from labelflip.options import RankOptions
from labelflip.problem import BlockFeature, CategoryFeature, Problem
from labelflip.ranking.methods import METHODS
from labelflip.threads import thread_count

Size = Literal["quick", "small", "long"]

# Numbers read, over all refits. Adult comes to a quarter of this, and takes under a second.
_QUICK_WORK = 1e9
_SEARCH_PASSES = 5_000  # Over each row's effect on each rate, as Imp-IF prices many groups' rates.
_VOTE_PASSES = 3_000  # Finding the annotators who lean takes about as long.

# Seconds on one core. Each is under half of the fastest that the benchmarks have seen.
_REFIT_ROW, _REFIT_NUMBER = 1e-8, 1e-10
_FIT_ROW = {"boosted_trees": 1e-6, "random_forest": 1e-5, "neural_network": 3e-6}
_SMALL_SECONDS = 1
_LEAST_FITS = 6  # Three folds, before and after flipping.
_ROW_BYTES, _CELL_BYTES = 400, 24  # Generated tables took 550 or more for a row, and 35 or more for a cell.


def size_of(problem: Problem, options: RankOptions) -> Size:
    """A quick job should end within a few seconds. A small one has as small a table, but a slower method."""
    has_rounds = len(problem.groups) > 2 or len(RATES[options.metric]) > 1
    refits = _points(options) + (500 if has_rounds else 100)
    work = refits * (len(problem.favorable) * (_numbers(problem) + 10) + problem.width**2)
    if len(problem.groups) > 2:
        work += _SEARCH_PASSES * len(problem.favorable) * len(problem.groups) * len(RATES[options.metric])
    work += _VOTE_PASSES * (0 if problem.votes is None else len(problem.votes.row))
    is_slow = METHODS[options.method].is_slow or options.boosted_trees or options.model.kind != "logistic"
    if work > _QUICK_WORK or (is_slow and why_too_slow(problem, options, _SMALL_SECONDS)):
        return "long"
    return "small" if is_slow else "quick"


def least_bytes(problem: Problem) -> int:
    """Less memory than a job will take."""
    return len(problem.role) * (_ROW_BYTES + _CELL_BYTES * _numbers(problem))


def why_too_slow(problem: Problem, options: RankOptions, seconds: float) -> str | None:
    """The cause and the remedy, if the job plainly cannot end in this time on this machine."""
    rows, model = problem.row_counts.train, options.model
    if model.kind != "logistic":
        size = min(1, (model.params.n_estimators or 100) / 100)
        if _LEAST_FITS * rows * size * _FIT_ROW[model.kind] > seconds * thread_count():
            return f"It refits {model.kind} many times on {rows:,} rows. Use a sample, or the logistic model"
        return None
    levels = sum(len(f.levels) for f in problem.features if isinstance(f, CategoryFeature))
    is_crowded = plainly_refits_every_row(rows, levels)
    refits_all = METHODS[options.method].needs_inverse and (is_crowded or options.score_tolerance == 0)

    def fits(distinct: int) -> bool:
        refit = distinct * (_REFIT_ROW + _REFIT_NUMBER * _numbers(problem))
        return (min(_points(options), rows) + refits_all * distinct) * refit <= seconds * thread_count()

    if fits(rows) or fits(min(rows, len(distinct_rows(problem.features, len(problem.role))[1]))):
        return None
    if not refits_all:
        return f"It refits {_points(options):,} times on {rows:,} rows. Ask for fewer trajectory points"
    cause = "with so few rows for each category" if is_crowded else "with a score_tolerance of 0"
    return f"{options.method} refits for each of {rows:,} rows {cause}. Use the method imp_if"


def _points(options: RankOptions) -> int:
    return len(set(options.trajectory.flips or ())) or options.trajectory.points


def _numbers(problem: Problem) -> int:
    return sum(f.values.shape[1] if isinstance(f, BlockFeature) else 1 for f in problem.features)

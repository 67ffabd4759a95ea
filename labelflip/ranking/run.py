"""One ranking job, from a problem to its result."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from labelflip.arrays import Ints
from labelflip.errors import ModelError
from labelflip.findings import carry_over, notices
from labelflip.findings.explanation import Explanation, explain
from labelflip.learners.experiment import Experiment, compared_groups
from labelflip.learners.logistic.encoding import Encoder
from labelflip.options import RankOptions
from labelflip.problem import BlockFeature, CategoryFeature, Problem, Role
from labelflip.progress import Progress, Report, Stages, part_of
from labelflip.ranking.methods import METHODS
from labelflip.ranking.order import Ranking
from labelflip.ranking.trajectory import Path
from labelflip.results import FlipCounts, Holdout, Point, RankingHead, Result, RowCounts, Stop
from labelflip.threads import one_blas_thread, side_by_side

_HEAD_ROWS = 1_000
_SLOW_METHODS = ("retrain", "expu", "fewest_flips")
_QUICK_WORK = 1e9


@dataclass(frozen=True)
class Outcome:
    result: Result
    # Every training row, best first. Columns: rank, index, id, score, label, suggested_label, group and
    # probability_wrong.
    ranking: pl.DataFrame


def is_quick(problem: Problem, options: RankOptions) -> bool:
    """Whether the job should end within a few seconds."""
    dense = sum(f.values.shape[1] if isinstance(f, BlockFeature) else 1 for f in problem.features)
    width = dense + sum(len(f.levels) for f in problem.features if isinstance(f, CategoryFeature))
    has_rounds = len(problem.groups) > 2 or options.metric == "equalized_odds"
    points = len(options.trajectory.flips or ()) or options.trajectory.points
    refits = points + (500 if has_rounds else 100)
    work = refits * (len(problem.favorable) * (dense + 10) + width**2)
    return options.method not in _SLOW_METHODS and not options.boosted_trees and work <= _QUICK_WORK


def run_ranking(problem: Problem, options: RankOptions, progress: Progress | None = None) -> Outcome:
    rehearses = options.holdout > 0 and not (problem.role == Role.TEST).any()
    ranking_share = 10 if options.method in _SLOW_METHODS else 1
    shares = {"encode": 0.3, "fit": 0.5, "rank": ranking_share, "trajectory": 2, "findings": 1}
    stages = Stages(
        {**shares, "rehearsal": ranking_share * rehearses, "carry_over": 0.2 + 5 * options.boosted_trees},
        progress,
    )
    with one_blas_thread():
        with stages.run("encode"):
            encoder = Encoder.of(problem.features, len(problem.favorable))
        with stages.run("fit"):
            experiment = Experiment.of(problem, options, encoder)
            baseline = experiment.baseline_point()

        def rank_and_trace() -> tuple[Ranking, Stop, list[Point]]:
            with stages.run("rank") as report:
                ranking, path, stop = _rank_and_stop(experiment, options, report)
            with stages.run("trajectory") as report:
                return ranking, *path.trace(stop, report)

        def rehearse_and_explain() -> tuple[Holdout | None, Explanation, Experiment | None]:
            holdout = None
            if rehearses:
                with stages.run("rehearsal") as report:
                    holdout = _rehearse(problem, options, encoder, report)
            with stages.run("findings"):
                return holdout, explain(experiment, options.seed), carry_over.group_blind(problem, options)

        (ranking, stop, trajectory), (holdout, explanation, blind) = side_by_side(
            rank_and_trace, rehearse_and_explain, worthwhile=experiment.is_large
        )
        flipped = ranking.order[: stop.flips]
        with stages.run("carry_over"):
            others = [carry_over.without_group(blind, flipped)] if blind else []
            if options.boosted_trees:
                others.append(carry_over.boosted_trees(experiment, options, flipped))

    said = [
        *problem.notices,
        *notices.about_baseline(experiment, baseline, options.tolerance),
        *notices.about_stop(stop, options),
        *notices.about_unseen_rows(holdout or Holdout(baseline=baseline, stop=stop), options.tolerance),
        *(notice for other in others for notice in notices.about_carry_over(other, baseline, stop, options)),
        *([notices.NO_REHEARSAL] if rehearses and holdout is None else []),
    ]
    table = _ranking_table(experiment, ranking)
    head = table["index"][:_HEAD_ROWS].to_list()
    result = Result(
        rows=row_counts(problem),
        features=[feature.name for feature in problem.features],
        groups=problem.groups,
        notices=said,
        ranking=RankingHead(total=len(table), indices=head, iterated=ranking.iterated),
        baseline=baseline,
        stop=stop,
        trajectory=trajectory,
        holdout=holdout,
        flipped=flip_counts(experiment, flipped),
        carry_over=others,
        subgroups=explanation.subgroups,
        proxies=explanation.proxies,
        timings=stages.seconds,
    )
    return Outcome(result, table)


def _rank_and_stop(
    experiment: Experiment, options: RankOptions, report: Report
) -> tuple[Ranking, Path, Stop]:
    ranking = METHODS[options.method](experiment, options, part_of(report, 0, 0.9))
    path = Path(experiment, ranking.order, options, lambda _: report(0.9))
    return ranking, path, path.find_stop(ranking.landmarks)


def _rehearse(problem: Problem, options: RankOptions, encoder: Encoder, report: Report) -> Holdout | None:
    train = np.flatnonzero(problem.role == Role.TRAIN)
    # A stream of its own keeps the split independent of the random method's order.
    shuffled = np.random.default_rng([options.seed, 1]).permutation(train)
    role = problem.role.copy()
    role[shuffled[: max(1, round(options.holdout * len(train)))]] = Role.TEST
    if len(np.unique(problem.favorable[role == Role.TRAIN])) < 2:
        return None
    try:
        experiment = Experiment.of(replace(problem, role=role), options, encoder, compared_groups(problem))
        baseline = experiment.baseline_point()
        _, path, stop = _rank_and_stop(experiment, options, report)
    except ModelError:
        return None
    return Holdout(baseline=baseline, stop=path.with_test_intervals(stop))


def _ranking_table(experiment: Experiment, ranking: Ranking) -> pl.DataFrame:
    order = ranking.order
    return (
        experiment.problem.rows[experiment.train[order]]
        .with_columns(
            rank=np.arange(1, len(order) + 1),
            score=ranking.scores[order],
            probability_wrong=experiment.probability_wrong[order],
        )
        .select("rank", "index", "id", "score", "label", "suggested_label", "group", "probability_wrong")
    )


def row_counts(problem: Problem) -> RowCounts:
    train, validation, test = np.bincount(problem.role, minlength=len(Role)).tolist()
    no_group = int(np.count_nonzero(problem.group < 0))
    return RowCounts(
        train=train, validation=validation, test=test, left_out=problem.left_out, no_group=no_group
    )


def flip_counts(experiment: Experiment, flipped: Ints) -> list[FlipCounts]:
    names = [*experiment.problem.groups, None]
    group = experiment.problem.group[experiment.train[flipped]].astype(np.int64) % len(names)
    counts = np.bincount(2 * group + (experiment.signs[flipped] < 0), minlength=2 * len(names)).reshape(-1, 2)
    return [
        FlipCounts(group=name, to_favorable=up, to_unfavorable=down)
        for name, (up, down) in zip(names, counts.tolist(), strict=True)
        if name is not None or up or down
    ]

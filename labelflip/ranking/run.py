"""One ranking job, from a problem to its result."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from labelflip.errors import LimitError, ModelError, OptionsError
from labelflip.findings import notices
from labelflip.findings.annotators import Annotators
from labelflip.findings.carry_over import OtherModels, carry_over, other_models
from labelflip.findings.conclusion import conclude
from labelflip.findings.explanation import explain
from labelflip.findings.side_effects import side_effects
from labelflip.learners import MakeLearner
from labelflip.learners.estimator import originals
from labelflip.learners.experiment import Experiment
from labelflip.learners.kinds import KINDS
from labelflip.learners.logistic.encoding import Encoder
from labelflip.learners.logistic.learner import LogisticLearner
from labelflip.learners.suggestions import with_suggestions
from labelflip.options import RankOptions
from labelflip.problem import Problem, Role
from labelflip.progress import OnFraction, OnStage, Stages, part_of
from labelflip.ranking.budgeted import BudgetedCurve
from labelflip.ranking.methods import METHODS
from labelflip.ranking.order import RankingTask
from labelflip.ranking.trajectory import FlipCurve
from labelflip.results import AboutVotes, Holdout, Point, Proxy, RankingHead, Result, Stop, Subgroup
from labelflip.threads import one_blas_thread, side_by_side

_HEAD_ROWS = 1_000


@dataclass(frozen=True)
class _Findings:
    """What does not depend on the ranking, and so is worked out beside it."""

    models: OtherModels
    subgroups: list[Subgroup]
    proxies: list[Proxy]
    about_votes: AboutVotes


def check_options(problem: Problem, options: RankOptions) -> None:
    """Raises OptionsError if the ranking's own options do not fit the problem."""
    if (most := max(options.trajectory.flips or [0])) > (rows := problem.row_counts.train):
        raise OptionsError(
            "too_many_flips",
            f"trajectory.flips asks for {most:,} flips, but there are only {rows:,} training rows.",
        )
    if METHODS[options.method].needs_inverse and problem.width > (widest := problem.limits.max_dense_width):
        raise LimitError(
            "max_dense_width",
            f"The features make {problem.width:,} encoded columns, and {options.method} takes at most "
            f"{widest:,}. Use the method imp_if, exclude the widest, or raise the limit max_dense_width.",
        )
    asked = len(set(options.trajectory.flips or ()))
    if options.model.kind != "logistic" and asked > options.max_refits:
        raise OptionsError(
            "too_many_refits",
            f"trajectory.flips asks for {asked:,} refits, but max_refits is {options.max_refits:,}. "
            "Ask for fewer counts, or raise it.",
        )


def run_ranking(
    problem: Problem,
    options: RankOptions,
    progress: OnStage | None = None,
    learner: MakeLearner | None = None,
) -> tuple[Result, pl.DataFrame]:
    """Ranks the training labels, finds the stop, and checks what holds on unseen rows and for other models.

    Gives the result, and every training row, best first. Every figure comes from refits of `learner`, by
    default the options' kind of model. Raises ModelError if that is of no use before any flip.
    """
    check_options(problem, options)
    rehearses = options.holdout > 0 and not (problem.role == Role.TEST).any()
    make = learner or KINDS[options.model.kind]
    is_logistic = learner is None and options.model.kind == "logistic"
    ranking_share = 3 if not is_logistic else 10 if METHODS[options.method].is_slow else 1
    shares = {"encode": 0.3 * is_logistic, "fit": 0.5, "rank": ranking_share, "trajectory": 2, "findings": 1}
    shares |= {"rehearsal": ranking_share * rehearses, "carry_over": 0.2 + 5 * options.boosted_trees}
    stages = Stages(shares, progress)
    with one_blas_thread():
        with stages.run("encode"):
            # The rehearsal has the same features, so it shares their encoding.
            same = make
            if is_logistic:
                same = partial(LogisticLearner.of, encoder=Encoder.of(problem.features, len(problem.role)))
        with stages.run("fit"):
            experiment = with_suggestions(Experiment.of(problem, options, same))
            baseline = experiment.baseline

        def rank_and_trace() -> tuple[FlipCurve, Stop, list[Point]]:
            with stages.run("rank") as advance:
                curve, stop = _rank_and_stop(experiment, options, advance)
            with stages.run("trajectory") as advance:
                return curve, *curve.trace(stop, advance)

        def rehearse_and_explain() -> tuple[Holdout | None, _Findings]:
            holdout = None
            if rehearses:
                with stages.run("rehearsal") as advance:
                    holdout = _rehearse(experiment, options, same, advance)
            with stages.run("findings"):
                models = other_models(problem, options, make)
                return holdout, _Findings(models, *explain(experiment), Annotators(experiment).report())

        (curve, stop, trajectory), (holdout, found) = side_by_side(
            rank_and_trace, rehearse_and_explain, worthwhile=experiment.learner.is_large
        )
        ranking, flipped = curve.ranking, curve.order[: stop.flips]
        with stages.run("carry_over"):
            others, effects = side_by_side(
                lambda: [carry_over(name, other, flipped) for name, other in found.models.items()],
                lambda: side_effects(experiment, flipped),
                worthwhile=experiment.learner.is_large,
            )

    conclusion = conclude(baseline, stop, holdout, experiment.goal)
    unseen = notices.about_unseen_rows(holdout or Holdout(baseline=baseline, stop=stop), experiment.goal)
    said = [
        *problem.notices,
        *notices.about_baseline(experiment),
        *notices.about_annotators(found.about_votes, baseline),
        *notices.about_stop(experiment, stop, curve.points.values(), options),
        *notices.about_side_effects(effects),
        *(() if conclusion.holds else unseen),
        *(notice for other in others for notice in notices.about_carry_over(other, baseline, stop, options)),
        *([notices.NO_REHEARSAL] if rehearses and holdout is None else []),
    ]
    rows = experiment.ranked_rows(ranking.order, ranking.scores, experiment.doubt)
    head = rows["index"][:_HEAD_ROWS].to_list()
    result = Result(
        **dict(found.about_votes),
        model=experiment.learner.title,
        rows=problem.row_counts,
        features=[feature.name for feature in problem.features],
        groups=problem.groups,
        left_out_groups=experiment.left_out_groups,
        notices=said,
        ranking=RankingHead(total=len(rows), indices=head, iterated=ranking.iterated),
        baseline=baseline,
        stop=stop,
        trajectory=trajectory,
        holdout=holdout,
        flipped=experiment.flip_counts(flipped),
        carry_over=others,
        subgroups=found.subgroups,
        proxies=found.proxies,
        conclusion=conclusion,
        side_effects=effects,
        timings=stages.seconds,
    )
    return result, rows.insert_column(0, pl.Series("rank", np.arange(1, len(rows) + 1)))


def _rank_and_stop(
    experiment: Experiment, options: RankOptions, advance: OnFraction
) -> tuple[FlipCurve, Stop]:
    method = METHODS[options.method]
    guide = experiment.guide if method.needs_influence else experiment
    ranked = 0.9 if experiment.is_logistic else 0.3  # The rest of the time goes on finding the stop.
    ranking = method.rank(RankingTask(guide, options, part_of(advance, 0, ranked)))
    searching = part_of(advance, ranked, 1)
    curve = (FlipCurve if experiment.is_logistic else BudgetedCurve)(
        experiment, ranking, options, lambda: searching(min(1, len(experiment.tried) / options.max_refits))
    )
    return curve, curve.find_stop(ranking.landmarks)


def _rehearse(
    whole: Experiment, options: RankOptions, make: MakeLearner, advance: OnFraction
) -> Holdout | None:
    # A stream of its own keeps the split independent of the random method's order.
    shuffled = np.random.default_rng([options.seed, 1]).permutation(whole.train)
    problem = replace(whole.problem, role=whole.problem.role.copy())
    problem.role[shuffled[: max(1, round(options.holdout * len(shuffled)))]] = Role.TEST
    if not whole.is_logistic:
        problem.role[:] = problem.role[originals(whole.problem)]
    if len(np.unique(problem.favorable[problem.role == Role.TRAIN])) < 2 or Role.TEST not in problem.role:
        return None
    try:
        experiment = replace(Experiment.of(problem, options, make), compared=whole.compared)
        baseline = experiment.baseline
        curve, stop = _rank_and_stop(experiment, options, advance)
    except ModelError:
        return None
    return Holdout(baseline=baseline, stop=curve.with_test_intervals(stop))

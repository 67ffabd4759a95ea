"""An assessment in figures and words: where the review stands, and whether to go on."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from labelflip.fairness.goal import beats_chance
from labelflip.findings.notices import about_baseline
from labelflip.results import Advice, Figures, Notice, ReviewPoint, ReviewResult, StopReason
from labelflip.review.assessment import Assessment, Assessor
from labelflip.threads import one_blas_thread

MAX_POINTS = 100

_LOOK_AHEAD_SHARE = 0.1
_WORTHWHILE_GAIN = 0.005
_ENOUGH_VERDICTS = 30  # With fewer, the expected gain is mostly the prior's.


@one_blas_thread()
def summarise(assessor: Assessor, assessment: Assessment, notices: Sequence[Notice] = ()) -> ReviewResult:
    """The review's figures and advice. Of its trajectory, `continued` adds all but the two ends."""
    experiment, verdicts, model = assessment.experiment, assessment.verdicts, assessment.model
    problem, is_refitted = experiment.problem, len(assessment.flipped) > 0
    tallies = [*map(model.tally, experiment.evaluations)] if is_refitted else experiment.baseline_tallies
    baseline = ReviewPoint(**dict(assessor.baseline), reviewed=0)
    point = experiment.point_with_intervals(len(assessment.flipped), tallies)
    current = ReviewPoint(**dict(point), reviewed=len(verdicts.rows))
    return ReviewResult(
        reviewed=current.reviewed,
        corrected=int(verdicts.corrected.sum()),
        abstained=len(verdicts.abstained),
        remaining=int(assessment.is_open.sum()),
        rows=problem.row_counts,
        features=[feature.name for feature in problem.features],
        groups=problem.groups,
        baseline=baseline,
        current=current,
        trajectory=[baseline, current] if current.reviewed else [baseline],
        flipped=experiment.flip_counts(assessment.flipped),
        stop=_advise(assessment, current.validation),
        notices=[
            *problem.notices,
            *about_baseline(assessor.experiment),
            *_about_current(assessment, current.validation),
            *notices,
            *verdicts.notices,
        ],
    )


def continued(earlier: ReviewResult, latest: ReviewResult) -> ReviewResult:
    """The latest result, with the earlier trajectory leading up to it."""
    points = [point for point in earlier.trajectory if point.reviewed < latest.reviewed] + [latest.current]
    if len(points) > MAX_POINTS:
        # Dropping the point whose neighbours are closest keeps them evenly spread.
        counts = np.array([point.reviewed for point in points])
        del points[1 + int(np.argmin(counts[2:] - counts[:-2]))]
    return latest.model_copy(update={"trajectory": points})


def best_rows(assessment: Assessment, count: int, handed_out: pl.Series) -> pl.DataFrame:
    """The first `count` open rows whose index is not in `handed_out`."""
    order = assessment.order[: count + len(handed_out)]
    rows = assessment.experiment.ranked_rows(order, assessment.scores, assessment.probability_wrong)
    return rows.filter(~pl.col("index").is_in(handed_out.implode())).head(count)


def _advise(assessment: Assessment, figures: Figures) -> Advice:
    goal = assessment.experiment.goal
    ahead = assessment.order[: int(np.ceil(_LOOK_AHEAD_SHARE * len(assessment.scores)))]
    gain = float(np.maximum(assessment.scores[ahead], 0).sum())
    excess = goal.unfairness(figures) - goal.allowed
    outlook = f"The next {len(ahead):,} rows are expected to close the soft gap by {gain:.3f}."
    reason: StopReason | None
    if goal.is_met(figures) and beats_chance(figures) and not _has_one_class(assessment):
        reason, message = "tolerance_reached", f"The goal of {goal} is met: {goal.reading(figures)}."
    elif not len(ahead):
        reason, message = "no_rows_left", "Every training row has been judged or abstained on."
    elif len(assessment.verdicts.rows) >= _ENOUGH_VERDICTS and gain < min(_WORTHWHILE_GAIN, excess):
        reason = "unlikely_to_help"
        message = f"{outlook} The gap that is left does not seem to come from labels that reviewers change."
    else:
        reason, message = None, outlook
    return Advice(recommended=reason is not None, reason=reason, message=message, expected_gain=gain)


def _has_one_class(assessment: Assessment) -> bool:
    labels = assessment.experiment.truth[assessment.experiment.train]
    return bool(labels.all() or not labels.any())


def _about_current(assessment: Assessment, figures: Figures) -> Iterator[Notice]:
    if _has_one_class(assessment):
        cause = "every training label is on one side, so the model decides alike for everyone"
        cause += " and its gap says nothing"
    elif not beats_chance(figures):
        cause = f"the model is no better than chance (balanced accuracy {figures.balanced_accuracy:.3f})"
        cause += ", so its gap says little"
    else:
        return
    yield Notice(code="no_better_than_chance", message=f"With the corrections, {cause}. Check the verdicts.")

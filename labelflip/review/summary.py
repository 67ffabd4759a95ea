"""An assessment in figures and words: where the review stands, and whether to go on."""

from collections.abc import Iterator, Sequence

import numpy as np

from labelflip.fairness.goal import beats_chance
from labelflip.findings.notices import about_annotators, about_baseline
from labelflip.results import Figures, LabelBias, Notice, ReviewPoint, ReviewResult
from labelflip.review.advice import advise
from labelflip.review.assessment import Assessment, Assessor
from labelflip.review.audit import Draws
from labelflip.threads import one_blas_thread
from labelflip.wording import points

MAX_POINTS = 100
_AUDIT_INCOMPLETE = Notice(
    code="audit_incomplete",
    message="Over a third of the rows that the audit drew have no verdict yet, so label_bias must wait. "
    "Every row of a batch needs a verdict, also where its label is right.",
)


@one_blas_thread()
def summarise(
    assessor: Assessor, assessment: Assessment, draws: Sequence[Draws] = (), notices: Sequence[Notice] = ()
) -> ReviewResult:
    """The review's figures and advice. Of its trajectory, `continued` adds all but the two ends."""
    experiment, verdicts, model = assessment.experiment, assessment.verdicts, assessment.model
    problem, is_refitted = experiment.problem, len(assessment.flipped) > 0
    tallies = [*map(model.tally, experiment.evaluations)] if is_refitted else experiment.baseline_tallies
    baseline = ReviewPoint(**dict(assessor.baseline), reviewed=0)
    point = experiment.point_with_intervals(len(assessment.flipped), tallies)
    current = ReviewPoint(**dict(point), reviewed=len(verdicts.rows))
    bias = assessment.audit.label_bias(verdicts, assessment.probability_wrong, draws)
    audited, is_lopsided = assessment.audit.answered(verdicts, draws)
    about_votes = assessor.annotators.report(verdicts.rows, verdicts.favorable)
    return ReviewResult(
        **dict(about_votes),
        reviewed=current.reviewed,
        corrected=int(verdicts.corrected.sum()),
        abstained=len(verdicts.abstained),
        disputed=len(verdicts.disputed),
        agreement=verdicts.agreement,
        label_bias=bias,
        remaining=int(assessment.is_open.sum()),
        rows=problem.row_counts,
        features=[feature.name for feature in problem.features],
        groups=problem.groups,
        left_out_groups=experiment.left_out_groups,
        baseline=baseline,
        current=current,
        trajectory=[baseline, current] if current.reviewed else [baseline],
        flipped=experiment.flip_counts(assessment.flipped),
        stop=advise(assessment, current.validation, bias, audited),
        notices=[
            *problem.notices,
            *about_baseline(assessor.experiment),
            *about_annotators(about_votes, baseline),
            *_about_current(assessment, current.validation),
            *_about_bias(bias),
            *([_AUDIT_INCOMPLETE] if is_lopsided else []),
            *notices,
            *verdicts.notices,
        ],
    )


def continued(earlier: ReviewResult, latest: ReviewResult) -> ReviewResult:
    """The latest result, with the earlier trajectory leading up to it."""
    kept = [point for point in earlier.trajectory if point.reviewed < latest.reviewed] + [latest.current]
    if len(kept) > MAX_POINTS:
        # Dropping the point whose neighbours are closest keeps them evenly spread.
        counts = np.array([point.reviewed for point in kept])
        del kept[1 + int(np.argmin(counts[2:] - counts[:-2]))]
    return latest.model_copy(update={"trajectory": kept})


def _about_bias(bias: LabelBias | None) -> Iterator[Notice]:
    if bias is not None and bias.hides_gap:
        low, high = bias.interval
        yield Notice(
            code="errors_hide_gap",
            message="Label errors hide part of the gap. In the labels as uploaded it is "
            f"{points(bias.uploaded_gap)} points, and with every row reviewed it would be about "
            f"{points(bias.estimated_gap)} (95% interval {points(low)} to {points(high)}).",
        )


def _about_current(assessment: Assessment, figures: Figures) -> Iterator[Notice]:
    if assessment.has_one_class:
        cause = "every training label is on one side, so the model decides alike for everyone"
        cause += " and its gap says nothing"
    elif not beats_chance(figures):
        cause = f"the model is no better than chance (balanced accuracy {figures.balanced_accuracy:.1%})"
        cause += ", so its gap says little"
    else:
        return
    yield Notice(code="no_better_than_chance", message=f"With the corrections, {cause}. Check the verdicts.")

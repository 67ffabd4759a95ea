"""Whether to go on reviewing, and for how long."""

import numpy as np

from labelflip.fairness.goal import beats_chance
from labelflip.results import Advice, Figures, LabelBias, StopReason
from labelflip.review.assessment import Assessment
from labelflip.review.audit import LEAST_AUDITED
from labelflip.wording import points

_LOOK_AHEAD_SHARE = 0.1
_WORTHWHILE_GAIN = 0.005
_ENOUGH_VERDICTS = 30  # With fewer, what is expected is mostly the prior's.
# The bias is gone once the errors that are left should move the soft gap by no more than the first of these,
# with a standard deviation of no more than the second. `benchmarks.reviews` shows where that stops.
_SETTLED, _SURE = 0.005, 0.01


def advise(assessment: Assessment, figures: Figures, bias: LabelBias | None, audited: int) -> Advice:
    """For a review whose model has these figures on the steering rows."""
    options, goal = assessment.options, assessment.experiment.goal
    aims_at_bias, scores = options.aim == "bias", assessment.scores[assessment.is_open]
    closing = np.cumsum(-np.sort(-scores[scores > 0]))
    gain = float(closing[: int(np.ceil(_LOOK_AHEAD_SHARE * len(assessment.scores)))].max(initial=0))
    most = assessment.left + assessment.spread if aims_at_bias else np.inf
    gain = max(0.0, min(gain, abs(figures.gap or 0.0), most))
    has_enough = len(assessment.verdicts.rows) >= _ENOUGH_VERDICTS
    is_fair = goal.is_met(figures) and beats_chance(figures) and not assessment.has_one_class
    unsettled = int(np.count_nonzero(assessment.is_open | assessment.is_disputed))

    def stop(reason: StopReason, message: str) -> Advice:
        return Advice(recommended=True, reason=reason, message=message, expected_gain=gain, reviews_left=0)

    is_clean = aims_at_bias and unsettled and has_enough and _is_bias_removed(assessment, bias)
    if is_clean and (retired := abs(_in_abstentions(assessment))) > 2 * _SETTLED:
        return stop(
            "unlikely_to_help",
            "The errors that remain lie in rows that reviewers abstained on, and may be worth "
            f"{points(retired, signed=False)} points of the gap. Have someone else judge those.",
        )
    disputed = int(assessment.is_disputed.sum())
    waiting = f" {disputed:,} disputed or unconfirmed rows await another reviewer." if disputed else ""
    if is_fair and (is_clean or not aims_at_bias or not unsettled):
        return stop("tolerance_reached", f"The goal of {goal} is met: {goal.reading(figures)}.")
    if not unsettled:
        return stop("no_rows_left", "Every training row has been judged or abstained on.")
    if is_clean:
        return stop(
            "bias_removed",
            f"The gap that is left is not label error: {goal.reading(figures)}, and the errors that remain "
            f"should move it by {points(abs(assessment.left), signed=False)} points, give or take "
            f"{points(2 * assessment.spread, signed=False)}." + waiting,
        )
    excess = goal.unfairness(figures) - goal.allowed
    if not aims_at_bias and has_enough and gain < min(_WORTHWHILE_GAIN, excess):
        return stop(
            "unlikely_to_help",
            f"Reviewing another tenth of the rows should close the gap by only {points(gain, signed=False)} "
            "points. The gap that is left does not seem to come from labels that reviewers change.",
        )
    if aims_at_bias:
        needed, purpose = (
            _to_remove_bias(assessment),
            "settle how much of the gap is label error, and undo that",
        )
    else:
        wanted = assessment.distance * (1 - goal.allowed / max(goal.unfairness(figures), goal.allowed, 1e-9))
        needed = int(closing.searchsorted(min(wanted, 0.9 * float(closing.max(initial=0))))) + 1
        purpose = f"give {goal}" if closing.max(initial=0) >= wanted else "close most of what can be closed"
    needed = needed / max(1 - options.audit_share, 0.1) + disputed
    if aims_at_bias and options.audit_share:
        needed = max(needed, (LEAST_AUDITED - audited) / options.audit_share)
    budget = min(unsettled, max(1, int(float(f"{needed:.2g}"))))
    message = f"About {budget:,} more reviews should {purpose}.{waiting}"
    return Advice(recommended=False, reason=None, message=message, expected_gain=gain, reviews_left=budget)


def _is_bias_removed(assessment: Assessment, bias: LabelBias | None) -> bool:
    """The model of wrong labels must expect little more, and the audit, which trusts no model, must agree."""
    if abs(assessment.left) > _SETTLED or assessment.spread > _SURE:
        return False
    if bias is None:
        return assessment.options.audit_share == 0
    slack = _SETTLED + abs(_in_abstentions(assessment))
    return bias.interval[0] - slack <= bias.current_gap <= bias.interval[1] + slack


def _in_abstentions(assessment: Assessment) -> float:
    return float(assessment.scores @ np.isin(assessment.experiment.train, assessment.verdicts.abstained))


def _to_remove_bias(assessment: Assessment) -> float:
    """The rows that would undo what the errors are expected to do or, if more, that would make that sure."""
    undoing = assessment.scores[assessment.is_open] * np.sign(assessment.left)
    to_undo = np.cumsum(-np.sort(-undoing[undoing > 0])).searchsorted(abs(assessment.left) - _SETTLED)
    # Uncertainty falls with the root of the rows judged, and with the share of them that are left.
    judged, rest = max(len(assessment.verdicts.rows), _ENOUGH_VERDICTS), int(assessment.is_open.sum())
    more = np.arange(rest + 1)
    spreads = (
        min(assessment.spread, 6 * _SURE) * np.sqrt(judged / (judged + more)) * (1 - more / max(rest, 1))
    )
    return float(max(int(to_undo), int(np.sum(spreads > _SURE)), _ENOUGH_VERDICTS / 3))

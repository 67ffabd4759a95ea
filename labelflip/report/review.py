"""The page of one review."""

import numpy as np

from labelflip.fairness.goal import Goal
from labelflip.findings.conclusion import conclude
from labelflip.options import ProblemOptions
from labelflip.report.answer import before_and_after, caveats, describe_change, describe_gap
from labelflip.report.charts import chart_pair, row_lines
from labelflip.report.page import render
from labelflip.report.plain import who_is_worse_off, whose_labels
from labelflip.report.provenance import Provenance
from labelflip.report.words import Words, counted
from labelflip.results import LabelBias, ReviewResult, Stop
from labelflip.wording import points

_LEAST_GAP = 0.005  # A share of less would mean nothing.


def review_report(result: ReviewResult, options: ProblemOptions, provenance: Provenance | None = None) -> str:
    """A review's result as one HTML page."""
    words, current = Words(options, result.groups, result.left_out_groups), result.current
    evidence = before_and_after(result.baseline, current, result.rows)
    by_count = {point.reviewed: point for point in (*result.trajectory, current)}
    lines = row_lines(dict(sorted(by_count.items())), None, evidence[0].name)
    at_goal = Stop(flips=current.flips, validation=current.validation, test=current.test, reached=True)
    answers = {
        "Who is worse off?": who_is_worse_off(result.baseline.validation, words),
        "Whose labels change?": whose_labels(result.flipped, result.rows.train, words),
        "What next?": f"{'Stop' if result.stop.recommended else 'Go on'} reviewing. {result.stop.message}",
    }
    return render(
        "review.html",
        words,
        provenance,
        result=result,
        answer=review_answer(result, options),
        answers=answers,
        is_confirmed=conclude(result.baseline, at_goal, None, Goal.of(options)).holds,
        chosen_on=evidence[0].name,
        evidence=evidence,
        lines=lines,
        charts=chart_pair(lines, words, "Rows reviewed", end=current.reviewed) if current.reviewed else None,
    )


def review_answer(result: ReviewResult, options: ProblemOptions) -> str:
    """The sentences that sum a review up."""
    words = Words(options, result.groups)
    # The first sentence is about the gap in the labels themselves.
    progress = _progress(result, words).replace("the gap", "the model's gap", 1)
    return f"{_share_of_error(result.label_bias, words)} {progress}{caveats(result)}"


def _share_of_error(bias: LabelBias | None, words: Words) -> str:
    if bias is None:
        return "How much of the gap is label error is not known until enough rows drawn at random are judged."
    uploaded, (low, high) = bias.uploaded_gap, bias.interval
    around = f" (95% interval {points(low)} to {points(high)})" if low < high else ""
    gap = "the gap" if words.two_sided else f"the gap between {' and '.join(map(words.group, bias.between))}"
    detail = (
        f"the groups' labels differ by {points(uploaded)} points as uploaded, and by "
        f"{'about ' * (low < high)}{points(bias.estimated_gap)}{around} with every row reviewed."
        + " Other groups may then be further apart."
        * (len(words.groups) > 2)
    )
    if bias.hides_gap:
        return f"Label error hid part of {gap}: {detail}"
    if abs(uploaded) < _LEAST_GAP:
        return f"There was no gap in the labels for errors to explain: {detail}"
    least, share, most = sorted(
        float(np.clip(1 - left / uploaded, 0, 1)) for left in (low, bias.estimated_gap, high)
    )
    if (least, most) == (0, 1):
        return f"Anything from none to all of {gap} may be label error: {detail}"
    if least == most:
        amount = {0.0: "None", 1.0: "All"}.get(share, f"{share:.0%}")
        return f"{amount} of {gap} was label error: {detail}"
    return f"About {share:.0%} of {gap} was label error, between {least:.0%} and {most:.0%}: {detail}"


def _progress(result: ReviewResult, words: Words) -> str:
    evidence = before_and_after(result.baseline, result.current, result.rows)
    if not result.reviewed:
        return f"No row has been judged yet: {describe_gap(evidence, words)}."
    judged = f"Reviewers have judged {counted(result.reviewed, 'row')}"
    if not result.corrected:
        return f"{judged} and corrected no label: {describe_gap(evidence, words)}."
    corrected = counted(result.corrected, "label")
    return f"{judged} and corrected {corrected}, which takes {describe_change(evidence, words)}."

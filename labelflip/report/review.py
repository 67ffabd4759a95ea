"""The page of one review."""

from labelflip.options import ProblemOptions
from labelflip.report.answer import before_and_after, describe_change, describe_gap
from labelflip.report.charts import chart_pair, row_lines
from labelflip.report.page import render
from labelflip.report.provenance import Provenance
from labelflip.report.words import Words, counted
from labelflip.results import ReviewResult


def review_report(result: ReviewResult, options: ProblemOptions, provenance: Provenance | None = None) -> str:
    """A review's result as one HTML page."""
    words, current = Words(options, result.groups), result.current
    evidence = before_and_after(result.baseline, current, result.rows)
    points = {point.reviewed: point for point in (*result.trajectory, current)}
    lines = row_lines(dict(sorted(points.items())), None)
    return render(
        "review.html",
        words,
        provenance,
        result=result,
        answer=review_answer(result, options),
        evidence=evidence,
        lines=lines,
        charts=chart_pair(lines, words, "Rows reviewed", end=current.reviewed) if current.reviewed else None,
    )


def review_answer(result: ReviewResult, options: ProblemOptions) -> str:
    """The sentence that sums a review up."""
    words = Words(options, result.groups)
    evidence = before_and_after(result.baseline, result.current, result.rows)
    if not result.reviewed:
        return f"No row has been judged yet: {describe_gap(evidence, words)}."
    judged = f"Reviewers have judged {counted(result.reviewed, 'row')}"
    if not result.corrected:
        return f"{judged} and corrected no label: {describe_gap(evidence, words)}."
    corrected = counted(result.corrected, "label")
    return f"{judged} and corrected {corrected}, which takes {describe_change(evidence, words)}."

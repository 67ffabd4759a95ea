"""The page of one ranking."""

import polars as pl

from labelflip.options import RankOptions
from labelflip.ranking.methods import METHODS
from labelflip.report.answer import caveats, job_answer, job_before_and_after
from labelflip.report.charts import chart_pair, job_points, row_lines
from labelflip.report.page import render
from labelflip.report.plain import decide
from labelflip.report.provenance import Provenance
from labelflip.report.words import Words
from labelflip.results import Result

LISTED_ROWS = 15
CORRECTED_LINK = "Corrected table"


def job_report(
    result: Result, ranking: pl.DataFrame, options: RankOptions, provenance: Provenance | None = None
) -> str:
    """One HTML page. Of the ranking, it needs only the first `LISTED_ROWS` rows."""
    words, stop, points = (
        Words(options, result.groups, result.left_out_groups),
        result.stop,
        job_points(result),
    )
    evidence = job_before_and_after(result, options)
    lines = row_lines(
        {point.flips: point for point in points}, stop.flips, evidence[0].name, filled=stop.reached
    )
    # The stop often comes within the first few percent, where a chart of the whole ranking shows nothing.
    last = max(1, points[-1].flips)
    end = min(last, max(2 * stop.flips, 10)) if stop.flips and stop.reached else last
    return render(
        "job.html",
        words,
        provenance,
        result=result,
        model=result.model,
        method=METHODS[options.method].title,
        answer=job_answer(result, options),
        withheld=() if stop.reached else (CORRECTED_LINK,),  # It has no default number of flips.
        caveats=caveats(result),
        decision=decide(result, options, words),
        chosen_on=evidence[0].name,
        evidence=evidence,
        lines=lines,
        end=end,
        charts=chart_pair(lines, words, "Labels flipped", end=end),
        first_rows=ranking.head(LISTED_ROWS).to_dicts(),
    )

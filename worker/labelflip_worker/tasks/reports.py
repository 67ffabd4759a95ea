"""Pages, made from stored JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from labelflip.report import Provenance, Run, comparison_report, job_report, review_report
from labelflip.report.job import LISTED_ROWS
from labelflip.results import Result, ReviewResult
from labelflip.tables.write import corrected_table, csv_sha256
from labelflip.wire import JobRequest, ProblemRequest, ReviewRequest
from labelflip_worker.store.files import Files
from labelflip_worker.store.rankings import read_ranking
from labelflip_worker.tasks.tables import stored_table


@dataclass(frozen=True)
class Stored:
    """A job or a review."""

    request_json: str
    result_json: str
    provenance: Provenance


def jobs_page(jobs: Sequence[Stored], files: Files, ranking_name: str) -> str:
    """The comparison of several jobs, or the report of one, whose ranking has this name."""
    requests = [JobRequest.model_validate_json(job.request_json) for job in jobs]
    runs = [
        Run(Result.model_validate_json(job.result_json), request, job.provenance)
        for job, request in zip(jobs, requests, strict=True)
    ]
    if len(runs) > 1:
        return comparison_report(runs)
    result, request = runs[0].result, requests[0]
    first_rows = read_ranking(files, ranking_name, 0, max(LISTED_ROWS, result.stop.flips))
    top = first_rows.head(result.stop.flips)
    provenance = _with_hash(jobs[0], files, request, top["index"], top["suggested_label"])
    return job_report(result, first_rows, request, provenance)


def review_page(review: Stored, files: Files, indices: pl.Series, labels: pl.Series) -> str:
    """The report of a review whose corrections are these labels, in the rows at these indices."""
    request = ReviewRequest.model_validate_json(review.request_json)
    provenance = _with_hash(review, files, request, indices, labels)
    return review_report(ReviewResult.model_validate_json(review.result_json), request, provenance)


def _with_hash(
    stored: Stored, files: Files, request: ProblemRequest, indices: pl.Series, labels: pl.Series
) -> Provenance:
    table = stored_table(files, request.dataset_id)
    digest = csv_sha256(corrected_table(table, request.label, indices, labels), table.dialect)
    return replace(stored.provenance, corrected_sha256=digest)

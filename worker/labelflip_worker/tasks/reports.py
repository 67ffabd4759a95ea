"""Pages, made from stored JSON."""

from collections.abc import Sequence
from dataclasses import dataclass

from labelflip.report import Provenance, Run, comparison_report, job_report, review_report
from labelflip.report.job import LISTED_ROWS
from labelflip.results import Result, ReviewResult
from labelflip.wire import JobRequest, ReviewRequest
from labelflip_worker.store.files import Files
from labelflip_worker.store.rankings import read_ranking


@dataclass(frozen=True)
class Stored:
    """A job or a review."""

    request_json: str
    result_json: str
    provenance: Provenance


def jobs_page(jobs: Sequence[Stored], files: Files, ranking_name: str) -> str:
    """The comparison of several jobs, or the report of one, whose ranking has this name."""
    runs = []
    for job in jobs:
        request = JobRequest.model_validate_json(job.request_json)
        runs.append(Run(Result.model_validate_json(job.result_json), request, job.provenance))
    if len(runs) > 1:
        return comparison_report(runs)
    first_rows = read_ranking(files, ranking_name, 0, LISTED_ROWS)
    return job_report(runs[0].result, first_rows, runs[0].options, runs[0].provenance)


def review_page(review: Stored) -> str:
    """The report of a review."""
    result = ReviewResult.model_validate_json(review.result_json)
    return review_report(result, ReviewRequest.model_validate_json(review.request_json), review.provenance)

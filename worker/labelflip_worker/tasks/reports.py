"""Pages, as a child process makes them from stored JSON. It has no need of FastAPI, so this imports none."""

from collections.abc import Sequence
from dataclasses import dataclass

from labelflip import report
from labelflip.report.provenance import Provenance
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


def job_page(job: Stored, files: Files, ranking_name: str) -> str:
    run = _run(job)
    first_rows = read_ranking(files, ranking_name, 0, report.LISTED_ROWS)
    return report.job_report(run.result, first_rows, run.options, run.provenance)


def comparison_page(jobs: Sequence[Stored]) -> str:
    return report.comparison_report([_run(job) for job in jobs])


def review_page(review: Stored) -> str:
    result = ReviewResult.model_validate_json(review.result_json)
    return report.review_report(
        result, ReviewRequest.model_validate_json(review.request_json), review.provenance
    )


def _run(job: Stored) -> "report.Run":
    result, request = (
        Result.model_validate_json(job.result_json),
        JobRequest.model_validate_json(job.request_json),
    )
    return report.Run(result, request, job.provenance)

"""Checking and running a job, and writing out what it leaves."""

import json
import time
from collections.abc import Callable
from itertools import count
from math import inf
from pathlib import Path

from labelflip.options import Limits
from labelflip.progress import OnStage
from labelflip.ranking.cost import Size, least_bytes, size_of, why_too_slow
from labelflip.ranking.run import check_options, run_ranking
from labelflip.report.provenance import software_versions
from labelflip.review.label_studio import predictions_json
from labelflip.tables.write import write_table
from labelflip.wire import JobRequest, TableQuery
from labelflip_worker.errors import OutageError, TimeLimitError, too_much_memory
from labelflip_worker.logs import log
from labelflip_worker.settings import ServiceLimits
from labelflip_worker.store.files import Files
from labelflip_worker.store.rankings import read_ranking, save_ranking
from labelflip_worker.tasks.tables import export_corrected, outline, stored_problem

WAITING_FOR_STORAGE = "waiting_for_storage"
RETRY_SECONDS = 1
_LOADING_SECONDS = 30  # Then the job is queued again, in case only this worker cannot reach the store.


def check_job(files: Files, request: JobRequest, limits: ServiceLimits) -> Size:
    """Raises for a request that is bad, or that plainly needs more time or memory than it may have."""
    outlined = outline(files, request, limits)
    check_options(problem := outlined or stored_problem(files, request, limits).checked(), request)
    if not outlined and (size := size_of(problem, request)) != "long":
        return size
    if least_bytes(problem) > limits.max_memory_bytes:
        raise too_much_memory(limits.max_memory_bytes)
    if cause := why_too_slow(problem, request, limits.max_job_seconds):
        raise TimeLimitError(
            "time_limit",
            f"The job cannot end within {limits.max_job_seconds:g} seconds, the server's limit. {cause}, "
            "or raise LABELFLIP_MAX_JOB_SECONDS.",
        )
    return "long"


def compute_job(
    files: Files, request: JobRequest, limits: Limits, ranking_name: str, waits: bool, progress: OnStage
) -> tuple[str, str]:
    """Stores the ranking, and gives the result and the libraries' versions as JSON.

    If it `waits`, an outage of the file store only holds it up.
    """

    def patiently[T](stage: str, fraction: float, step: Callable[[], T], seconds: float) -> T:
        deadline = time.monotonic() + seconds if waits else 0
        for tries in count():
            try:
                value = step()
                break
            except OutageError:
                if time.monotonic() > deadline:
                    raise
                if not tries:
                    log.warning("waiting for the file store")
                progress(WAITING_FOR_STORAGE, fraction)
                time.sleep(RETRY_SECONDS)
        progress(stage, fraction)
        return value

    progress("loading", 0.0)
    problem = patiently("loading", 0.0, lambda: stored_problem(files, request, limits), _LOADING_SECONDS)
    result, ranking = run_ranking(problem.checked(), request, progress)
    patiently("saving", 1.0, lambda: save_ranking(files, ranking_name, ranking), inf)
    return result.model_dump_json(), json.dumps(software_versions())


def export_ranking(files: Files, ranking_name: str, for_spreadsheet: bool, target: Path) -> None:
    """Writes the whole ranking to `target` as CSV."""
    with target.open("wb") as file:
        write_table(read_ranking(files, ranking_name), file, "csv", for_spreadsheet=for_spreadsheet)


def export_flipped(
    files: Files, request: JobRequest, ranking_name: str, flips: int, query: TableQuery, target: Path
) -> None:
    """Writes the job's dataset to `target`, with the first labels of the ranking flipped."""
    top = read_ranking(files, ranking_name, 0, flips)
    export_corrected(files, request, top["index"], top["suggested_label"], query, target)


def ranking_predictions(files: Files, ranking_name: str, limit: int | None, model_version: str) -> str:
    """The top of the ranking as Label Studio's predictions, in JSON."""
    return predictions_json(read_ranking(files, ranking_name, 0, limit)["id"], model_version)

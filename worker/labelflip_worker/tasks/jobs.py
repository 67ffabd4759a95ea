"""Checking and running a job, and writing out what it leaves."""

import json
from pathlib import Path

from labelflip.options import Limits
from labelflip.progress import OnStage
from labelflip.ranking.cost import is_quick, why_too_slow
from labelflip.ranking.run import check_options, run_ranking
from labelflip.report.provenance import software_versions
from labelflip.review.label_studio import predictions_json
from labelflip.tables.write import write_table
from labelflip.wire import JobRequest, TableQuery
from labelflip_worker.errors import TimeLimitError
from labelflip_worker.settings import ServiceLimits
from labelflip_worker.store.files import Files
from labelflip_worker.store.rankings import read_ranking, save_ranking
from labelflip_worker.tasks.tables import export_corrected, outline, stored_problem


def check_job(files: Files, request: JobRequest, limits: ServiceLimits) -> bool:
    """Raises for a request that is bad or cannot end in time. Otherwise says whether it can run inline."""
    outlined = outline(files, request, limits)
    check_options(problem := outlined or stored_problem(files, request, limits).checked(), request)
    if not outlined and is_quick(problem, request):
        return True
    if cause := why_too_slow(problem, request, limits.max_job_seconds):
        raise TimeLimitError(
            "time_limit",
            f"The job cannot end within {limits.max_job_seconds:g} seconds, the server's limit. {cause}, "
            "or raise LABELFLIP_MAX_JOB_SECONDS.",
        )
    return False


def compute_job(
    files: Files, request: JobRequest, limits: Limits, ranking_name: str, progress: OnStage
) -> tuple[str, str]:
    """Stores the ranking, and gives the result and the libraries' versions as JSON."""
    progress("loading", 0.0)
    result, ranking = run_ranking(stored_problem(files, request, limits).checked(), request, progress)
    save_ranking(files, ranking_name, ranking)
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

"""The table work that a Runner's child process does."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from pydantic_core import to_json

from labelflip.options import Limits, ReadOptions
from labelflip.problem import Problem
from labelflip.problem.build import build_problem
from labelflip.ranking.run import is_quick, run_ranking
from labelflip.report.provenance import software_versions
from labelflip.tables import corrected_table
from labelflip.tables.read import read_table
from labelflip.tables.store import load_table, save_table
from labelflip.tables.table import Table
from labelflip.tables.write import write_table
from labelflip.wire import JobRequest, ProblemRequest
from labelflip_worker.store.files import Files, table_file
from labelflip_worker.store.rankings import read_ranking, save_ranking

MAX_CACHED_CELLS = 5_000_000
MAX_CACHED_PROBLEMS = 3

_NOT_IN_A_PROBLEM = {
    "method",
    "model",
    "tolerance",
    "holdout",
    "score_tolerance",
    "max_accuracy_loss",
    "boosted_trees",
}

# Datasets never change and ids are never reused, so neither cache can go stale.
_small_tables: dict[str, Table] = {}
_problems: dict[str, Problem] = {}  # Least recently used first.


def import_table(
    files: Files, dataset_id: str, upload: Path, name: str, options: ReadOptions, limits: Limits
) -> tuple[int, str]:
    """Stores the upload as a table, and gives its row count and its columns as JSON."""
    table = read_table(upload, options, limits, name)
    with files.create(table_file(dataset_id)) as file:
        save_table(table, file)
    return table.rows, to_json(table.columns).decode()


def check_job(files: Files, request: JobRequest, limits: Limits) -> bool:
    """Raises InputError for a bad request. Otherwise says whether the job is quick enough to run inline."""
    return is_quick(stored_problem(files, request, limits), request)


def rank(
    files: Files,
    request: JobRequest,
    limits: Limits,
    ranking_name: str,
    progress: Callable[[str, float], None],
) -> tuple[str, str]:
    """Stores the ranking, and gives the result and the libraries' versions as JSON."""
    progress("loading", 0.0)
    outcome = run_ranking(stored_problem(files, request, limits), request, progress)
    save_ranking(files, ranking_name, outcome.ranking)
    return outcome.result.model_dump_json(), json.dumps(software_versions())


def export_ranking(files: Files, ranking_name: str, for_spreadsheet: bool, target: Path) -> None:
    with target.open("wb") as file:
        write_table(read_ranking(files, ranking_name), file, "csv", for_spreadsheet=for_spreadsheet)


def export_corrected(
    files: Files,
    request: JobRequest,
    ranking_name: str,
    flips: int,
    file_format: Literal["csv", "parquet"],
    for_spreadsheet: bool,
    target: Path,
) -> None:
    flipped = read_ranking(files, ranking_name, 0, flips)
    table = stored_table(files, request.dataset_id)
    frame = corrected_table(
        table, request.label.column, flipped["index"].to_numpy(), flipped["suggested_label"]
    )
    with target.open("wb") as file:
        write_table(frame, file, file_format, for_spreadsheet=for_spreadsheet, dialect=table.dialect)


def stored_table(files: Files, dataset_id: str) -> Table:
    """The last table is kept if it is small. A large one would only sit beside the job's own arrays."""
    if (table := _small_tables.get(dataset_id)) is None:
        with files.open(table_file(dataset_id)) as file:
            table = load_table(file)
        _small_tables.clear()
        if table.rows * len(table.columns) <= MAX_CACHED_CELLS:
            _small_tables[dataset_id] = table
    return table


def stored_problem(files: Files, request: ProblemRequest, limits: Limits) -> Problem:
    """Jobs that differ only in how they rank share a problem. Runner.release_memory bounds the bytes."""
    key = request.model_dump_json(exclude=_NOT_IN_A_PROBLEM | (set() if request.text else {"seed"}))
    if (problem := _problems.pop(key, None)) is None:
        dataset_id, validation_id, test_id = request.dataset_ids
        validation, test = (
            stored_table(files, other) if other else None for other in (validation_id, test_id)
        )
        problem = build_problem(
            stored_table(files, dataset_id), request, validation=validation, test=test, limits=limits
        )
    _problems[key] = problem
    if len(_problems) > MAX_CACHED_PROBLEMS:
        del _problems[next(iter(_problems))]
    return problem

"""Stored tables: taking one in, reading it as a problem, and writing it out corrected.

Datasets never change and their ids are never reused, so what is cached here cannot go stale.
"""

from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from pydantic_core import to_json

from labelflip.options import Limits, ReadOptions, Value
from labelflip.problem import Problem
from labelflip.problem.build import build_problem, without_run_options
from labelflip.tables.levels import levels_of
from labelflip.tables.read import read_table
from labelflip.tables.store import load_table, save_table
from labelflip.tables.table import Table
from labelflip.tables.write import corrected_table, write_table
from labelflip.wire import ProblemRequest, TableQuery
from labelflip_worker.store.files import Files, table_file

_QUICK_TEXT_BYTES = 1_000_000
MAX_CACHED_CELLS = 5_000_000
MAX_CACHED_PROBLEMS = 3  # Runner.release_memory bounds their bytes.


def import_table(
    files: Files, dataset_id: str, upload: Path, name: str, options: ReadOptions, limits: Limits
) -> tuple[int, str]:
    """Stores the upload as a table, and gives its row count and its columns as JSON."""
    table = read_table(upload, options, limits, name)
    with files.create(table_file(dataset_id)) as file:
        save_table(table, file)
    return table.rows, to_json(table.columns).decode()


def commonest_values(
    files: Files, dataset_id: str, names: list[str], most: int
) -> list[list[tuple[Value, int]]]:
    """For each of these columns, its values with their rows, as a request would spell them."""
    found = []
    for name in names:
        levels = levels_of([stored_table(files, dataset_id).column(name)])
        rows = np.bincount(levels.codes + 1, minlength=len(levels.values) + 1)[1:]
        offered = np.sort(np.argsort(-rows, kind="stable")[:most])
        found.append(list(zip(levels.values.gather(offered).to_list(), rows[offered].tolist(), strict=True)))
    return found


def export_corrected(
    files: Files,
    request: ProblemRequest,
    indices: pl.Series,
    labels: pl.Series,
    query: TableQuery,
    target: Path,
) -> None:
    """Writes the request's dataset to `target`, with these labels in the rows at these indices."""
    table = stored_table(files, request.dataset_id)
    frame = corrected_table(table, request.label, indices, labels)
    with target.open("wb") as file:
        write_table(frame, file, query.format, for_spreadsheet=query.spreadsheet, dialect=table.dialect)


def stored_table(files: Files, dataset_id: str) -> Table:
    """The last table is kept if it is small. A large one would only sit beside the job's own arrays."""
    table = _table(files, dataset_id)
    if table.rows * len(table.columns) > MAX_CACHED_CELLS:
        _table.cache_clear()
    return table


def stored_problem(files: Files, request: ProblemRequest, limits: Limits) -> Problem:
    """Requests that differ only in how they rank share a problem. It is yet to be `checked`."""
    key = without_run_options(request).model_dump_json(include=set(ProblemRequest.model_fields))
    return _problem(files, key, limits)


def outline(files: Files, request: ProblemRequest, limits: Limits) -> Problem | None:
    """Enough of the problem to check it, if it has so much text that building all of it would take long."""
    if not request.text:
        return None
    table, validation, test = _tables(files, request)
    if sum(table.column(name).values.estimated_size() for name in request.text) < _QUICK_TEXT_BYTES:
        return None
    return build_problem(table, request, validation=validation, test=test, limits=limits, outline=True)


def _tables(files: Files, request: ProblemRequest) -> tuple[Table, Table | None, Table | None]:
    validation, test = (stored_table(files, other) if other else None for other in request.dataset_ids[1:])
    return stored_table(files, request.dataset_id), validation, test


@lru_cache(1)
def _table(files: Files, dataset_id: str) -> Table:
    with files.open(table_file(dataset_id)) as file:
        return load_table(file)


@lru_cache(MAX_CACHED_PROBLEMS)
def _problem(files: Files, request_json: str, limits: Limits) -> Problem:
    request = ProblemRequest.model_validate_json(request_json)
    table, validation, test = _tables(files, request)
    return build_problem(table, request, validation=validation, test=test, limits=limits, check=False)

"""Refitting a review, and choosing its next rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO

import polars as pl
from cachetools import LRUCache

from labelflip.options import Limits
from labelflip.results import Notice, ReviewResult
from labelflip.review.assessment import Assessment, Assessor
from labelflip.review.log import Standing
from labelflip.review.summary import best_rows, summarise
from labelflip.tables.store import save_table
from labelflip.tables.table import Table
from labelflip.wire import ReviewRequest
from labelflip_worker.store.files import Files
from labelflip_worker.tasks.tables import stored_problem, stored_table

# By review, with the length of its log: a log only grows, so that says which assessment this is.
_assessed = LRUCache[str, tuple[int, Assessor, Assessment]](maxsize=3)


@dataclass(frozen=True)
class Snapshot:
    """A review after some verdicts: all that a child needs to assess it."""

    files: Files
    limits: Limits
    review_id: str
    request: ReviewRequest
    log: pl.DataFrame


def make_roster(files: Files, request: ReviewRequest, limits: Limits) -> bytes:
    """The id and label columns, with which the API checks verdicts. Raises InputError for a bad request."""
    stored_problem(files, request, limits)
    table, file = stored_table(files, request.dataset_id), BytesIO()
    columns = [table.column(name) for name in (request.label.column, request.id_column) if name is not None]
    save_table(Table({column.name: column for column in columns}), file)
    return file.getvalue()


def review_result(snapshot: Snapshot, notices: Sequence[Notice]) -> ReviewResult:
    """The review's figures, with these notices added."""
    return summarise(*_assess(snapshot), notices)


def candidates(snapshot: Snapshot, count: int, handed_out: pl.Series) -> pl.DataFrame:
    """The best rows to review, apart from those at the indices `handed_out`."""
    return best_rows(_assess(snapshot)[1], count, handed_out)


def _assess(snapshot: Snapshot) -> tuple[Assessor, Assessment]:
    cached = _assessed.get(snapshot.review_id)
    if cached is None or cached[0] != len(snapshot.log):
        files, request, limits = snapshot.files, snapshot.request, snapshot.limits
        assessor = cached[1] if cached else Assessor.of(stored_problem(files, request, limits), request)
        assessment = assessor.assess(Standing.of(assessor.experiment.problem, snapshot.log))
        cached = _assessed[snapshot.review_id] = len(snapshot.log), assessor, assessment
    return cached[1:]

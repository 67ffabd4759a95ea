"""Refitting a review, and choosing its next rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import polars as pl
from cachetools import LRUCache

from labelflip.options import BatchRequest, Limits, Reviewer
from labelflip.results import Notice, ReviewResult
from labelflip.review.assessment import Assessment, Assessor
from labelflip.review.audit import Draws
from labelflip.review.batches import Offer, make_offer
from labelflip.review.sheets import write_sheet
from labelflip.review.summary import summarise
from labelflip.tables.answers import label_column
from labelflip.tables.store import save_table
from labelflip.tables.table import Table
from labelflip.wire import ReviewRequest, SheetQuery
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
    draws: Sequence[Draws] = ()


def make_roster(files: Files, request: ReviewRequest, limits: Limits) -> bytes:
    """The id and label columns, with which the API checks verdicts. Raises InputError for a bad request."""
    stored_problem(files, request, limits).checked()
    table, file = stored_table(files, request.dataset_id), BytesIO()
    ids = [] if request.id_column is None else [table.column(request.id_column)]
    columns = [label_column(table, request.label), *ids]
    save_table(Table({column.name: column for column in columns}), file)
    return file.getvalue()


def review_result(snapshot: Snapshot, notices: Sequence[Notice]) -> ReviewResult:
    """The review's figures, with these notices added."""
    return summarise(*_assess(snapshot), snapshot.draws, notices)


def offer(snapshot: Snapshot, taken: pl.Series, request: BatchRequest, count: int) -> Offer:
    """Rows for a batch, apart from those at the indices `taken`."""
    return make_offer(_assess(snapshot)[1], snapshot.log, snapshot.draws, taken, request, count)


def export_sheet(
    files: Files,
    request: ReviewRequest,
    indices: pl.Series,
    review_id: str,
    reviewer: Reviewer | None,
    query: SheetQuery,
    target: Path,
) -> None:
    """Writes these rows of the request's dataset to `target`, for a reviewer to fill in."""
    with target.open("wb") as file:
        write_sheet(
            stored_table(files, request.dataset_id), request, indices, review_id, reviewer, query, file
        )


def _assess(snapshot: Snapshot) -> tuple[Assessor, Assessment]:
    cached = _assessed.get(snapshot.review_id)
    if cached is None or cached[0] != len(snapshot.log):
        files, request, limits = snapshot.files, snapshot.request, snapshot.limits
        assessor = cached[1] if cached else Assessor.of(stored_problem(files, request, limits), request)
        assessment = assessor.assess(snapshot.log)
        cached = _assessed[snapshot.review_id] = len(snapshot.log), assessor, assessment
    return cached[1:]

"""Refitting a review, and choosing its next rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO

import polars as pl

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

MAX_CACHED_REVIEWS = 3


@dataclass(frozen=True)
class Snapshot:
    """A review after some verdicts: all that a child needs to assess it. Those of one review are equal."""

    files: Files
    limits: Limits
    review_id: str
    request: ReviewRequest = field(compare=False)
    log: pl.DataFrame = field(compare=False)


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
    assessor, latest = _cached(snapshot)
    if (verdicts := len(snapshot.log)) not in latest:  # A log only grows, so its length identifies it.
        latest.clear()
        latest[verdicts] = assessor.assess(Standing.of(assessor.experiment.problem, snapshot.log))
    return assessor, latest[verdicts]


@lru_cache(MAX_CACHED_REVIEWS)
def _cached(snapshot: Snapshot) -> tuple[Assessor, dict[int, Assessment]]:
    return Assessor.of(
        stored_problem(snapshot.files, snapshot.request, snapshot.limits), snapshot.request
    ), {}

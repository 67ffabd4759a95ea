"""The work on a review that a Runner's child process does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from labelflip.options import Limits, Value
from labelflip.results import Notice, ReviewResult
from labelflip.review.assessment import Assessment, Assessor
from labelflip.review.log import about_unapplied, standing
from labelflip.review.roster import roster_content
from labelflip.review.summary import best_rows, summarise
from labelflip.review.verdicts import Verdicts
from labelflip.tables import corrected_table
from labelflip.tables.write import write_table
from labelflip.threads import one_blas_thread
from labelflip.wire import ReviewRequest
from labelflip_worker.store.files import Files
from labelflip_worker.tasks.jobs import stored_problem, stored_table

MAX_CACHED_REVIEWS = 3


@dataclass(frozen=True)
class Snapshot:
    """A review after some number of verdicts: all that a child needs to assess it."""

    files: Files
    limits: Limits
    review_id: str
    request: ReviewRequest
    log: pl.DataFrame


# By review, least recently used first. A log only grows, so its length says which assessment this is.
_assessed: dict[str, tuple[int, Assessor, Assessment]] = {}


def make_roster(files: Files, request: ReviewRequest, limits: Limits) -> bytes:
    """Raises InputError for a bad request."""
    stored_problem(files, request, limits)
    return roster_content(stored_table(files, request.dataset_id), request)


def result(snapshot: Snapshot, notices: Sequence[Notice]) -> ReviewResult:
    with one_blas_thread():
        return summarise(*_assess(snapshot), [*notices, *about_unapplied(snapshot.log)])


def candidates(snapshot: Snapshot, count: int, handed_out: pl.Series) -> pl.DataFrame:
    with one_blas_thread():
        return best_rows(_assess(snapshot)[1], count, handed_out)


def export_corrected(
    files: Files,
    request: ReviewRequest,
    corrections: dict[int, Value],
    file_format: Literal["csv", "parquet"],
    for_spreadsheet: bool,
    target: Path,
) -> None:
    table = stored_table(files, request.dataset_id)
    frame = table.cells
    if corrections:
        frame = corrected_table(
            table, request.label.column, list(corrections), pl.Series(corrections.values())
        )
    with target.open("wb") as file:
        write_table(frame, file, file_format, for_spreadsheet=for_spreadsheet, dialect=table.dialect)


def _assess(snapshot: Snapshot) -> tuple[Assessor, Assessment]:
    request, version = snapshot.request, len(snapshot.log)
    cached = _assessed.pop(snapshot.review_id, None)
    if cached is None or cached[0] != version:
        assessor = (
            cached[1]
            if cached
            else Assessor.of(stored_problem(snapshot.files, request, snapshot.limits), request)
        )
        cached = version, assessor, assessor.assess(_verdicts(assessor, standing(snapshot.log)))
    _assessed[snapshot.review_id] = cached
    if len(_assessed) > MAX_CACHED_REVIEWS:
        del _assessed[next(iter(_assessed))]
    return cached[1:]


def _verdicts(assessor: Assessor, stand: pl.DataFrame) -> Verdicts:
    problem = assessor.experiment.problem
    indices = problem.rows["index"].to_numpy()
    if (split := assessor.experiment.options.split) is not None and split.column is None:
        indices = indices[
            assessor.experiment.train
        ]  # The rows of other tables follow, and count from 0 again.
    judged, abstained = (stand.filter(pl.col("favorable").is_null() == flag) for flag in (False, True))
    return Verdicts(
        rows=np.searchsorted(indices, judged["row_index"].to_numpy()),
        favorable=judged["favorable"].to_numpy(),
        was_favorable=judged["was_favorable"].to_numpy(),
        corrected=judged["corrected"].to_numpy(),
        abstained=np.searchsorted(indices, abstained["row_index"].to_numpy()),
    )

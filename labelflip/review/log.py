"""Which verdicts stand. A log is a frame of a review's verdicts, numbered from 1 in order of arrival."""

import polars as pl

from labelflip.results import Notice

LOG_SCHEMA = pl.Schema(
    {
        "number": pl.Int64(),
        "row_index": pl.Int64(),
        "fingerprint": pl.Int64(),
        "decided_at": pl.Float64(),
        "favorable": pl.Boolean(),  # null for an abstention
        "was_favorable": pl.Boolean(),
        "corrected": pl.Boolean(),
    }
)


def standing(log: pl.DataFrame) -> pl.DataFrame:
    """For each row, the verdict decided last or, if none has a time, the first to arrive.

    Equal times go by fingerprint, so that the order of arrival cannot decide between them.
    """
    tie_break = pl.when(pl.col("decided_at").is_null()).then(-pl.col("number")).otherwise("fingerprint")
    ordered = log.sort("row_index", "decided_at", tie_break, nulls_last=False)
    return ordered.filter(pl.col("row_index").is_last_distinct())


def about_unapplied(log: pl.DataFrame) -> list[Notice]:
    """A verdict without a time that came too late to count must not pass unremarked."""
    beside = log.join(standing(log), on="row_index", suffix="_standing")
    unapplied = beside.filter(
        pl.col("decided_at").is_null(),
        pl.col("number") > pl.col("number_standing"),
        pl.col("favorable").ne_missing(pl.col("favorable_standing"))
        | (pl.col("corrected") != pl.col("corrected_standing")),
    )
    if unapplied.is_empty():
        return []
    message = (
        f"{len(unapplied):,} verdicts differ from one that their row already had, and lack decided_at, so "
        "they are in the audit trail but do not stand. The latest is for the row at index "
        f"{unapplied.sort('number')['row_index'][-1]}. Send a verdict with decided_at to replace another."
    )
    return [Notice(code="verdicts_not_applied", message=message)]

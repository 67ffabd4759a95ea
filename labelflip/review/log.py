"""Which verdicts stand. A log is a frame of a review's verdicts, numbered from 1 in order of arrival."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from labelflip.arrays import Bools, Ints
from labelflip.labels.votes import consensus
from labelflip.problem import Problem
from labelflip.results import Entry, Notice, RecordedVerdict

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


@dataclass(frozen=True)
class Standing:
    """The verdicts that stand, as the model sees them. Rows are positions in the problem, ascending."""

    rows: Ints
    favorable: Bools  # the side that the reviewer holds to be right
    # The side of the label that was judged. A verdict from an earlier export may have been applied since.
    was_favorable: Bools
    corrected: Bools  # whether the verdict differs from this table's label, if only within one side
    abstained: Ints  # other rows, retired unjudged
    notices: Sequence[Notice] = ()

    @classmethod
    def of(cls, problem: Problem, log: pl.DataFrame) -> "Standing":
        """From the log of a review of this problem."""
        stand = standing(log)
        judged, abstained = stand.drop_nulls("favorable"), stand.filter(pl.col("favorable").is_null())
        rows, retired = problem.positions(judged["row_index"]), problem.positions(abstained["row_index"])
        favorable, was_favorable, corrected = map(
            pl.Series.to_numpy, judged["favorable", "was_favorable", "corrected"]
        )
        return cls(rows, favorable, was_favorable, corrected, retired, _about_unapplied(log, stand))


def standing(log: pl.DataFrame) -> pl.DataFrame:
    """For each row, in order, the verdict decided last or, if none has a time, the first to arrive."""
    # Equal times go by fingerprint, so that the order of arrival cannot decide between them.
    tie_break = pl.when(pl.col("decided_at").is_null()).then(-pl.col("number")).otherwise("fingerprint")
    ordered = log.sort("decided_at", tie_break, nulls_last=False).with_row_index("time")
    # The reviewers vote as one, so that any verdict can replace an earlier one.
    votes = ordered.with_columns(row="row_index", who=0, label="favorable")
    return consensus(votes).select(LOG_SCHEMA.names()).sort("row_index")


def audit_trail(log: pl.DataFrame, entries: Sequence[Entry], offset: int = 0) -> list[RecordedVerdict]:
    """The log's verdicts from `offset` on, given as `entries`, each with its number and whether it stands."""
    stand, trail = set(standing(log)["number"]), enumerate(entries, offset + 1)
    return [RecordedVerdict(**dict(entry), number=number, stands=number in stand) for number, entry in trail]


def numbered(records: Sequence[dict[str, Any]], log: pl.DataFrame) -> list[dict[str, Any]]:
    """The records that repeat neither each other nor the log, numbered to follow it."""
    same_rows = log.filter(pl.col("row_index").is_in([record["row_index"] for record in records]))
    seen = set(same_rows.select("row_index", "fingerprint").iter_rows())
    new: list[dict[str, Any]] = []
    for record in records:
        if (key := (record["row_index"], record["fingerprint"])) not in seen:
            seen.add(key)
            new.append(record | {"number": len(log) + len(new) + 1})
    return new


def _about_unapplied(log: pl.DataFrame, stand: pl.DataFrame) -> list[Notice]:
    """A verdict without a time that came too late to count must not pass unremarked."""
    beside = log.join(stand, on="row_index", suffix="_standing")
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

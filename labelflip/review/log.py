"""Which verdicts stand. A log is a frame of a review's verdicts, numbered from 1 in order of arrival.

Each reviewer has one vote on a row, their latest. The majority stands, unless an adjudication does.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from pydantic_core import to_json

from labelflip.arrays import Bools, Floats, Ints
from labelflip.labels.votes import consensus, latest
from labelflip.problem import Problem
from labelflip.results import Entry, Notice, RecordedVerdict

LOG_SCHEMA = pl.Schema(
    {
        "number": pl.Int64(),
        "row_index": pl.Int64(),
        "fingerprint": pl.Int64(),
        "decided_at": pl.Float64(),  # null unless it can be believed
        "favorable": pl.Boolean(),  # null for an abstention
        "was_favorable": pl.Boolean(),
        "corrected": pl.Boolean(),
        "voter": pl.Int64(),
        "answer": pl.Int64(),  # null for an abstention
        "adjudicates": pl.Boolean(),
    }
)
NEVER = np.iinfo(np.int64).max
_CLOCK_SKEW_SECONDS = 300


def digest(*values: object) -> int:
    """Stands for these values in a log. Logs are stored, so this must never change."""
    return int.from_bytes(hashlib.sha256(to_json(values)).digest()[:8], signed=True)


def voter_of(reviewer: str | int | None) -> int:
    """Names that differ only in case or in spaces around them are one voter, and so are all who give none."""
    return digest("" if reviewer is None else str(reviewer).strip().casefold())


def vote_of(entry: Entry) -> dict[str, Any]:
    """The columns of a log that say who gave which answer, and when."""
    decided_at = None if entry.decided_at is None else entry.decided_at.timestamp()
    # A date in the future would outrank every honest one until then.
    is_believed = decided_at is not None and decided_at <= entry.received_at.timestamp() + _CLOCK_SKEW_SECONDS
    return {
        "decided_at": decided_at if is_believed else None,
        "voter": voter_of(entry.reviewer),
        "answer": None if entry.abstain else digest(entry.label),
        "adjudicates": entry.adjudicate,
    }


def current_votes(log: pl.DataFrame) -> pl.DataFrame:
    """On each row, the latest adjudication and each reviewer's latest other verdict.

    Verdicts go by their dates, in any order of arrival. One without a date replaces all that came before it.
    """
    # The adjudicators vote as one.
    votes = log.with_columns(
        row="row_index", label="answer", who=pl.when(~pl.col("adjudicates")).then("voter")
    )
    undated_so_far = pl.col("decided_at").is_null().cum_sum().over("row", "who")
    # Equal dates go by fingerprint, so that the order of arrival cannot decide between them.
    return latest(votes.sort(undated_so_far, "decided_at", "fingerprint").with_row_index("time"))


def decisions(log: pl.DataFrame, confirmations: int) -> pl.DataFrame:
    """For each row with a verdict, in order: the vote that decides it, and whether the row `is_disputed`."""
    votes = current_votes(log)
    # Where there is an adjudication, nothing else counts. Where there is a label, no abstention does.
    weight = 2 * pl.col("adjudicates") + pl.col("answer").is_not_null()
    decided = consensus(votes.filter(weight == weight.max().over("row")))
    is_unconfirmed = pl.col("corrected") & (pl.col("support") < confirmations) & ~pl.col("adjudicates")
    return decided.with_columns(is_disputed=pl.col("is_tied") | is_unconfirmed).sort("row")


def standing_corrections(log: pl.DataFrame, confirmations: int) -> pl.Series:
    """The number of a verdict for each row whose label is changed."""
    return decisions(log, confirmations).filter("corrected", ~pl.col("is_disputed"))["number"]


@dataclass(frozen=True)
class Standing:
    """The verdicts that stand, as the model sees them. Rows are positions in the problem, ascending."""

    rows: Ints
    favorable: Bools  # the side that the reviewers hold to be right
    # The side of the label that was judged. A verdict from an earlier export may have been applied since.
    was_favorable: Bools
    corrected: Bools  # whether the verdict differs from this table's label, if only within one side
    abstained: Ints  # other rows, retired unjudged
    disputed: Ints  # other rows, whose reviewers are tied or too few
    # These two have an entry for every row of the problem.
    first_verdict: Ints  # its number, or NEVER
    moved: Floats  # whether the label has changed sides; for a disputed row, the chance that it will
    challenged: Ints  # the disputed rows in which somebody has moved the label
    disputes_ended: int  # how many rows that chance is learnt from
    verdicts: int
    agreement: float | None
    notices: Sequence[Notice]

    @classmethod
    def of(cls, problem: Problem, log: pl.DataFrame, confirmations: int) -> Standing:
        """From the log of a review of this problem."""
        decided, at = decisions(log, confirmations), problem.positions(log["row_index"])
        rows, is_disputed = problem.positions(decided["row"]), decided["is_disputed"].to_numpy()
        is_judged = decided["favorable"].is_not_null().to_numpy() & ~is_disputed
        favorable, was_favorable, corrected = map(
            pl.Series.to_numpy, decided.filter(is_judged)["favorable", "was_favorable", "corrected"]
        )
        first_verdict, moved = np.full(len(problem.role), NEVER), np.zeros(len(problem.role))
        np.minimum.at(first_verdict, at, log["number"].to_numpy())
        moved[rows[is_judged]] = favorable != problem.favorable[rows[is_judged]]
        # A dispute is expected to end as those before it did, in which somebody moved a label.
        is_challenge = (log["favorable"] != pl.Series(problem.favorable[at])).fill_null(False).to_numpy()
        is_challenged = np.isin(rows, at[is_challenge])
        ended = moved[rows[is_challenged & is_judged & (np.bincount(at, minlength=len(moved))[rows] > 1)]]
        moved[rows[is_challenged & is_disputed]] = (ended.sum() + 1) / (len(ended) + 2)
        return cls(
            rows[is_judged],
            favorable,
            was_favorable,
            corrected,
            rows[~is_judged & ~is_disputed],
            rows[is_disputed],
            first_verdict,
            moved,
            rows[is_challenged & is_disputed],
            len(ended),
            len(log),
            _agreement(log),
            _about_overruled(log, decided),
        )


def audit_trail(
    log: pl.DataFrame, confirmations: int, entries: Sequence[Entry], offset: int = 0
) -> list[RecordedVerdict]:
    """The log's verdicts from `offset` on, given as `entries`, each with its number and whether it stands."""
    settled = decisions(log, confirmations).filter(~pl.col("is_disputed"))
    carrying = current_votes(log).join(settled, ["row", "answer", "adjudicates"], "semi", nulls_equal=True)
    stand, trail = set(carrying["number"]), enumerate(entries, offset + 1)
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


def not_counted(records: Sequence[dict[str, Any]], log: pl.DataFrame) -> list[bool]:
    """Whether each record repeats an undated verdict that its reviewer has replaced since."""
    same_rows = log.filter(pl.col("row_index").is_in([record["row_index"] for record in records]))
    seen = set(
        same_rows.filter(pl.col("decided_at").is_null()).select("row_index", "fingerprint").iter_rows()
    )
    if not seen:
        return [False] * len(records)
    counting = set(current_votes(same_rows).select("row", "who", "answer").iter_rows())
    return [
        (each["row_index"], each["fingerprint"]) in seen
        and (each["row_index"], None if each["adjudicates"] else each["voter"], each["answer"])
        not in counting
        for each in records
    ]


def about_repeats(records: Sequence[dict[str, Any]], log: pl.DataFrame) -> list[Notice]:
    """For the answer to a call with these records: a change of mind can look like a late retry."""
    rows = [
        each["row_index"]
        for each, is_stale in zip(records, not_counted(records, log), strict=True)
        if is_stale
    ]
    message = (
        f"{len(rows):,} of these verdicts repeat one that their reviewer has replaced since, so they were "
        "taken for a retry and changed nothing. To go back to that answer, add a note or decided_at. "
        f"The first of their indices are {rows[:5]}."
    )
    return [Notice(code="verdicts_not_applied", message=message)] if rows else []


def _agreement(log: pl.DataFrame) -> float | None:
    """Of all pairs of reviewers who labelled the same row, the share who agree."""
    votes = current_votes(log).filter(~pl.col("adjudicates")).drop_nulls("answer")
    pairs, agreeing = (
        votes.select((pl.len().over(*by) - 1).sum()).item() for by in (["row"], ["row", "answer"])
    )
    return float(agreeing / pairs) if pairs else None


def _about_overruled(log: pl.DataFrame, decided: pl.DataFrame) -> list[Notice]:
    """A verdict that came too late to count must not pass unremarked."""
    late = log.join(decided.filter("adjudicates"), on="row_index", suffix="_ruling").filter(
        ~pl.col("adjudicates"),
        pl.col("number") > pl.col("number_ruling"),
        pl.col("answer").ne_missing(pl.col("answer_ruling")),
    )
    if late.is_empty():
        return []
    message = (
        f"{len(late):,} verdicts differ from an adjudication that their row already had, so they are in the "
        f"audit trail but do not stand. The latest is for the row at index "
        f"{late.sort('number')['row_index'][-1]}. "
        'Send a verdict with "adjudicate": true to replace an adjudication.'
    )
    return [Notice(code="verdicts_not_applied", message=message)]

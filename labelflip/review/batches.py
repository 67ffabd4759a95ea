"""What goes into a batch: disputed rows, then the audit's draws hidden among the rows that the aim picks.

`make_offer` does the costly part, and offers more than is needed. `deal` is quick, and runs under the
review's lock, so that it can pass over whatever others have taken meanwhile.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints
from labelflip.options import BatchRequest, ReviewOptions
from labelflip.results import Record
from labelflip.review.aim import best_rows
from labelflip.review.assessment import Assessment
from labelflip.review.audit import Draws
from labelflip.review.log import voter_of


class Hold(Record):
    """The rows of a batch. Each is held until `expires_at`, or until it gets a verdict."""

    expires_at: float
    indices: list[int]
    verdicts: int = 0
    """How many verdicts the review had when they were handed out."""


def held(indices: Sequence[Ints | list[int]], handed_out_at: Sequence[int], log: pl.DataFrame) -> pl.Series:
    """Those rows of some batches that have had no verdict since the log had each batch's length."""
    rows = pl.DataFrame(
        {
            "row_index": np.concatenate([np.zeros(0), *indices]).astype(np.int64),
            "since": np.repeat(handed_out_at, [len(each) for each in indices]).astype(np.int64),
        }
    )
    last = log.group_by("row_index").agg(pl.col("number").max())
    return rows.join(last, "row_index", "left").filter(pl.col("number").fill_null(0) <= pl.col("since"))[
        "row_index"
    ]


@dataclass(frozen=True)
class Offer:
    """Rows that were free when a review was last read, as frames of a batch's columns."""

    disputed: pl.DataFrame
    owed: pl.DataFrame  # earlier draws that came back without a verdict
    drawn: pl.DataFrame  # a row for each of `draws`, free or not
    aimed: pl.DataFrame
    draws: Draws
    is_all: bool  # whether no other row was free


def make_offer(
    assessment: Assessment,
    log: pl.DataFrame,
    draws: Sequence[Draws],
    taken: pl.Series,
    request: BatchRequest,
    count: int,
) -> Offer:
    """Up to `count` rows of each kind, for a review that has made these draws and handed out those rows."""
    experiment, audit = assessment.experiment, assessment.audit

    def among(indices: pl.Series) -> Bools:
        found = np.zeros(len(experiment.problem.role), dtype=bool)
        found[experiment.problem.positions(indices)] = True
        return found[experiment.train]

    def listed(rows: Ints) -> pl.DataFrame:
        return experiment.ranked_rows(rows, assessment.scores, assessment.probability_wrong)

    is_taken = among(taken)
    is_free, disputed = assessment.is_open & ~is_taken, assessment.is_disputed & ~is_taken
    if request.reviewer is not None:
        disputed &= ~among(log.filter(voter=voter_of(request.reviewer))["row_index"])
    earlier = audit.drawn_rows(draws)
    used = sum(len(each.indices) for each in draws if each.verdicts == len(log))
    stream = audit.draw(assessment.verdicts, assessment.probability_wrong, used + count).part(used, count)
    aimed_size = round((1 - assessment.options.audit_share) * max(0, request.size - int(disputed.sum())))
    return Offer(
        disputed=listed(np.flatnonzero(disputed)[:count]),
        owed=listed(earlier[is_free[earlier]]).unique("index", maintain_order=True).head(count),
        drawn=listed(audit.drawn_rows([stream])),
        aimed=listed(best_rows(assessment, is_free, aimed_size, count)),
        draws=stream,
        is_all=max(int(is_free.sum()), int(disputed.sum())) <= count,
    )


def deal(
    offer: Offer, options: ReviewOptions, size: int, taken: pl.Series, drawn_since: Sequence[Draws] = ()
) -> tuple[pl.DataFrame, Draws] | None:
    """A batch and its new draws, or None if others have meanwhile taken too much of the offer."""

    def free(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.filter(~pl.col("index").is_in(taken.implode()))

    random = np.random.default_rng([options.seed, 5, offer.draws.verdicts, len(taken)])
    disputed = free(offer.disputed).head(size)
    places = int(options.audit_share * (size - len(disputed)) + random.random())
    owed = free(offer.owed).head(places)
    # A draw counts wherever its row is. If that is in another batch already, the aim gets its place here.
    used = sum(len(each.indices) for each in drawn_since if each.verdicts == offer.draws.verdicts)
    draws = offer.draws.part(used, places - len(owed))
    audited = pl.concat([owed, free(offer.drawn.slice(used, len(draws.indices)))]).unique(
        "index", maintain_order=True
    )
    aimed = free(offer.aimed).join(audited, "index", "anti", maintain_order="left")
    others = pl.concat([disputed, aimed]).head(size - len(audited))
    is_short = len(others) + len(audited) < size or len(draws.indices) < min(
        places - len(owed), len(offer.drawn)
    )
    if is_short and not offer.is_all:
        return None
    turns = np.append(np.arange(len(others)) + 0.5, random.uniform(0, len(others), len(audited)))
    return pl.concat([others, audited])[np.argsort(turns)], draws

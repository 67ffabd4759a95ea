"""Votes, and the one rule that decides them. An annotation is a vote, and so is a reviewer's verdict.

Votes are a frame with at least these columns: `row`, what was labelled; `who` voted; the `label` that they
chose; and `time`, a number that is larger for a later vote.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Ints

NAMELESS = -1


def latest(votes: pl.DataFrame) -> pl.DataFrame:
    """The votes that count, oldest first: each voter's latest on each row."""
    return votes.sort("time").unique(["row", "who"], keep="last", maintain_order=True)


def consensus(votes: pl.DataFrame) -> pl.DataFrame:
    """The vote that decides each row, in no particular order.

    The label with the most votes wins and, among those that tie, the latest. The column `support` says how
    many it has, and `is_tied` whether another has as many.
    """
    counted = latest(votes).with_columns(support=pl.len().over("row", "label")).sort("support", "time")
    leaders = (pl.col("support") == pl.col("support").max()).sum().over("row")
    return counted.with_columns(is_tied=leaders > pl.col("support")).unique("row", keep="last")


def foremost(votes: pl.DataFrame) -> pl.DataFrame:
    """Each row's votes that are `accepted` as ground truth if it has any, on the `side` that most are on.

    Ratings of 5, 4 and 1 are a three-way tie, but two of them are favourable.
    """
    for rank in (pl.col("accepted"), pl.len().over("row", "side")):
        votes = votes.with_columns(rank=rank).filter(pl.col("rank") == pl.col("rank").max().over("row"))
    return votes


@dataclass(frozen=True)
class Votes:
    """The votes that count on a table's labels, oldest first. The arrays have an entry for each."""

    row: Ints
    who: Ints  # positions in `names`, or NAMELESS
    label: Ints  # positions among the classes, or beyond them
    favorable: Bools
    accepted: Bools  # whether it is marked as ground truth
    names: pl.Series

    def filter(self, keep: Bools) -> Self:
        """These votes alone."""
        return replace(
            self,
            row=self.row[keep],
            who=self.who[keep],
            label=self.label[keep],
            favorable=self.favorable[keep],
            accepted=self.accepted[keep],
        )

    def winners(self) -> Self:
        """The vote that decides each row."""
        time = np.arange(len(self.row))
        votes = pl.DataFrame({"row": self.row, "who": time, "label": self.label, "time": time})
        votes = votes.with_columns(side=self.favorable, accepted=self.accepted)
        return self.filter(np.isin(time, consensus(foremost(votes))["time"].to_numpy()))

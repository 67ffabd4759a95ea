"""Votes, and the one rule that decides them. An annotation is a vote, and so is a reviewer's verdict.

Votes are a frame with at least these columns: `row`, what was labelled; `who` voted; the `label` that they
chose; and `time`, a number that is larger for a later vote.
"""

import polars as pl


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

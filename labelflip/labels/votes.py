"""Votes, and the one rule that decides them. An annotation is a vote, and so is a reviewer's verdict.

Votes are a frame with at least these columns: `row`, what was labelled; `who` voted; the `label` that they
chose; and `time`, a number that is larger for a later vote.
"""

import polars as pl


def consensus(votes: pl.DataFrame) -> pl.DataFrame:
    """The vote that decides each row, in no particular order.

    Each voter's latest vote counts. The label with the most wins and, among those that tie, the latest.
    """
    latest = votes.sort("time").unique(["row", "who"], keep="last", maintain_order=True)
    return latest.sort(pl.len().over("row", "label"), "time").unique("row", keep="last")

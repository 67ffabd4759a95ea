"""The values that a group column gives each row: one, or several where its cells are lists."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from labelflip.arrays import Floats, Ints
from labelflip.options import Cut, Group
from labelflip.problem.stack import Stack
from labelflip.results import Notice
from labelflip.tables.inference.spelling import fold
from labelflip.tables.levels import NO_LEVEL, Levels, levels_of
from labelflip.tables.lists import are_lists, as_column, has_lists, items_of
from labelflip.tables.matching import numbers_to_cut
from labelflip.tables.table import Column, Table
from labelflip.wording import quote


@dataclass(frozen=True)
class Mentions:
    """An entry for each value in a cell, through all the tables."""

    name: str
    row: Ints  # ascending
    parts: list[Column]  # the values, in a part for each table
    is_lists: bool
    is_cut: bool
    notices: list[Notice]

    @classmethod
    def of(cls, stack: Stack, name: str, group: Group) -> "Mentions":
        """Where an item's annotators differ on its groups, those that they vote for."""
        sides, columns = (group.privileged, group.protected), stack.parts(name)
        named = [value for side in sides if isinstance(side, list) for value in side]
        # As text, pairs of numbers may as well be bands such as [18, 30].
        is_lists = group.separator is not None or (
            not are_lists(named)
            and any(
                has_lists(each, only=False) and not (each.type == "vector" and each.cells.dtype == pl.String)
                for each in columns
            )
        )
        rows, parts, start, disputed = [], [], 0, 0
        for table, column in zip(stack.tables.values(), columns, strict=True):
            row: Ints = np.arange(table.rows)
            if (voted := _by_vote(table, name, is_lists, group.separator)) is not None:
                row, column, disputed = voted[0], voted[1], disputed + voted[2]
            elif is_lists:
                items = items_of(column.cells, group.separator)
                row, column = items["cell"].to_numpy(), as_column(name, items["text"])
            rows.append(start + row)
            parts.append(column)
            start += table.rows
        if is_cut := any(isinstance(side, Cut) for side in sides):
            parts = [*map(numbers_to_cut, parts)]
        message = (
            f"The annotators of {disputed:,} items differ on column {quote(name)}. An item is in each group "
            "that over half of them name, or else in the one that most do. With a tie, it is in none."
        )
        notices = [Notice(code="group_by_vote", message=message)] if disputed else []
        notices += [] if is_lists else _about_separators(columns[0])
        return cls(name, np.concatenate(rows), parts, is_lists, is_cut, notices)

    @cached_property
    def levels(self) -> Levels:
        return levels_of(self.parts)

    def take(self, rows: Ints) -> tuple[Ints, Levels]:
        """The different values of these ascending rows: the position of each one's row, and its level."""
        place = np.full(max(self.row.max(initial=0), rows.max()) + 1, -1)
        place[rows] = np.arange(len(rows))
        kept = np.flatnonzero((place[self.row] >= 0) & (self.levels.codes != NO_LEVEL))
        if not self.is_lists:
            return place[self.row[kept]], self.levels.take(kept)
        levels = self.levels.take(kept)
        row, codes = np.divmod(
            np.unique(place[self.row[kept]] * len(levels.values) + levels.codes), max(len(levels.values), 1)
        )
        return row, Levels(self.name, levels.values, codes)

    def ones(self, rows: Ints) -> Floats:
        """Whether each of these rows has each value: (rows, values)."""
        row, levels = self.take(rows)
        ones = np.zeros((len(rows), len(levels.values)))
        ones[row, levels.codes] = 1
        return ones


def _by_vote(
    table: Table, name: str, is_lists: bool, separator: str | None
) -> tuple[Ints, Column, int] | None:
    """The rows and values that win, and how many items were disputed. None if no item was."""
    if (votes := table.votes(name, if_differing=True)) is None:
        return None
    votes = votes.filter(pl.col("who").is_null() | pl.struct("row", fold(votes["who"])).is_last_distinct())
    votes = votes.with_columns(voters=pl.len().over("row")).with_row_index("vote")
    if is_lists:
        items = items_of(votes["text"], separator).drop_nulls("text")
        votes = votes[items["cell"]].with_columns(items["text"])
    named = votes.with_columns(key=fold(votes["text"])).unique(["vote", "key"], maintain_order=True)
    counted = named.group_by("row", "key").agg(pl.first("text", "voters"), support=pl.len())
    support, leads = pl.col("support"), pl.col("support") == pl.col("support").max().over("row")
    # Of lists, an empty one is a vote against every group.
    wins = 2 * support > pl.col("voters") if is_lists else leads & (leads.sum().over("row") == 1)
    if not (disputed := counted.filter(support < pl.col("voters"))["row"].n_unique()):
        return None
    winners = counted.filter(wins).sort("row", "key")
    return winners["row"].to_numpy().astype(np.int64), as_column(name, winners["text"]), disputed


def _about_separators(column: Column) -> list[Notice]:
    """Text such as "women, Muslims" is one group unless the caller says otherwise, which is seldom meant."""
    if column.values.dtype != pl.String:
        return []
    distinct = column.values.unique().drop_nulls().sort()
    keys = fold(distinct)
    known = set(keys)
    for text, key in zip(
        distinct.filter(is_joined := keys.str.contains("[,;|]")), keys.filter(is_joined), strict=True
    ):
        if known.issuperset(part.strip() for part in re.split("[,;|]", key)):
            message = (
                f"In column {quote(column.name)}, {quote(text)} counts as a value of its own. If it names "
                f"several groups, give group.separator as {quote(re.findall('[,;|]', key)[0])}."
            )
            return [Notice(code="groups_in_one_cell", message=message)]
    return []

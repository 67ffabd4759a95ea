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
from labelflip.tables.inference.spelling import fold, keys_of, voters_of
from labelflip.tables.levels import NO_LEVEL, Levels, levels_of
from labelflip.tables.lists import are_lists, as_column, has_lists, items_of
from labelflip.tables.matching import numbers_to_cut, on_side
from labelflip.tables.table import Column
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
    def of(cls, stack: Stack, name: str, group: Group) -> Mentions:
        """Where an item's annotators differ on its groups, those that they vote for."""
        sides, columns = (group.privileged, group.protected), stack.parts(name)
        named = [value for side in sides if isinstance(side, list) for value in side]
        votes = [
            table.votes(name) if len(table.read_annotations()) > table.rows else None
            for table in stack.tables.values()
        ]
        # As text, pairs of numbers may as well be bands such as [18, 30].
        texts = [
            each.values
            for each in columns
            if each.cells.dtype != pl.String or getattr(each.values.dtype, "size", 0) != 2
        ]
        texts += [each["text"] for each in votes if each is not None]
        is_lists = group.separator is not None or (
            not are_lists(named) and any(has_lists(each, only=False) for each in texts)
        )
        rows, parts, start, disputed = [], [], 0, 0
        for own_votes, column in zip(votes, columns, strict=True):
            size = len(column.values)
            row: Ints = np.arange(size)
            if own_votes is not None and (voted := _by_vote(own_votes, name, is_lists, group)):
                row, column, own_disputed = voted
                disputed += own_disputed
            elif is_lists:
                items = items_of(column.cells, group.separator)
                row, column = items["cell"].to_numpy(), as_column(name, items["text"])
            rows.append(start + row)
            parts.append(column)
            start += size
        if is_cut := any(isinstance(side, Cut) for side in sides):
            parts = [*map(numbers_to_cut, parts)]
        rule = (
            "each group that over half of them name"
            if is_lists
            else "the group that most name or, with a tie, in none"
        )
        message = (
            f"Annotators differ on column {quote(name)} in {disputed:,} of the items. Those are in {rule}."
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


def _by_vote(votes: pl.DataFrame, name: str, is_lists: bool, group: Group) -> tuple[Ints, Column, int] | None:
    """The rows and values that win, and how many items were disputed. None if no item was."""
    votes = votes.filter(pl.struct("row", voters_of(votes["who"])).is_last_distinct())
    votes = votes.with_columns(voters=pl.len().over("row")).with_row_index("vote")
    if is_lists:
        items = items_of(votes["text"], group.separator).drop_nulls("text")
        votes = votes[items["cell"]].with_columns(items["text"])
    named = votes.with_columns(key=keys_of(votes["text"])).unique(["vote", "key"])
    named = named.sort(pl.len().over("row", "key"), "text", descending=[True, False])
    if group.has_two_sides and not is_lists:  # Ages of 48, 50 and 52 agree on the side.
        sides = (on_side(named["text"], side) for side in (group.privileged, group.protected) if side)
        named = named.with_columns(key=pl.concat_list(sides))
    counted = named.group_by("row", "key").agg(pl.first("text", "voters"), support=pl.len())
    support, leads = pl.col("support"), pl.col("support") == pl.col("support").max().over("row")
    wins = 2 * support > pl.col("voters") if is_lists else leads & (leads.sum().over("row") == 1)
    if not (disputed := counted.filter(support < pl.col("voters"))["row"].n_unique()):
        return None
    winners = counted.filter(wins).sort("row", "text")
    return (
        winners["row"].to_numpy().astype(np.int64),
        as_column(name, winners["text"], None if is_lists else ""),
        disputed,
    )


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
        if not known.isdisjoint(part.strip() for part in re.split("[,;|]", key)):
            message = (
                f"In column {quote(column.name)}, {quote(text)} counts as a value of its own. If it names "
                f"several groups, give group.separator as {quote(re.findall('[,;|]', key)[0])}."
            )
            return [Notice(code="groups_in_one_cell", message=message)]
    return []

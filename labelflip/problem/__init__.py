"""A table reduced to what the model needs: features, labels, groups, and the role of each row."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import polars as pl

from labelflip.arrays import Bools, Floats, Ints, Sparse
from labelflip.errors import OptionsError
from labelflip.fairness.cells import MIN_GROUP_ROWS, NO_GROUP, cells_of
from labelflip.labels.classes import Labels
from labelflip.labels.votes import Votes
from labelflip.options import Limits, Value
from labelflip.results import GroupSummary, Notice, RowCounts


class Role(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


@dataclass(frozen=True)
class NumberFeature:
    name: str
    values: Floats  # (rows,) float64, unscaled; NaN where missing, never infinite


@dataclass(frozen=True)
class CategoryFeature:
    name: str
    codes: Ints  # (rows,) positions in `levels`
    levels: list[Value | None]  # None is the level of missing cells


@dataclass(frozen=True)
class BlockFeature:
    """An embedding or reduced text: each of its columns is encoded like a number."""

    name: str
    values: Floats  # (rows, width), unscaled; a row of NaN where missing


Feature = NumberFeature | CategoryFeature | BlockFeature


@dataclass(frozen=True)
class Problem:
    """One entry per labelled row, in table order, followed by the rows of any validation and test table."""

    features: list[Feature]
    favorable: Bools
    role: Ints
    membership: Sparse  # (rows, groups + 1) ones for the groups that a row is in, or else in the last column
    group: Ints  # the position in `groups` of the row's group, the smallest if it has several, or NO_GROUP
    groups: dict[str, GroupSummary]  # "privileged" then "protected" where there are two sides
    group_columns: list[str]  # as the table spells them
    # In the table's own values: index, id (null without an id column), label, suggested_label, group.
    rows: pl.DataFrame
    own_rows: int  # how many come from the table itself, before those of the others
    left_out: int
    notices: list[Notice]
    objections: list[Notice]  # what the caller must decide before any work starts
    limits: Limits
    labels: Labels  # with a code for each row
    votes: Votes | None = None  # on the table's own rows
    prediction: Floats | None = None  # the caller's own probability of a favourable label; NaN where missing

    def checked(self) -> Self:
        """Raises one OptionsError for all the objections. A review that has begun goes on without this."""
        if self.objections:
            raise OptionsError(self.objections[0].code, " ".join(each.message for each in self.objections))
        return self

    @property
    def steering(self) -> Bools:
        """The rows that steer the ranking and decide the stop."""
        validation: Bools = self.role == Role.VALIDATION
        return validation if validation.any() else self.role == Role.TRAIN

    @property
    def width(self) -> int:
        """How many columns the features make."""
        return sum(
            len(f.levels) if isinstance(f, CategoryFeature) else f.values[0].size for f in self.features
        )

    @property
    def compared_groups(self) -> dict[str, bool]:
        """Whether each group has enough steering rows to count in the gap."""
        sizes = (self.steering @ self.membership)[:-1]
        return dict(zip(self.groups, sizes >= MIN_GROUP_ROWS, strict=True))

    @property
    def row_counts(self) -> RowCounts:
        by_role = {role.name.lower(): int(np.count_nonzero(self.role == role)) for role in Role}
        return RowCounts(**by_role, left_out=self.left_out, no_group=int(np.sum(self.group == NO_GROUP)))

    def positions(self, indices: pl.Series) -> Ints:
        """Where the labelled rows at these indices of the table are."""
        return np.asarray(np.searchsorted(self.rows["index"].to_numpy()[: self.own_rows], indices.to_numpy()))

    def cells(self, rows: Ints, favorable: Bools | None = None) -> Sparse:
        """The cells of each of these rows, under its own label or the one given for it."""
        return cells_of(self.membership[rows], self.favorable[rows] if favorable is None else favorable)

    def strata(self, rows: Ints) -> Ints:
        """One number for each of these rows' `group` and label together."""
        return 2 * (self.group[rows].astype(np.int64) % (len(self.groups) + 1)) + self.favorable[rows]

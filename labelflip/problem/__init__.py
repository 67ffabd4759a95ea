"""A table reduced to what the model needs: the meeting point of `tables` and `model`."""

from dataclasses import dataclass
from enum import IntEnum

import polars as pl

from labelflip.arrays import Bools, Floats, Ints
from labelflip.options import Value
from labelflip.results import GroupSummary, Notice

NO_GROUP = -1
PRIVILEGED, PROTECTED = 0, 1
MIN_GROUP_ROWS = 30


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
    group: Ints  # positions in `groups`, or NO_GROUP
    groups: dict[str, GroupSummary]  # "privileged" then "protected" when two_sided
    two_sided: bool
    group_columns: list[str]  # as the table spells them
    # In the table's own values: index, id (null without an id column), label, suggested_label, group.
    rows: pl.DataFrame
    left_out: int
    notices: list[Notice]

    @property
    def steering(self) -> Bools:
        """The rows that steer the ranking and decide the stop."""
        validation: Bools = self.role == Role.VALIDATION
        return validation if validation.any() else self.role == Role.TRAIN

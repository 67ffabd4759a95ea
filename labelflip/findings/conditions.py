"""The readable conditions on single columns, such as `hours > 40`, and the rows that meet them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Bools, Floats, Ints, Sparse
from labelflip.options import Value
from labelflip.problem import CategoryFeature, Feature, NumberFeature
from labelflip.results import Condition

_NUMBER_BINS = 10
_MAX_COLUMNS = 200
_SEARCHED_ROWS = 30_000


def searched_sample(rows: int, seed: int) -> Ints:
    """The positions, among this many rows, of those that a search for subgroups looks at."""
    if rows <= _SEARCHED_ROWS:
        return np.arange(rows)
    return np.sort(np.random.default_rng([seed, 2]).choice(rows, _SEARCHED_ROWS, replace=False))


def in_words(conditions: list[Condition]) -> str:
    """The rows that meet all of these, as in `age > 40 and job is missing`."""
    return " and ".join(
        f"{each.column} is missing" if each.value is None else f"{each.column} {each.operator} {each.value}"
        for each in conditions
    )


@dataclass(frozen=True)
class Binned:
    """A column in bins: its levels, or ranges of its numbers followed by a bin for the missing ones."""

    feature: NumberFeature | CategoryFeature
    cuts: Floats | None
    codes: Ints
    size: int

    @classmethod
    def of(cls, feature: NumberFeature | CategoryFeature, rows: Ints) -> Binned:
        """The feature on these rows. Numbers are cut near their deciles, at round values."""
        if isinstance(feature, CategoryFeature):
            return cls(feature, None, feature.codes[rows], len(feature.levels))
        values = feature.values[rows]
        missing = np.isnan(values)
        known = np.sort(values[~missing])
        cuts = (
            np.unique(known[np.arange(1, _NUMBER_BINS) * len(known) // _NUMBER_BINS]) if len(known) else known
        )
        cuts = np.unique(
            [cut if -1e3 < cut < 1e3 and cut.is_integer() else _rounded(cut, known) for cut in cuts.tolist()]
        )
        codes = (values > cuts[:, None]).sum(axis=0, dtype=np.int32)
        codes[missing] = len(cuts) + 1
        return cls(feature, cuts, codes, len(cuts) + 2)

    def ranges(self) -> tuple[Ints, Ints]:
        """The first bin of each condition, and the bin after its last."""
        if self.cuts is None:
            return np.arange(self.size), np.arange(self.size) + 1
        above = np.arange(len(self.cuts)) + 1
        return np.append(0 * above, above), np.append(above, 0 * above + self.size - 1)

    def condition(self, number: int) -> Condition:
        """The condition with this number, in the table's own values."""
        name = self.feature.name
        if self.cuts is None:
            assert isinstance(self.feature, CategoryFeature)
            return Condition(column=name, operator="=", value=self.feature.levels[number])
        is_above, at = divmod(number, len(self.cuts))
        cut = float(self.cuts[at])
        value: Value = int(cut) if cut.is_integer() and abs(cut) < 1e15 else cut
        return Condition(column=name, operator=">" if is_above else "<=", value=value)

    def meets(self, number: int, rows: Ints) -> Bools:
        """Which of any of the problem's rows meet a condition."""
        if isinstance(self.feature, CategoryFeature):
            is_level: Bools = self.feature.codes[rows] == number
            return is_level
        assert self.cuts is not None
        is_above, at = divmod(number, len(self.cuts))
        values = self.feature.values[rows]
        within: Bools = values > self.cuts[at] if is_above else values <= self.cuts[at]
        return within


def _rounded(cut: float, ordered: Floats) -> float:
    """The cut with the fewest digits that moves next to none of the values across it."""
    for digits in range(1, 17):
        short = float(f"{cut:.{digits}g}")
        was, now = ordered.searchsorted([cut, short], side="right")
        if abs(now - was) <= len(ordered) // 200:
            return short
    return cut


@dataclass(frozen=True)
class Conditions:
    """Every condition on some rows, numbered, with sums over all of them in one product."""

    columns: list[Binned]
    membership: Sparse  # (rows, bins)
    column_of: Ints
    number_in_column: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, features: list[Feature], rows: Ints) -> Conditions | None:
        """On the first numbers and categories among the features; None if they give no condition."""
        readable = [f for f in features if isinstance(f, NumberFeature | CategoryFeature)]
        columns = [Binned.of(feature, rows) for feature in readable[:_MAX_COLUMNS]]
        if not any(len(column.ranges()[0]) for column in columns):
            return None
        offsets = np.cumsum([0, *(column.size for column in columns)])
        bins = (np.column_stack([column.codes for column in columns]) + offsets[:-1]).astype(np.int32).ravel()
        row_starts = np.arange(0, len(bins) + 1, len(columns), dtype=np.int32)
        membership = csr_array((np.ones(len(bins)), bins, row_starts), shape=(len(rows), offsets[-1]))
        starts, ends = zip(*(column.ranges() for column in columns), strict=True)
        column_of = np.repeat(np.arange(len(columns)), [len(each) for each in starts])
        numbers = np.concatenate([np.arange(len(each)) for each in starts])
        first, after = (np.concatenate(each) + offsets[column_of] for each in (starts, ends))
        return cls(columns, membership, column_of, numbers, first, after)

    @cached_property
    def _by_bin(self) -> Sparse:
        return self.membership.T  # type: ignore[return-value]

    def sums(self, values: Floats) -> Floats:
        """For values of shape (rows, k): their sums over the rows that meet each condition."""
        by_bin = self._by_bin @ values
        running = np.vstack([np.zeros(values.shape[1]), np.cumsum(by_bin, axis=0)])
        sums: Floats = running[self.ends] - running[self.starts]
        return sums

    def meets(self, condition: int, rows: Ints) -> Bools:
        """Which of these rows of the problem meet the condition with this number."""
        return self.columns[int(self.column_of[condition])].meets(self.number_in_column[condition], rows)

    def describe(self, condition: int) -> Condition:
        """The condition with this number, in the table's own values."""
        return self.columns[int(self.column_of[condition])].condition(int(self.number_in_column[condition]))

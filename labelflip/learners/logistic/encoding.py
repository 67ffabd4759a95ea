"""Turns features into a design matrix that holds each distinct row once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
import polars as pl
from scipy.sparse import block_diag, csr_array, eye_array, hstack

from labelflip.arrays import Bools, Floats, Ints, Sparse
from labelflip.learners.logistic.design import Design
from labelflip.problem import BlockFeature, CategoryFeature, Feature, NumberFeature
from labelflip.threads import in_parallel

# Up to this many cells, a dense product beats the fixed cost of a sparse one.
_SMALL_TABLE_CELLS = 150_000
_MAX_BUNDLE_LEVELS = 2_048
# In a table this wide, a number that is nearly always zero is worth keeping sparse.
_WIDE_TABLE_FEATURES = 64
_SPARSE_SHARE = 0.05
_STRIP_COLUMNS = 32
_MOST_ONE_HOT_CELLS = 50_000_000


@dataclass(frozen=True)
class Encoder:
    """All of the encoding that does not depend on which rows train."""

    pattern: Ints  # (rows,) each row's position among the distinct rows
    first: Ints  # (distinct rows,) a row that has each pattern
    numbers: list[Floats]  # each (rows, columns)
    sparse_numbers: list[Floats]  # each (rows,)
    dense_categories: list[CategoryFeature]
    lookup: Sparse
    levels: Sparse
    bundles: tuple[int, ...]
    categories: tuple[int, ...]

    @classmethod
    def of(cls, features: Sequence[Feature], rows: int) -> Encoder:
        """Finds the distinct rows, and chooses which features to hold densely."""
        pattern, first = distinct_rows(features, rows)
        is_wide = len(features) > _WIDE_TABLE_FEATURES
        numbers, sparse_numbers, categories = [], [], []
        for feature in features:
            if isinstance(feature, CategoryFeature):
                categories.append(feature)
            elif isinstance(feature, NumberFeature) and is_wide and _is_mostly_zero(feature.values):
                sparse_numbers.append(feature.values)
            else:
                numbers.append(feature.values.reshape(rows, -1))
        is_small = len(first) * sum(len(category.levels) for category in categories) <= _SMALL_TABLE_CELLS
        # Hundreds of yes/no columns are half full, and their Hessian is far cheaper dense.
        dense_levels = np.inf if is_small else 3 if is_wide else 0
        dense = [category for category in categories if len(category.levels) <= dense_levels]
        sparse = [category for category in categories if len(category.levels) > dense_levels]
        bounds = tuple(np.cumsum([0, *(len(category.levels) for category in sparse)]).tolist())
        return cls(pattern, first, numbers, sparse_numbers, dense, *_bundle(sparse, first), bounds)

    def design(self, train: Bools) -> Design:
        """The distinct rows, with numbers standardised by the `train` rows."""
        count = len(self.first)
        columns: list[Floats | Bools] = [np.ones((count, 1))]
        for values in self.numbers:
            # A wide block goes a few columns at a time, which keeps the temporaries in the cache.
            strips = np.array_split(values, ceil(values.shape[1] / _STRIP_COLUMNS), axis=1)
            columns += in_parallel(partial(_standardise, train, self.first), strips, worthwhile=True)
            if (missing := np.isnan(values[:, :1])).any():
                columns.append(missing[self.first])
        for category in self.dense_categories:
            columns.append(category.codes[self.first, None] == np.arange(len(category.levels)))
        dense = np.concatenate(columns, axis=1, out=np.empty((count, sum(c.shape[1] for c in columns))))
        if not self.sparse_numbers:
            return Design(dense, self.lookup, self.levels, self.bundles, self.categories)
        # These are scaled but not centred: the unpenalised intercept absorbs the shift exactly.
        scaled = _sparse_columns([values[self.first] for values in self.sparse_numbers])
        spreads = np.array([values[train].std() or 1.0 for values in self.sparse_numbers])
        scaled.data /= spreads[scaled.indices]
        lookup = csr_array(hstack([self.lookup, scaled], format="csr"))
        return Design(
            dense, lookup, csr_array(block_diag([self.levels, eye_array(len(spreads))])), (), self.categories
        )


def numeric_features(features: Sequence[Feature], train: Bools) -> Floats | Sparse:
    """The design's columns but the intercept, for other models: sparse only where dense would be huge."""
    encoder = Encoder.of(features, len(train))
    design = encoder.design(train)
    dense, rest = design.dense[:, 1:].astype(np.float32), (design.lookup @ design.levels).astype(np.float32)
    if len(train) * rest.shape[1] <= _MOST_ONE_HOT_CELLS:
        return np.hstack([dense, rest.toarray()])[encoder.pattern]
    return csr_array(hstack([csr_array(dense), rest], format="csr"))[encoder.pattern]


def _is_mostly_zero(values: Floats) -> bool:
    return bool(np.count_nonzero(values) < _SPARSE_SHARE * len(values) and not np.isnan(values).any())


def _sparse_columns(columns: list[Floats]) -> Sparse:
    rows = [np.flatnonzero(column) for column in columns]
    data = np.concatenate([column[at] for column, at in zip(columns, rows, strict=True)], dtype=np.float64)
    starts = np.cumsum([0, *map(len, rows)])
    return csr_array((data, np.concatenate(rows), starts), shape=(len(columns), len(columns[0]))).T.tocsr()


def distinct_rows(features: Sequence[Feature], rows: int) -> tuple[Ints, Ints]:
    """Each row's position among the distinct rows, and a row for each of those."""
    everyone = np.arange(rows)
    if not features:
        return np.zeros_like(everyone), everyone[:1]
    if len(features) > _WIDE_TABLE_FEATURES or any(isinstance(f, BlockFeature) for f in features):
        return everyone, everyone  # Wide rows seldom repeat, and are costly to compare.
    keys = {str(at): f.codes if isinstance(f, CategoryFeature) else f.values for at, f in enumerate(features)}
    frame = pl.DataFrame({**keys, "row": everyone})
    twin = frame.select(pl.col("row").min().over(list(keys))).to_series().to_numpy()
    is_first = twin == everyone
    return (np.cumsum(is_first) - 1)[twin], np.flatnonzero(is_first)


def _standardise(train: Bools, keep: Ints, values: Floats) -> Floats:
    """Rows `keep` of the standardised columns, with the median where they are missing."""
    missing = np.isnan(values[:, 0])
    known = values[train & ~missing].astype(np.float64, copy=False)
    if len(known) == 0 or (known == known[0]).all():
        standard = np.zeros((len(keep), values.shape[1]))  # Nothing can be learnt from it.
    else:
        standard = values[keep].astype(np.float64, copy=False)
        if missing.any():
            median = np.median(known, axis=0)
            standard[missing[keep]] = median
            known = np.vstack([known, np.tile(median, (int(np.sum(train & missing)), 1))])
        # Dividing by the range first keeps the squares of huge and tiny numbers finite.
        extent = np.ptp(known, axis=0)
        extent[extent == 0] = np.inf
        mean = known.mean(axis=0)
        known -= mean
        known /= extent
        spread = np.sqrt(np.einsum("ij,ij->j", known, known) / len(known))
        standard -= mean
        standard /= np.where(spread > 0, spread, 1.0) * extent
    return standard


def _bundle(categories: list[CategoryFeature], rows: Ints) -> tuple[Sparse, Sparse, tuple[int, ...]]:
    """One-hot columns as `lookup @ levels`, merging columns while their combinations stay few."""
    if not categories:
        return csr_array((len(rows), 0)), csr_array((0, 0)), ()
    most_levels = min(_MAX_BUNDLE_LEVELS, len(rows) // 16)
    starts = np.cumsum([0, *(len(category.levels) for category in categories)])
    # Each bundle: the rows' combinations, and each combination's one-hot columns.
    bundles: list[tuple[Ints, Ints]] = []
    for start, category in sorted(zip(starts, categories, strict=False), key=lambda c: len(c[1].levels)):
        codes, size = category.codes[rows].astype(np.int64), len(category.levels)
        if bundles and size <= most_levels and len(bundles[-1][1]) <= most_levels:
            combination, ones = bundles[-1]
            joint = combination * size + codes
            occurs = np.bincount(joint) > 0
            if np.count_nonzero(occurs) <= most_levels:
                earlier, level = np.divmod(np.flatnonzero(occurs), size)
                bundles[-1] = (np.cumsum(occurs) - 1)[joint], np.column_stack([ones[earlier], start + level])
                continue
        bundles.append((codes, start + np.arange(size)[:, None]))
    offsets = np.cumsum([0, *(len(ones) for _, ones in bundles)])
    picks = np.column_stack([combination for combination, _ in bundles]) + offsets[:-1]
    return (
        _ones_at([picks], offsets[-1]),
        _ones_at([ones for _, ones in bundles], starts[-1]),
        tuple(offsets.tolist()),
    )


def _ones_at(blocks: list[Ints], width: int) -> Sparse:
    """A matrix with a row for each row of the blocks, which lists the columns that hold a one."""
    columns = np.concatenate([block.ravel() for block in blocks]).astype(np.int32)
    lengths = np.concatenate([[0], *(np.full(len(block), block.shape[1]) for block in blocks)])
    starts = np.cumsum(lengths, dtype=np.int32)
    return csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1, width))

"""The design matrix X, and the few products that the model needs of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations, pairwise
from math import ceil
from operator import iadd

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Floats, Ints, Sparse
from labelflip.threads import in_parallel

_SLICE_ROWS, _SLICE_CELLS, _LEAST_SLICE_ROWS = (24_000, 46_000), 1_000_000, 1_000
_NARROW, _MANY_NUMBERS, LONG_TAIL = 24, 200, 1_200
_CELLS_PER_ROW = 8
_TINY_ROWS = 10_000
_SHARED_CELLS = 1_500_000  # With fewer, a pass ends before a helper has started.
_HELD_CELLS = 8_000_000  # of the slices' answers, while they wait to be added up in order
_SMALL_PRODUCT = 800_000  # multiplications
_CACHED_CELLS = 100_000  # A smaller matrix stays in the processor's cache, where it is quick to copy.


@dataclass(frozen=True)
class Design:
    """X = [dense | lookup @ levels], with the intercept in column 0.

    Several categorical columns share one entry of `lookup`, which picks their combination from `levels`.
    A product then costs a row one look-up for each such bundle, not one for each column.
    """

    dense: Floats  # (rows, dense columns)
    lookup: Sparse  # (rows, combinations)
    levels: Sparse  # (combinations, sparse columns)
    bundles: tuple[int, ...] = ()  # the bounds of each one's combinations, if `lookup` holds nothing else
    categories: tuple[int, ...] = ()  # the bounds of each one's columns in `levels`

    @property
    def rows(self) -> int:
        return int(self.dense.shape[0])

    @cached_property
    def width(self) -> int:
        return int(self.dense.shape[1] + self.levels.shape[1])

    @cached_property
    def cells(self) -> int:
        """How many numbers one product reads."""
        return int(self.dense.size + self.lookup.nnz)

    @property
    def is_dense(self) -> bool:
        """Whether it is so many numbers that a Hessian costs as much as a hundred products in a block."""
        return bool(self.dense.shape[1] > _MANY_NUMBERS)

    @property
    def has_long_tail(self) -> bool:
        """Whether it has too many sparse columns for a whole Hessian to pay."""
        return bool(self.levels.shape[1] >= LONG_TAIL)

    @property
    def is_tiny(self) -> bool:
        """Whether it is so narrow and short that a Hessian for each refit costs only a few passes."""
        return not self._has_sparse and self.width <= _NARROW and self.rows < _TINY_ROWS

    @cached_property
    def category_spans(self) -> list[slice]:
        """The columns of X that each sparse category takes."""
        return [slice(*ends) for ends in pairwise(self.dense.shape[1] + bound for bound in self.categories)]

    @cached_property
    def _has_sparse(self) -> bool:
        return bool(self.levels.shape[1])

    @cached_property
    def _lookup_transposed(self) -> Sparse:
        return self.lookup.T  # type: ignore[return-value]

    @cached_property
    def _levels_transposed(self) -> Sparse:
        return self.levels.T.tocsr()

    @cached_property
    def slices(self) -> list[tuple[slice, Design]]:
        """X in equal runs of rows, whose temporaries stay in the processor's cache."""
        # Threads wait for the GIL after every call, so a long table does better with longer runs.
        most = int(np.clip(ceil(self.rows / 4), *_SLICE_ROWS))
        most = min(most, max(_SLICE_CELLS // self.dense.shape[1], _LEAST_SLICE_ROWS))
        size = ceil(self.rows / ceil(self.rows / most))
        spans = [slice(start, start + size) for start in range(0, self.rows, size)]
        parts = [(span, self.take(span)) for span in spans]
        if self.dense.shape[1] > _NARROW:
            return parts
        # BLAS multiplies a narrow matrix by a vector three times as fast when it is stored by column.
        return [(span, replace(part, dense=np.asfortranarray(part.dense))) for span, part in parts]

    def take(self, rows: Ints | slice) -> Design:
        """The matrix of these rows alone."""
        dense = self.dense[rows]
        return replace(
            self, dense=dense, lookup=self.lookup[rows] if self._has_sparse else csr_array((len(dense), 0))
        )

    def centred(self, coefficients: Floats) -> Floats:
        """In place, the same log-odds with each category's coefficients summing to 0, as at any optimum."""
        for span in self.category_spans:
            coefficients[0] += (mean := coefficients[span].mean(axis=0))
            coefficients[span] -= mean
        return coefficients

    def times(self, coefficients: Floats) -> Floats:
        """X @ coefficients, for one column of coefficients or several."""
        return self.looked_up(self.combined(coefficients))

    def transposed_times(self, values: Floats) -> Floats:
        """X' @ values, for one column of values or several."""
        return self.separated(self.summed_up(values))

    # The halves of those two products. The halves with `levels` are the same for every slice.

    def combined(self, coefficients: Floats) -> Floats:
        """The dense columns' coefficients, and then each combination's sum of them."""
        if not self._has_sparse:
            return coefficients
        split = self.dense.shape[1]
        return np.concatenate([coefficients[:split], _product(self.levels, coefficients[split:])])

    def looked_up(self, combined: Floats) -> Floats:
        """[dense | lookup] @ combined."""
        split = self.dense.shape[1]
        if (tiles := self._tiles(combined)) is None:
            product: Floats = self.dense @ combined[:split]
        else:
            product = np.vstack([(each @ combined[:split]).reshape(-1, combined.shape[1]) for each in tiles])
        if self._has_sparse:
            product += _product(self.lookup, combined[split:])
        return product

    def summed_up(self, values: Floats) -> Floats:
        """[dense | lookup]' @ values."""
        if (tiles := self._tiles(values)) is None:
            # Unlike @, np.dot releases the GIL even when its result is small.
            product: Floats = np.dot(self.dense.T, values)
        else:
            tiled, rest = tiles
            first, last = np.split(values, [self.rows - len(rest)])
            product = (tiled.mT @ first.reshape(*tiled.shape[:2], -1)).sum(axis=0) + rest.T @ last
        if not self._has_sparse:
            return product
        return np.concatenate([product, _product(self._lookup_transposed, values)])

    def separated(self, sums: Floats) -> Floats:
        """Sums for the dense columns and the combinations, as sums for the columns of X."""
        if not self._has_sparse:
            return sums
        split = self.dense.shape[1]
        return np.concatenate([sums[:split], _product(self._levels_transposed, sums[split:])])

    def over_slices[Answer](self, task: Callable[[slice, Design], Answer], columns: int) -> Iterator[Answer]:
        """For each slice in turn, a task that ends in `summed_up` of this many columns. Idle cores help."""
        step = max(1, _HELD_CELLS // (columns * (self.dense.shape[1] + self.lookup.shape[1])))
        is_worthwhile = self.cells * columns > _SHARED_CELLS
        for start in range(0, len(self.slices), step):
            batch = self.slices[start : start + step]
            yield from in_parallel(lambda each: task(*each), batch, worthwhile=is_worthwhile)

    def _tiles(self, other: Floats) -> tuple[Floats, Floats] | None:
        """The dense rows as a stack of tiles, and those left over, if that speeds a product with `other`.

        BLAS first copies a large matrix into its own layout, which takes longer than multiplying it by a few
        columns. It multiplies small ones where they lie.
        """
        split, columns = self.dense.shape[1], other.size // len(other)
        size = _SMALL_PRODUCT // max(split * columns, 1) // 8 * 8
        is_small = split <= _NARROW or self.dense.size < _CACHED_CELLS
        if is_small or columns < 2 or not 8 < size < self.rows or not self.dense.flags.c_contiguous:
            return None
        end = self.rows // size * size
        return self.dense[:end].reshape(-1, size, split), self.dense[end:]

    def weighted_sums(self, weights: Sparse) -> Floats:
        """(weights @ X)', of shape (width, sums), at a cost that follows the weights' entries."""
        sums: Floats = weights @ self.dense
        if self._has_sparse:
            sums = np.hstack([sums, (weights @ self.lookup @ self.levels).toarray()])
        return sums.T

    def gram(self, weights: Floats) -> Floats:
        """X' diag(weights) X."""
        split = self.dense.shape[1]
        # NumPy halves the work when it sees A' A.
        is_square = split > _NARROW and weights.min() >= 0

        def dense_columns(span: slice, part: Design) -> Floats:
            weighted = part.dense * (np.sqrt(weights[span, None]) if is_square else weights[span, None])
            corner: Floats = np.dot(weighted.T, weighted if is_square else part.dense)
            if not self._has_sparse:
                return corner
            weighted = part.dense * weights[span, None] if is_square else weighted
            return np.concatenate([corner, _product(part._lookup_transposed, weighted)])

        gram = np.empty((self.width, self.width))
        gram[:, :split] = self.separated(reduce(iadd, self.over_slices(dense_columns, split)))
        if self._has_sparse:
            gram[:split, split:] = gram[split:, :split].T
            gram[split:, split:] = self._sparse_gram(weights)
        return gram

    def grams(self, weights: Floats) -> Floats:
        """The lower triangle of `gram` for each column of weights, (columns, width, width), if `is_tiny`."""
        grams = np.zeros((weights.shape[1], self.width, self.width))
        grams[:, *np.tril_indices(self.width)] = (self._column_pairs @ weights).T
        return grams

    @cached_property
    def _column_pairs(self) -> Floats:
        columns = np.ascontiguousarray(self.dense.T)
        return np.vstack([column * columns[: at + 1] for at, column in enumerate(columns)])

    def gram_columns(self, weights: Floats, columns: Ints) -> Floats:
        """These ascending columns of `gram`, which start with all the dense ones."""
        split = self.dense.shape[1]
        picked = self._sparse[:, columns[split:] - split]
        by_dense = sum(part.transposed_times(part.dense * weights[span, None]) for span, part in self.slices)
        by_sparse = self.weighted_sums(scale_columns(picked.T.tocsr(), weights))
        return np.hstack([by_dense, by_sparse])

    def sparse_diagonal(self, weights: Floats) -> Floats:
        """The diagonal of `gram`, for the sparse columns."""
        sparse = self._sparse
        squares = sparse.data**2 * np.repeat(weights, np.diff(sparse.indptr))
        return np.bincount(sparse.indices, squares, sparse.shape[1]).astype(float)

    @cached_property
    def _sparse(self) -> Sparse:
        return self.lookup @ self.levels

    def _sparse_gram(self, weights: Floats) -> Floats:
        sizes = np.diff(self.bundles)
        table_cells = max(int(np.sort(sizes)[-2:].prod()), self.levels.shape[1] ** 2)
        if not self.bundles or table_cells > _CELLS_PER_ROW * self.rows:
            pairs = scale_columns(self._lookup_by_column, weights) @ self.lookup
            return (self._levels_transposed @ pairs @ self.levels).toarray()
        # With this many rows, a dense table for each two bundles fills several times faster.
        own = scale_columns(self._levels_transposed, _product(self._lookup_transposed, weights))
        gram: Floats = (own @ self.levels).toarray()
        for (left, rows, levels), (right, columns, others) in combinations(self._bundles, 2):
            shape = levels.shape[1], others.shape[1]
            table = np.bincount(left * shape[1] + right, weights, shape[0] * shape[1]).astype(
                float, copy=False
            )
            block = _product(others, _product(levels, table.reshape(shape)).T)
            gram[np.ix_(columns, rows)], gram[np.ix_(rows, columns)] = block, block.T
        return gram

    @cached_property
    def _bundles(self) -> list[tuple[Ints, Ints, Sparse]]:
        """For each: the rows' combinations, its columns in `levels`, and those by its combinations."""
        picks = self.lookup.indices.reshape(self.rows, -1)
        found: list[tuple[Ints, Ints, Sparse]] = []
        for at, (start, end) in enumerate(pairwise(self.bundles)):
            columns = np.unique((levels := self.levels[start:end]).indices)
            found.append((picks[:, at] - np.int64(start), columns, levels[:, columns].T.tocsr()))
        return found

    @cached_property
    def _lookup_by_column(self) -> Sparse:
        return self._lookup_transposed.tocsr()

    def quadratic_forms(self, matrix: Floats) -> Floats:
        """x' matrix x for each row x, where `matrix` is symmetric."""
        split = self.dense.shape[1]
        forms, corner = np.zeros(self.rows), np.ascontiguousarray(matrix[split:, split:])
        for span, part in self.slices:
            left = part.dense @ matrix[:split, :split]
            if self._has_sparse:
                left += _product(part.lookup, _product(self.levels, 2 * matrix[split:, :split]))
                forms[span] = part._sparse_forms(corner)
            forms[span] += np.einsum("ij,ij->i", left, part.dense)
        return forms

    def _sparse_forms(self, matrix: Floats) -> Floats:
        """Looks up each pair of a row's entries, at once for all the rows that have as many."""
        sparse, forms, flat = self._sparse, np.zeros(self.rows), matrix.ravel()
        lengths = np.diff(sparse.indptr)
        for length in np.flatnonzero(np.bincount(lengths)).tolist():
            rows = np.flatnonzero(lengths == length)
            entries = sparse.indptr[rows] + np.arange(length)[:, None]
            columns, values = sparse.indices[entries].astype(np.intp), sparse.data[entries]
            for at in range(length):
                terms = flat.take(columns[at] * len(matrix) + columns[at:]) * values[at:]
                forms[rows] += values[at] * (2 * terms.sum(axis=0) - terms[0])
        return forms


def _product(matrix: Sparse, values: Floats) -> Floats:
    return np.asarray(matrix @ values)


def scale_columns(matrix: Sparse, factors: Floats) -> Sparse:
    """matrix @ diag(factors)."""
    data = (matrix.data * factors[matrix.indices]).astype(np.float64, copy=False)
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)

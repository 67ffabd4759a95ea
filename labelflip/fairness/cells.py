"""How groups are numbered, and the cells of a row: each of its groups together with its label."""

import numpy as np
from scipy.sparse import csr_array

from labelflip.arrays import Bools, Floats, Ints, Sparse

NO_GROUP = -1
PRIVILEGED, PROTECTED = 0, 1
# With fewer rows, a rate's 95% interval can be over a third of the whole scale.
MIN_GROUP_ROWS = 30


def membership_of(row: Ints, group: Ints, rows: int, groups: int) -> Sparse:
    """(rows, groups + 1): a one for each of these different pairs, and in the last column for other rows."""
    alone = np.flatnonzero(np.bincount(row, minlength=rows) == 0)
    pairs = (
        np.append(row, alone).astype(np.int32),
        np.append(group, np.full(len(alone), groups)).astype(np.int32),
    )
    return csr_array((np.ones(len(pairs[0])), pairs), shape=(rows, groups + 1))


def cells_of(membership: Sparse, favorable: Bools) -> Sparse:
    """Each row's places in a flattened (groups + 1, 2) table, which has the unfavourable label first."""
    places = 2 * membership.indices + np.repeat(favorable, np.diff(membership.indptr))
    rows, groups = membership.shape
    return csr_array((membership.data, places, membership.indptr), shape=(rows, 2 * groups))


def sum_by_cell(cells: Sparse, values: Floats | Bools | None = None) -> Floats:
    """That table, holding the sums of the rows' `values` or, without any, the number of rows."""
    weights = cells.data if values is None else cells.data * np.repeat(values, np.diff(cells.indptr))
    return np.bincount(cells.indices, weights, cells.shape[1]).reshape(-1, 2).astype(float)


def counted_once(membership: Sparse) -> Sparse:
    """With the last column changed so that each row adds up to 1, and a table of sums to the total."""
    rows, columns = membership.shape
    if membership.nnz == rows:
        return membership
    last = (np.arange(rows), np.full(rows, columns - 1))
    return csr_array(membership - csr_array((np.diff(membership.indptr) - 1.0, last), shape=(rows, columns)))

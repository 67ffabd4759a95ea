"""How groups are numbered, and the cell of a row: its group and its label together."""

import numpy as np

from labelflip.arrays import Bools, Floats, Ints

NO_GROUP = -1
PRIVILEGED, PROTECTED = 0, 1
# With fewer rows, a rate's 95% interval can be over a third of the whole scale.
MIN_GROUP_ROWS = 30


def cell_of(group: Ints, favorable: Bools, groups: int) -> Ints:
    """Each row's place in a flattened (groups + 1, 2) table: no group last, the unfavourable label first."""
    return 2 * (group.astype(np.int64) % (groups + 1)) + favorable


def sum_by_cell(cell: Ints, groups: int, values: Floats | Bools | None = None) -> Floats:
    """That table, holding the sums of the rows' `values` or, without any, the number of rows."""
    return np.bincount(cell, values, minlength=2 * (groups + 1)).reshape(-1, 2).astype(float)

"""The verdicts that stand, as the model sees them."""

from dataclasses import dataclass

import numpy as np

from labelflip.arrays import Bools, Ints

_NO_ROWS = np.empty(0, dtype=np.int64)
_NO_FLAGS = np.empty(0, dtype=bool)


@dataclass(frozen=True)
class Verdicts:
    """At most one for each row. Rows are positions in the problem, in ascending order."""

    rows: Ints
    favorable: Bools  # the side that the reviewer holds to be right
    # The side of the label that was judged. A verdict from an earlier export may have been applied since.
    was_favorable: Bools
    corrected: Bools  # whether the verdict differs from this table's label, if only within one side
    abstained: Ints  # other rows, retired unjudged


NO_VERDICTS = Verdicts(_NO_ROWS, _NO_FLAGS, _NO_FLAGS, _NO_FLAGS, _NO_ROWS)

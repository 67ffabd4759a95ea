"""Names for the array types, and the sigmoid."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.signedinteger[Any]]
Bools = NDArray[np.bool_]
type Sparse = csr_array[np.float64, tuple[int, int]]


def sigmoid(log_odds: Floats) -> Floats:
    """Log-odds as probabilities. Several times faster than SciPy's expit, which is not vectorised."""
    result: Floats = np.negative(log_odds)
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def slope(log_odds: Floats) -> Floats:
    """The derivative of the sigmoid, accurate in both tails."""
    tail = sigmoid(-np.abs(log_odds))
    return tail * (1 - tail)

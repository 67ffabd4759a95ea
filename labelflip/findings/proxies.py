"""The features that stand in for the group, so that leaving the group out would not hide it."""

import numpy as np

from labelflip.arrays import Ints
from labelflip.fairness.cells import NO_GROUP
from labelflip.findings.conditions import Binned
from labelflip.results import Proxy

_MIN_ASSOCIATION = 0.1
_REPORTED = 5


def find_proxies(columns: list[Binned], group: Ints, group_columns: list[str]) -> list[Proxy]:
    """The columns that say most about `group`, which has an entry for each of the binned rows."""
    proxies = [
        Proxy(column=column.feature.name, association=strength)
        for column in columns
        if column.feature.name not in group_columns
        and (strength := _cramers_v(column, group)) >= _MIN_ASSOCIATION
    ]
    return sorted(proxies, key=lambda proxy: -proxy.association)[:_REPORTED]


def _cramers_v(column: Binned, group: Ints) -> float:
    """With Bergsma's correction: uncorrected, a column with many levels seems related to anything."""
    slot = group.astype(np.int64) - NO_GROUP
    counts = np.bincount(slot * column.size + column.codes, minlength=(slot.max() + 1) * column.size)
    table = counts.reshape(-1, column.size)[1:]
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    rows, freedom = table.sum(), np.array(table.shape) - 1
    if freedom.min() < 1 or rows <= freedom.max() + 1:
        return 0.0
    phi_squared = (table**2 / np.outer(table.sum(axis=1), table.sum(axis=0))).sum() - 1
    excess = max(0.0, phi_squared - freedom.prod() / (rows - 1))
    return min(1.0, float(np.sqrt(excess / (freedom - freedom**2 / (rows - 1)).min())))

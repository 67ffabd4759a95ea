"""From a file to a typed table to a problem, and back to a corrected file.

Names load on first use, so that the command line can describe its options without importing Polars.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labelflip.tables.build import build_problem
    from labelflip.tables.limits import Limits
    from labelflip.tables.matching import match_ids, match_labels, match_values
    from labelflip.tables.read import read_table, table_from_frame
    from labelflip.tables.read_options import ReadOptions
    from labelflip.tables.store import load_table, save_table
    from labelflip.tables.table import ColumnInfo, Dialect, Table
    from labelflip.tables.write import corrected_table, write_table

__all__ = [
    "ColumnInfo",
    "Dialect",
    "Limits",
    "ReadOptions",
    "Table",
    "build_problem",
    "corrected_table",
    "load_table",
    "match_ids",
    "match_labels",
    "match_values",
    "read_table",
    "save_table",
    "table_from_frame",
    "write_table",
]

_NAMES_BY_MODULE = {
    "build": ["build_problem"],
    "limits": ["Limits"],
    "matching": ["match_ids", "match_labels", "match_values"],
    "read": ["read_table", "table_from_frame"],
    "read_options": ["ReadOptions"],
    "store": ["load_table", "save_table"],
    "table": ["ColumnInfo", "Dialect", "Table"],
    "write": ["corrected_table", "write_table"],
}

if not TYPE_CHECKING:  # Hidden from mypy, which would otherwise accept any name.

    def __getattr__(name: str) -> object:
        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

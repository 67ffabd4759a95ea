"""How large a table and a job may be."""

from labelflip.errors import LimitError
from labelflip.options import Limits


def past_limit(limits: Limits, setting: str, unit: str, subject: str = "The table") -> LimitError:
    """The error for going past the limit named `setting`."""
    return LimitError(
        setting,
        f"{subject} has more than {getattr(limits, setting):,} {unit}. "
        f"Make it smaller, or raise the limit {setting}.",
    )


def check_bytes(size: int, limits: Limits) -> None:
    """Raises LimitError if this uncompressed size is too large."""
    if size > limits.max_bytes:
        raise past_limit(limits, "max_bytes", "bytes when uncompressed")


def check_shape(rows: int, columns: int, limits: Limits, vector_cells: int = 0) -> None:
    """Raises LimitError if there are too many rows, columns or cells."""
    if rows > limits.max_rows:
        raise past_limit(limits, "max_rows", "rows")
    if columns > limits.max_columns:
        raise past_limit(limits, "max_columns", "columns")
    if rows * columns + vector_cells > limits.max_cells:
        raise past_limit(limits, "max_cells", "cells")

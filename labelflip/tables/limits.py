"""How large a table and a job may be."""

from labelflip.errors import LimitError
from labelflip.options import Limits


def past_limit(limits: Limits, setting: str, unit: str, subject: str = "The table") -> LimitError:
    return LimitError(
        setting,
        f"{subject} has more than {getattr(limits, setting):,} {unit}. "
        f"Make it smaller, or raise the limit {setting}.",
    )


def check_bytes(size: int, limits: Limits) -> None:
    if size > limits.max_bytes:
        raise past_limit(limits, "max_bytes", "bytes when uncompressed")


def check_shape(rows: int, columns: int, limits: Limits, vector_cells: int = 0) -> None:
    if rows > limits.max_rows:
        raise past_limit(limits, "max_rows", "rows")
    if columns > limits.max_columns:
        raise past_limit(limits, "max_columns", "columns")
    if rows * columns + vector_cells > limits.max_cells:
        raise past_limit(limits, "max_cells", "cells")

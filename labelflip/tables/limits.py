"""How large a table and a job may be."""

from pydantic import Field

from labelflip.errors import LimitError
from labelflip.options import Options


class Limits(Options):
    max_bytes: int = Field(default=2**30, gt=0)
    """The largest file in bytes, both as sent and after decompression."""
    max_rows: int = Field(default=5_000_000, gt=0)
    """The most rows in a table."""
    max_columns: int = Field(default=10_000, gt=0)
    """The most columns in a table."""
    max_cells: int = Field(default=250_000_000, gt=0)
    """The most cells in a table. Each number in a vector counts as one."""
    max_cell_length: int = Field(default=1_000_000, gt=0)
    """The most characters in one cell."""
    max_json_depth: int = Field(default=32, gt=0)
    """How deeply the lists and objects of a JSON record may nest."""
    max_width: int = Field(default=6_000, gt=0)
    """The most encoded columns in a job: one for each number, category level and vector element."""
    max_dense_bytes: int = Field(default=2**31, gt=0)
    """The most memory for one copy of a job's numbers, vectors and text features, at 8 bytes a value."""
    max_groups: int = Field(default=50, ge=2)
    """The most groups that a job compares."""


DEFAULT_LIMITS = Limits()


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

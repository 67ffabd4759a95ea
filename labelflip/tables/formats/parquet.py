"""Parquet, whose footer says how large the table is before any of it is read."""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from labelflip.options import Limits
from labelflip.tables.formats.archives import damaged
from labelflip.tables.limits import check_bytes, check_shape
from labelflip.tables.names import column_names


def read_parquet(path: Path, limits: Limits, subject: str) -> dict[str, pl.Series]:
    """The file's columns, in their own types."""
    with path.open("rb") as file:
        try:
            footer = pq.read_metadata(file)
            names = column_names(footer.schema.to_arrow_schema().names)
            check_shape(footer.num_rows, len(names), limits)
            groups = [footer.row_group(position) for position in range(footer.num_row_groups)]
            chunks = [group.column(position) for group in groups for position in range(group.num_columns)]
            check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), limits)
            check_shape(0, 0, limits, vector_cells=sum(chunk.num_values for chunk in chunks))
            file.seek(0)
            frame = pl.read_parquet(file).rechunk()
            return {name: cells.alias("") for name, cells in zip(names, frame, strict=True)}
        except (
            pa.ArrowException,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            OSError,
            ValueError,
        ):
            raise damaged(subject, "Parquet") from None

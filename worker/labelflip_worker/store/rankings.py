"""Rankings as Parquet files in small row groups, so that a page costs the same at any offset."""

from io import BytesIO

import polars as pl
import pyarrow.parquet as pq

from labelflip_worker.store.files import Files

GROUP_ROWS = 20_000


def save_ranking(files: Files, name: str, ranking: pl.DataFrame) -> None:
    """Stores the ranking as the file `name`."""
    buffer = BytesIO()
    ranking.write_parquet(buffer, compression="lz4", statistics=False, row_group_size=GROUP_ROWS)
    with files.create(name) as file:
        file.write(buffer.getbuffer())


def read_ranking(files: Files, name: str, offset: int = 0, limit: int | None = None) -> pl.DataFrame:
    """The rows from `offset`; by default, all of them."""
    return read_page(files, name, offset, limit)[1]


def read_page(files: Files, name: str, offset: int, limit: int | None) -> tuple[int, pl.DataFrame]:
    """The length of the whole ranking, and the rows asked for."""
    with files.open(name) as file:
        parquet = pq.ParquetFile(file, pre_buffer=True)
        total = parquet.metadata.num_rows
        end = total if limit is None else offset + limit
        groups, start, skipped = [], 0, 0
        for group in range(parquet.num_row_groups):
            rows = parquet.metadata.row_group(group).num_rows
            if start + rows <= offset:
                skipped += rows
            elif start < end:
                groups.append(group)
            start += rows
        table = parquet.read_row_groups(groups, use_threads=False)
    return total, pl.DataFrame(table.slice(min(offset - skipped, table.num_rows), limit))

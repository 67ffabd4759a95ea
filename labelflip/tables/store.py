"""The stored form of a table: one Parquet file that any reader can open.

Column `values_N` holds the clean values of the Nth column, and `cells_N` its cells if they differ. The file's
metadata holds the rest as JSON. Stored tables outlive releases, so add to this layout but never change it.
"""

from functools import cache, partial
from typing import BinaryIO, Literal

import polars as pl

from labelflip.results import Record
from labelflip.tables.table import Column, Dialect, Profile, Table

_METADATA_KEY = "labelflip"


class _Description(Record):
    version: Literal[1]
    profiles: list[Profile]
    dialect: Dialect


def save_table(table: Table, file: BinaryIO) -> None:
    """Writes the table's cells, clean values and description."""
    columns = list(table.by_name.values())
    stored = []
    for position, column in enumerate(columns):
        stored.append(column.values.alias(f"values_{position}"))
        if not column.values.equals(column.cells, check_dtypes=True):
            stored.append(column.cells.alias(f"cells_{position}"))
    description = _Description(
        version=1, profiles=[column.profile for column in columns], dialect=table.dialect
    )
    pl.DataFrame(stored).write_parquet(
        file, compression="lz4", statistics=False, metadata={_METADATA_KEY: description.model_dump_json()}
    )


def load_table(file: BinaryIO) -> Table:
    """What `save_table` wrote. Its cells are decoded only when they are asked for."""
    content = file.read()
    description = _Description.model_validate_json(pl.read_parquet_metadata(content)[_METADATA_KEY])
    values = _read(content, "values")
    all_cells = cache(partial(_read, content, "cells"))

    def cells(position: int) -> pl.Series:
        return all_cells().get(position, values[position])

    columns = {
        profile.info.name: Column(profile, partial(cells, position), values[position])
        for position, profile in enumerate(description.profiles)
    }
    return Table(columns, description.dialect)


def _read(content: bytes, kind: str) -> dict[int, pl.Series]:
    frame = pl.scan_parquet(content).select(pl.selectors.starts_with(kind)).collect().rechunk()
    return {int(series.name.removeprefix(f"{kind}_")): series.alias("") for series in frame}

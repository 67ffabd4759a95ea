"""The stored form of a table: one Parquet file that any reader can open.

Column `cells_N` holds the upload's Nth column, and `values_N` its clean values if they differ. The file's
metadata holds the rest as JSON. Stored tables outlive releases, so add to this layout but never change it.
"""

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
    columns = list(table.by_name.values())
    stored = []
    for position, column in enumerate(columns):
        stored.append(column.cells.alias(f"cells_{position}"))
        if not column.values.equals(column.cells, check_dtypes=True):
            stored.append(column.values.alias(f"values_{position}"))
    description = _Description(
        version=1, profiles=[column.profile for column in columns], dialect=table.dialect
    )
    pl.DataFrame(stored).write_parquet(
        file, compression="lz4", statistics=False, metadata={_METADATA_KEY: description.model_dump_json()}
    )


def load_table(file: BinaryIO) -> Table:
    content = file.read()
    description = _Description.model_validate_json(pl.read_parquet_metadata(content)[_METADATA_KEY])
    stored = {series.name: series.alias("") for series in pl.read_parquet(content).rechunk()}
    columns = {}
    for position, profile in enumerate(description.profiles):
        cells = stored[f"cells_{position}"]
        columns[profile.info.name] = Column(profile, cells, stored.get(f"values_{position}", cells))
    return Table(columns, description.dialect)

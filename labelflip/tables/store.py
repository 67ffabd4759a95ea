"""The stored form of a table: one Parquet file that any reader can open.

Column `values_N` holds the clean values of the Nth column, and `cells_N` its cells if they differ. Those
named `votes_…` list each row's annotations, if there were any. The file's metadata holds the rest as JSON.
Stored tables outlive releases, so add to this layout but never change it.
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
    if len(annotations := table.read_annotations()):
        by_row = annotations.with_row_index("time").group_by("row").agg(pl.all()).sort("row").drop("row")
        stored += [lists.alias(f"votes_{lists.name}") for lists in by_row]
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
    return Table(columns, description.dialect, cache(partial(_read_annotations, content)))


def _read_annotations(content: bytes) -> pl.DataFrame:
    lists = _read_columns(content, "votes")
    if not lists.width:
        return lists
    return lists.with_row_index("row").explode(lists.columns).sort("time").drop("time")


def _read(content: bytes, kind: str) -> dict[int, pl.Series]:
    return {int(series.name): series.alias("") for series in _read_columns(content, kind)}


def _read_columns(content: bytes, kind: str) -> pl.DataFrame:
    frame = pl.scan_parquet(content).select(pl.selectors.starts_with(kind)).collect().rechunk()
    return frame.rename(lambda name: name.removeprefix(f"{kind}_"))

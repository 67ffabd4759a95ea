"""Parquet and Arrow (Feather), whose columns come with their types."""

import json
from contextlib import suppress
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from labelflip.errors import TableError
from labelflip.options import Limits
from labelflip.results import ColumnType
from labelflip.tables.formats.archives import damaged
from labelflip.tables.inference.nested import series_of
from labelflip.tables.limits import check_bytes, check_shape
from labelflip.tables.names import column_names
from labelflip.tables.table import Cells

_UNREADABLE = (
    pa.ArrowException,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    OSError,
    ValueError,
)


def read_columnar(path: Path, limits: Limits, subject: str, kind: str) -> Cells:
    """The file's columns in their own types, with the categories and periods that pandas has noted."""
    try:
        schema, columns = _parquet(path, limits) if kind == "Parquet" else _arrow(path, limits)
        notes = json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("columns", [])
        types = {
            note.get("field_name"): f"{note.get('pandas_type')} {note.get('numpy_type')}" for note in notes
        }
    except (*_UNREADABLE, AttributeError, OverflowError):
        raise damaged(subject, kind) from None
    except TypeError:  # Where pandas is loaded, it fails on these as it does in `read_feather`.
        message = (
            f"{subject} has categories that pandas cannot read back, such as pd.cut's. Save them as text."
        )
        raise TableError("unknown_format", message) from None
    names = column_names(schema.names)
    kinds: dict[str, ColumnType] = {"categorical": "category", "period[": "date"}
    declared = {
        name: kinds[word]
        for name, field in zip(names, schema.names, strict=True)
        for word in kinds
        if word in types.get(field, "")
    }
    return Cells(
        {name: cells.alias("").rechunk() for name, cells in zip(names, columns, strict=True)},
        declared=declared,
    )


def from_arrow(cells: pa.Array | pa.ChunkedArray) -> pl.Series:
    """Polars has no extension types, and no time zone such as +05:30. Whatever else it lacks becomes text."""
    with suppress(*_UNREADABLE, TypeError):
        if (kind := _plain(cells.type)) is not None:
            return pl.Series("", cells.cast(kind))
    return series_of(cells.to_pylist())


def _plain(kind: pa.DataType) -> pa.DataType | None:
    """A type that Polars has, and that holds the same. None if there is no simple one."""
    if hasattr(kind, "storage_type"):
        return _plain(kind.storage_type)
    if kind.num_fields or pa.types.is_struct(kind) or pa.types.is_dictionary(kind):
        inner = [kind.field(at).type for at in range(kind.num_fields)] or [getattr(kind, "value_type", None)]
        return kind if all(each is not None and _plain(each) == each for each in inner) else None
    zone = getattr(kind, "tz", None)
    return pa.timestamp(kind.unit, "UTC") if zone and "/" not in zone else kind


def _parquet(path: Path, limits: Limits) -> tuple[pa.Schema, list[pl.Series]]:
    """The footer says how large the table is before any of it is read."""
    with path.open("rb") as file:
        footer = pq.read_metadata(file)
        schema = footer.schema.to_arrow_schema().with_metadata(footer.metadata or {})
        check_shape(footer.num_rows, len(schema), limits)
        groups = [footer.row_group(position) for position in range(footer.num_row_groups)]
        chunks = [group.column(position) for group in groups for position in range(group.num_columns)]
        check_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), limits)
        check_shape(0, 0, limits, vector_cells=sum(chunk.num_values for chunk in chunks))
        file.seek(0)
        is_plain = all(
            b"ARROW:extension:name" not in (field.metadata or {}) and _plain(field.type) == field.type
            for field in schema
        )
        if is_plain and len(set(schema.names)) == len(schema):  # Polars holds a repeated text only once.
            with suppress(*_UNREADABLE):
                return schema, pl.read_parquet(file).get_columns()
        return schema, [*map(from_arrow, pq.ParquetFile(file).read().columns)]


def _arrow(path: Path, limits: Limits) -> tuple[pa.Schema, list[pl.Series]]:
    with pa.OSFile(str(path)) as file:
        if file.read_at(6, 0) == b"ARROW1":
            reader = pa.ipc.open_file(file)
            stream = map(reader.get_batch, range(reader.num_record_batches))
        else:
            file.seek(0)
            reader = stream = pa.ipc.open_stream(file)
        batches, rows, size = [], 0, 0
        for batch in stream:
            check_shape(rows := rows + len(batch), batch.num_columns, limits)
            check_bytes(size := size + batch.nbytes, limits)
            batch.validate(full=True)
            batches.append(batch)
    return reader.schema, [*map(from_arrow, pa.Table.from_batches(batches, reader.schema).columns)]

"""A review as one file: a zip of JSON, Parquet and Arrow, with nothing in it that runs.

Saved reviews outlive releases, so add to this layout but never change it.
"""

import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import polars as pl
lazy import pyarrow as pa

from labelflip.errors import OptionsError, TableError
from labelflip.files import write_files
from labelflip.library.frames import Original, index_like
from labelflip.library.inputs import TABLE_ARGUMENTS, Inputs
from labelflip.options import Limits, ReadOptions, ReviewOptions
from labelflip.report import Source
from labelflip.results import Entry, Notice, Record, ReviewResult
from labelflip.review.audit import Draws
from labelflip.review.batches import Hold
from labelflip.review.roster import fingerprint
from labelflip.review.upgrade import with_rulings
from labelflip.tables.read import frame_cells, from_pandas, is_pandas
from labelflip.tables.store import load_table, save_table

_STATE, _FRAME = "review.json", "frame.arrow"
_UNREADABLE = (zipfile.BadZipFile, zlib.error, KeyError, ValueError, pl.exceptions.PolarsError)


class ReviewState(Record):
    """All of a review but its tables."""

    options: ReviewOptions
    trail: list[Entry]
    notices: list[Notice]
    """What taking over a previous review's verdicts had to say."""
    holds: list[Hold]
    draws: list[Draws] = []  # noqa: RUF012
    result: ReviewResult


class _Contents(Record):
    version: Literal[1, 2]  # In 1, one verdict stood for each row.
    state: ReviewState
    limits: Limits
    reading: ReadOptions | None
    sources: dict[str, Source]
    frame: Literal["pandas", "polars", "lazy"] | None


def save_review(path: Path, state: ReviewState, inputs: Inputs) -> None:
    """Writes the file whole or not at all, and over nothing but an earlier state of the same review."""
    try:
        if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_earlier(path, state))):
            raise OSError(None, "It is not a saved review, or it holds verdicts that this review lacks")
        write_files({path: partial(write_review, state, inputs)})
    except OSError as error:
        raise OptionsError("bad_output", f"Cannot write {path}: {error.strerror}.") from None


def write_review(state: ReviewState, inputs: Inputs, file: BinaryIO) -> None:
    """Writes the zip file's bytes."""
    frame, kind = inputs.original.frame, None
    with zipfile.ZipFile(file, "w") as archive:
        for name, table in inputs.tables.items():
            save_table(table, buffer := BytesIO())
            archive.writestr(f"{name}.parquet", buffer.getvalue())
        if frame is not None:
            kind = "pandas" if is_pandas(frame) else "lazy" if isinstance(frame, pl.LazyFrame) else "polars"
            archive.writestr(_FRAME, _pandas_bytes(frame) if is_pandas(frame) else _polars_bytes(frame))
        about = {"limits": inputs.limits, "reading": inputs.original.reading, "sources": inputs.sources}
        contents = _Contents.model_validate({"version": 2, "state": state, "frame": kind, **about})
        archive.writestr(_STATE, contents.model_dump_json(), zipfile.ZIP_DEFLATED)


def read_review(file: BinaryIO) -> tuple[ReviewState, Inputs]:
    """What `write_review` wrote."""
    try:
        with zipfile.ZipFile(file) as archive:
            contents = _Contents.model_validate_json(archive.read(_STATE))
            others = [name for name in TABLE_ARGUMENTS[1:] if f"{name}.parquet" in archive.namelist()]
            tables = {
                name: load_table(BytesIO(archive.read(f"{name}.parquet"))) for name in ("table", *others)
            }
            frame = contents.frame and _read_frame(archive.read(_FRAME), contents.frame)
    except _UNREADABLE:
        message = "The file is not a saved review, is damaged, or was saved by a newer labelflip."
        raise TableError("not_a_review", message) from None
    state = contents.state
    if contents.version == 1:
        state = state.model_copy(
            update={"trail": with_rulings(state.trail, [*map(fingerprint, state.trail)])}
        )
    return state, Inputs(tables, contents.sources, contents.limits, Original(frame, contents.reading))


def _is_earlier(path: Path, state: ReviewState) -> bool:
    with suppress(*_UNREADABLE), zipfile.ZipFile(path) as archive:
        saved = _Contents.model_validate_json(archive.read(_STATE)).state.trail
        # The time of arrival tells a verdict from others, and stays with it from one review to the next.
        return Counter(each.received_at for each in saved) <= Counter(
            each.received_at for each in state.trail
        )
    return False


def _polars_bytes(frame: pl.DataFrame | pl.LazyFrame) -> bytes:
    columns = frame.lazy().collect()
    plain = list(map(pl.Series.alias, frame_cells(columns).values(), columns.columns, strict=True))
    pl.DataFrame(plain).write_ipc(buffer := BytesIO(), compression="lz4")
    return buffer.getvalue()


def _pandas_bytes(frame: Any) -> bytes:
    plain = _storable(frame)
    if not _is_plain(frame.index.dtype):
        plain.index = index_like(frame, _storable(frame.index.to_frame(index=False)))
    if len(set(map(type, frame.columns))) > 1:
        plain.columns = list(map(str, frame.columns))
    return _arrow_bytes(plain)


def _storable(frame: Any) -> Any:
    """A copy in which each column that Arrow cannot write and read back is as the library read it."""
    plain = frame.copy(deep=False)
    plain.attrs = {}
    for at in np.flatnonzero([not _is_plain(dtype) for dtype in frame.dtypes]).tolist():
        cells = plain.iloc[:, at]
        try:
            _read_frame(_arrow_bytes(cells.to_frame("cells").reset_index(drop=True)), "pandas")
        except Exception:  # Arrow and pandas' extension types raise many kinds.
            plain.isetitem(at, from_pandas(cells).to_pandas().set_axis(frame.index))
    return plain


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _arrow_bytes(frame: Any) -> bytes:
    table, options = pa.Table.from_pandas(frame), pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(buffer := BytesIO(), table.schema, options=options) as writer:
        writer.write_table(table)
    return buffer.getvalue()


def _read_frame(content: bytes, kind: str) -> Any:
    if kind != "pandas":
        return pl.read_ipc(content).lazy() if kind == "lazy" else pl.read_ipc(content)
    # Whoever loads the review may have no pandas.
    return pa.ipc.open_file(content).read_pandas(integer_object_nulls=True) if find_spec("pandas") else None

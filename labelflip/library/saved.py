"""A review as one file: a zip of `review.json` and Parquet tables, with nothing in it that runs.

Saved reviews outlive releases, so add to this layout but never change it.
"""

import zipfile
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Literal

import polars as pl

from labelflip.errors import OptionsError, TableError
from labelflip.files import write_files
from labelflip.library.inputs import TABLE_ARGUMENTS, Inputs, open_file
from labelflip.options import Limits, ProblemOptions
from labelflip.report import Source
from labelflip.results import Entry, Notice, Record, ReviewResult
from labelflip.tables.inference.nested import series_of
from labelflip.tables.read import from_pandas, is_pandas
from labelflip.tables.store import load_table, save_table

_STATE, _FRAME = "review.json", "frame.parquet"


class Hold(Record):
    """The rows of a batch, which are not handed out again until `expires_at`."""

    expires_at: float
    indices: list[int]


class ReviewState(Record):
    """All of a review but its tables."""

    options: ProblemOptions
    trail: list[Entry]
    notices: list[Notice]
    """What taking over a previous review's verdicts had to say."""
    holds: list[Hold]
    result: ReviewResult


class _Contents(Record):
    version: Literal[1]
    state: ReviewState
    limits: Limits
    sources: dict[str, Source]
    frame: Literal["pandas", "polars", "lazy"] | None


def save_review(path: Path, state: ReviewState, inputs: Inputs) -> None:
    """Writes the file whole or not at all, and over no file but a saved review."""
    frame = inputs.frame
    kind = (
        None
        if frame is None
        else "pandas"
        if is_pandas(frame)
        else "lazy"
        if isinstance(frame, pl.LazyFrame)
        else "polars"
    )
    contents = _Contents(version=1, state=state, limits=inputs.limits, sources=inputs.sources, frame=kind)

    def write(file: BinaryIO) -> None:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_STATE, contents.model_dump_json(), zipfile.ZIP_DEFLATED)
            for name, table in inputs.tables.items():
                save_table(table, buffer := BytesIO())
                archive.writestr(f"{name}.parquet", buffer.getvalue())
            if frame is not None:
                archive.writestr(_FRAME, _frame_bytes(frame))

    try:
        if path.exists() and not (path.is_file() and (not path.stat().st_size or _is_review(path))):
            raise OSError(None, "It holds something other than a saved review")
        write_files({path: write})
    except OSError as error:
        raise OptionsError("bad_output", f"Cannot write {path}: {error.strerror}.") from None


def load_review(path: Path) -> tuple[ReviewState, Inputs]:
    """What `save_review` wrote."""
    try:
        with open_file(path) as file, zipfile.ZipFile(file) as archive:
            contents = _Contents.model_validate_json(archive.read(_STATE))
            names = [
                name for name in TABLE_ARGUMENTS if name == "table" or f"{name}.parquet" in archive.namelist()
            ]
            tables = {name: load_table(BytesIO(archive.read(f"{name}.parquet"))) for name in names}
            frame = contents.frame and _read_frame(BytesIO(archive.read(_FRAME)), contents.frame)
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, pl.exceptions.PolarsError):
        raise TableError(
            "not_a_review", f"{path} is not a saved review, is damaged, or was saved by a newer labelflip."
        ) from None
    return contents.state, Inputs(tables, contents.sources, contents.limits, frame)


def _is_review(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _STATE in archive.namelist()
    return False


def _frame_bytes(frame: Any) -> bytes:
    """Columns that Parquet has no type for are kept as the library read them."""
    import pyarrow as pa

    if not is_pandas(frame):
        columns = frame.lazy().collect()
        plain = (
            series_of(each.to_list()).alias(each.name) if each.dtype == pl.Object else each
            for each in columns
        )
        pl.DataFrame(list(plain)).write_parquet(buffer := BytesIO())
        return buffer.getvalue()
    frame = frame.copy(deep=False)
    for at, (_, cells) in enumerate(frame.items()):
        try:
            pa.array(cells)
        except (pa.ArrowException, TypeError, OverflowError):
            frame.isetitem(at, from_pandas(cells).to_pandas().set_axis(frame.index))
    return bytes(frame.to_parquet())


def _read_frame(file: BytesIO, kind: str) -> Any:
    if kind == "pandas":
        with suppress(ImportError):  # Whoever loads the review may have no pandas.
            import pandas as pd

            return pd.read_parquet(file)
        return None
    return pl.read_parquet(file).lazy() if kind == "lazy" else pl.read_parquet(file)

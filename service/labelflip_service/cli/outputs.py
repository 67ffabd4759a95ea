"""Checks the files that a command is to write, so that it never writes over one that it reads."""

import os
from collections.abc import Sequence
from pathlib import Path

from labelflip.errors import OptionsError
from labelflip.files import link_target
from labelflip.options import FileFormat

_FORMATS: dict[str, FileFormat] = {".csv": "csv", ".parquet": "parquet"}


def table_format(path: Path) -> FileFormat:
    """The format that a file's ending names, or an OptionsError."""
    if path.suffix.lower() not in _FORMATS:
        raise OptionsError(
            "bad_output", f"Cannot write a table to {path}: end its name with .csv or .parquet."
        )
    return _FORMATS[path.suffix.lower()]


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuses, before any work is done, what could not or must not be written."""
    for position, path in enumerate(outputs):
        if any(_is_same(path, other) for other in inputs):
            fault = "it is one of the input files"
        elif any(_is_same(path, other) for other in outputs[:position]):
            fault = "it is named for two outputs"
        elif path.exists() and not path.is_file():
            fault = "it is not a regular file"
        elif not (folder := link_target(path).parent).is_dir():
            fault = "its folder does not exist"
        elif not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            fault = "permission is denied"
        else:
            continue
        raise OptionsError("bad_output", f"Cannot write {path}: {fault}.")


def _is_same(left: Path, right: Path) -> bool:
    return (
        left.samefile(right) if left.exists() and right.exists() else link_target(left) == link_target(right)
    )

"""The files that a command writes: whole or not at all, and never over one that it reads."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

from labelflip.errors import OptionsError

Writer = Callable[[BinaryIO], object]
_FORMATS: dict[str, Literal["csv", "parquet"]] = {".csv": "csv", ".parquet": "parquet"}


def table_format(path: Path) -> Literal["csv", "parquet"]:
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
        elif not (folder := _target(path).parent).is_dir():
            fault = "its folder does not exist"
        elif not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            fault = "permission is denied"
        else:
            continue
        raise OptionsError("bad_output", f"Cannot write {path}: {fault}.")


def write_outputs(writers: Mapping[Path, Writer]) -> None:
    """No file is replaced until all the new ones are on disk."""
    with ExitStack() as stack:
        drafts = {}
        for path, write in writers.items():
            target = _target(path)
            folder = stack.enter_context(TemporaryDirectory(prefix=".labelflip-", dir=target.parent))
            drafts[target] = draft = Path(folder, target.name)
            with draft.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)  # A private file stays private.
        for target, draft in drafts.items():
            draft.replace(target)


def _target(path: Path) -> Path:
    """What a link points to. Path.resolve would raise a RuntimeError on a loop."""
    return Path(os.path.realpath(path))


def _is_same(left: Path, right: Path) -> bool:
    return left.samefile(right) if left.exists() and right.exists() else _target(left) == _target(right)

"""Writes files whole or not at all."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

Writer = Callable[[BinaryIO], object]


def write_files(writers: Mapping[Path, Writer]) -> None:
    """Has each writer fill its file. No file is replaced until all the new ones are on disk."""
    with ExitStack() as stack:
        drafts = {}
        for path, write in writers.items():
            target = link_target(path)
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


def link_target(path: Path) -> Path:
    """What a link points to. Path.resolve would raise a RuntimeError on a loop."""
    return Path(os.path.realpath(path))

"""Temporary files that do not outlive their process for long, even if it is killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds a lock that the system drops when the process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def scratch_folder(data_dir: Path) -> Iterator[Path]:
    """A folder of this process's own, locked for as long as it is in use."""
    root = data_dir / "scratch"
    root.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        with locked(root):
            folder = Path(tempfile.mkdtemp(dir=root)).absolute()
            stack.enter_context(locked(folder))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned_scratch(data_dir: Path) -> None:
    """Removes the folders whose process has died."""
    root = data_dir / "scratch"
    with suppress(FileNotFoundError), locked(root):
        for folder in root.iterdir():
            with suppress(BlockingIOError, FileNotFoundError), locked(folder, wait=False):
                shutil.rmtree(folder, ignore_errors=True)

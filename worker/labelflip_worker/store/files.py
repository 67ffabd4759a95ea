"""Write-once files, in a folder or an object store. A file counts only once a record points to it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from labelflip.errors import NotFoundError


def table_file(dataset_id: str) -> str:
    """The name of a dataset's file."""
    return f"{dataset_id}.parquet"


def ranking_file(job_id: str, attempt: int) -> str:
    """Each attempt has its own, so that one that has been replaced cannot overwrite the published file."""
    return f"{job_id}.{attempt}.parquet"


@dataclass(frozen=True)
class Files:
    url: str = field(repr=False)

    def prepare(self) -> None:
        """Creates the folder, if the files are local."""
        system, root = self._locate("")
        if isinstance(system, LocalFileSystem):
            Path(root).mkdir(mode=0o700, parents=True, exist_ok=True)

    def check(self) -> None:
        """Raises unless the folder or bucket is there."""
        system, root = self._locate("")
        system.info(root if isinstance(system, LocalFileSystem) else root.split("/")[0])

    def open(self, name: str) -> BinaryIO:
        """The file, to read, or NotFoundError."""
        system, path = self._locate(name)
        try:
            if isinstance(system, LocalFileSystem):
                return Path(path).open("rb")
            # Parquet readers ask for exactly the ranges they need.
            file: BinaryIO = system.open(path, "rb", cache_type="none")
        except FileNotFoundError as error:
            raise NotFoundError(
                "file_not_found",
                f"The stored file {name} is gone. Either it has just been deleted, or the API and its "
                "workers do not share one LABELFLIP_DATA_DIR or LABELFLIP_STORAGE_URL.",
            ) from error
        return file

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """The file is on disk when the block ends."""
        system, path = self._locate(name)
        if not isinstance(system, LocalFileSystem):
            with system.open(path, "wb") as file:
                yield file
            return
        with Path(path).open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        folder = os.open(Path(path).parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def remove(self, name: str) -> None:
        """Does nothing if the file is gone already."""
        system, path = self._locate(name)
        with suppress(FileNotFoundError):
            system.rm_file(path)

    def _locate(self, name: str) -> tuple[Any, str]:
        # Other machines write here too, so a remembered listing would go stale.
        system, root = fsspec.url_to_fs(self.url, use_listings_cache=False)
        return system, f"{root.rstrip('/')}/{name}"

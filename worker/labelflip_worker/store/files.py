"""Write-once files, in a folder or an object store. A file counts only once a record points to it."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import fsspec
from fsspec.implementations.local import LocalFileSystem

from labelflip.errors import NotFoundError
from labelflip_worker.errors import OutageError

# A request is better refused than kept waiting, and a job tries again by itself.
_IMPATIENT = {
    "config_kwargs": {"connect_timeout": 2, "read_timeout": 5, "retries": {"total_max_attempts": 2}}
}
_SLOWEST_LINK = 500_000  # bytes a second
# How s3fs reports a status of 500 and above.
_SERVER_FAULTS = {errno.EIO, errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EIO)}
# By name, as botocore and aiohttp are installed only with the extra `cluster`.
_NETWORK_FAULTS = {
    "ConnectionError",
    "ClientConnectionError",
    "ClientPayloadError",
    "HTTPClientError",
    "IncompleteReadError",
    "ResponseParserError",
    "TimeoutError",
}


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
        with self._reach("") as (system, root):
            if isinstance(system, LocalFileSystem):
                Path(root).mkdir(mode=0o700, parents=True, exist_ok=True)

    def check(self) -> None:
        """Raises unless the folder or bucket is there."""
        with self._reach("") as (system, root):
            system.info(root if isinstance(system, LocalFileSystem) else root.split("/")[0])

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """The file, to read, or NotFoundError."""
        try:
            with self._reach(name) as (system, path):
                is_local = isinstance(system, LocalFileSystem)
                # Parquet readers ask for exactly the ranges they need.
                with (
                    Path(path).open("rb") if is_local else system.open(path, "rb", cache_type="none") as file
                ):
                    yield file
        except FileNotFoundError as error:
            raise NotFoundError(
                "file_not_found",
                f"The stored file {name} is gone. Either it has just been deleted, or the API and its "
                "workers do not share one LABELFLIP_DATA_DIR or LABELFLIP_STORAGE_URL.",
            ) from error

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """The file is on disk when the block ends."""
        with self._reach(name) as (system, path):
            if not isinstance(system, LocalFileSystem):
                # Sent afterwards, since Polars would turn a failure to send into an error of its own.
                yield (content := BytesIO())
                # The read timeout would not start until the server had asked for the content.
                patience = {"timeout": 10 + content.tell() / _SLOWEST_LINK} if system.async_impl else {}
                system.pipe_file(path, content.getvalue(), **patience)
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
        with self._reach(name) as (system, path), suppress(FileNotFoundError):
            system.rm_file(path)

    @contextmanager
    def _reach(self, name: str) -> Iterator[tuple[Any, str]]:
        """The file system and the path. Raises OutageError if an object store stops answering."""
        is_s3 = self.url.startswith("s3")
        # Other machines write here too, so a remembered listing would go stale.
        system, root = fsspec.url_to_fs(self.url, use_listings_cache=False, **_IMPATIENT if is_s3 else {})
        if is_s3:
            system.retries = 1
        try:
            yield system, f"{root.rstrip('/')}/{name}"
        except Exception as error:
            is_passing = getattr(error, "errno", None) in _SERVER_FAULTS or not _NETWORK_FAULTS.isdisjoint(
                kind.__name__ for kind in type(error).__mro__
            )
            if is_passing and not isinstance(system, LocalFileSystem):
                raise OutageError(
                    "storage_unavailable", "The file store does not answer. Try again."
                ) from error
            raise

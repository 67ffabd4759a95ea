"""Disk space that is held back for deletions. SQLite needs room even to delete, and deleting makes room."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sqlalchemy.exc import DBAPIError

from labelflip_worker.errors import StorageFullError, public_error

T = TypeVar("T")

RESERVE_FILE = "reserve"
RESERVE_BYTES = 8 * 2**20


def fill_reserve(data_dir: Path) -> None:
    """Brings the reserve back to its size, as far as there is room."""
    with suppress(OSError), (data_dir / RESERVE_FILE).open("ab") as file:
        file.write(bytes(max(RESERVE_BYTES - file.tell(), 0)))


def using_reserve(data_dir: Path, transaction: Callable[[], T]) -> T:
    """If the disk is too full for the transaction, frees the reserve and tries once more."""
    try:
        return transaction()
    except DBAPIError as error:
        if not isinstance(public_error(error), StorageFullError):
            raise
    (data_dir / RESERVE_FILE).unlink(missing_ok=True)
    return transaction()

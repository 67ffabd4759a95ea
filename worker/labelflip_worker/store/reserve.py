"""Disk space that is held back for starting, stopping and deleting. SQLite needs room even to delete."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from labelflip_worker.errors import StorageFullError, public_error
from labelflip_worker.scratch import locked
from labelflip_worker.store.sqlite_file import is_short_of_room
lazy from labelflip_worker.store import Store

RESERVE_FILE = "reserve"
RESERVE_BYTES = 8 * 2**20


def fill_reserve(data_dir: Path) -> None:
    """Brings the reserve back to its size, as far as there is room."""
    with suppress(OSError), locked(data_dir), (data_dir / RESERVE_FILE).open("ab") as file:
        file.write(bytes(max(RESERVE_BYTES - file.tell(), 0)))


def make_room_to_start(data_dir: Path) -> None:
    """Frees the reserve if the disk is nearly full. The upkeep fills it again."""
    if shutil.disk_usage(data_dir).free < RESERVE_BYTES:
        (data_dir / RESERVE_FILE).unlink(missing_ok=True)


def using_reserve[T](store: Store, transaction: Callable[[], T]) -> T:
    """If the disk is too full for the transaction, frees the reserve and tries once more."""
    try:
        return transaction()
    except DBAPIError as error:
        if not isinstance(public_error(error), StorageFullError):
            raise
    token, data_dir = is_short_of_room.set(True), store.settings.data_dir
    try:
        with locked(data_dir):
            (data_dir / RESERVE_FILE).unlink(missing_ok=True)
            answer = transaction()
            store.database.erase_deleted()  # That needs room too.
            return answer
    finally:
        is_short_of_room.reset(token)
        fill_reserve(data_dir)

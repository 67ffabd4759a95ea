"""Keeping SQLite's file free of what has been deleted, without holding up its writers."""

import sqlite3
import time
from contextlib import closing, suppress
from contextvars import ContextVar
from pathlib import Path

from sqlalchemy import Connection, text

from labelflip_worker.logs import log

WAIT_SECONDS = 30
_INCREMENTAL = 2
_PAGES_A_STEP = 256
_BRIEF_SECONDS = 0.05

is_short_of_room = ContextVar("is_short_of_room", default=False)


def configure(connection: sqlite3.Connection, _: object = None) -> None:
    """What every connection needs."""
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")


def begin(connection: Connection) -> None:
    """Takes the write lock at once: a transaction that starts as a reader cannot wait for it later."""
    # Overwriting freed pages needs as much room as they take. Cutting them off the file erases them too.
    is_frugal = is_short_of_room.get() and connection.scalar(text("PRAGMA auto_vacuum")) == _INCREMENTAL
    connection.exec_driver_sql(f"PRAGMA secure_delete = {'FAST' if is_frugal else 'ON'}").close()
    connection.exec_driver_sql("BEGIN IMMEDIATE")


def prepare(path: Path) -> None:
    """Turns on the write-ahead log, and lets the file shrink. An older file is rewritten once for that."""
    with closing(sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None)) as connection:
        configure(connection)
        if connection.execute("PRAGMA auto_vacuum").fetchone()[0] != _INCREMENTAL:
            try:
                connection.executescript(f"PRAGMA auto_vacuum = {_INCREMENTAL}; VACUUM")
            except sqlite3.OperationalError:  # The disk is full. The next start tries again.
                log.warning("database not compacted", exc_info=True)
        connection.execute("PRAGMA journal_mode = WAL").close()


def erase_deleted(path: Path, seconds: float) -> bool:
    """Gives free pages back to the disk, and empties the write-ahead log, where deleted rows stay readable.

    False means that a reader or a writer was in the way for this long.
    """
    deadline = time.monotonic() + seconds
    with closing(sqlite3.connect(path, timeout=_BRIEF_SECONDS, isolation_level=None)) as connection:
        configure(connection)
        while True:
            with suppress(sqlite3.OperationalError):
                # This waits for nobody. A truncating one keeps writers out while it waits for readers.
                busy, logged, copied = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
                if not busy and copied == logged:
                    if _can_shrink(connection):
                        connection.executescript(f"PRAGMA incremental_vacuum({_PAGES_A_STEP})")
                        deadline = time.monotonic() + seconds
                        continue
                    if not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                        return True
            if time.monotonic() > deadline:
                return False
            time.sleep(_BRIEF_SECONDS / 2)


def _can_shrink(connection: sqlite3.Connection) -> bool:
    mode, free = connection.execute("SELECT * FROM pragma_auto_vacuum, pragma_freelist_count").fetchone()
    return bool(mode == _INCREMENTAL and free)

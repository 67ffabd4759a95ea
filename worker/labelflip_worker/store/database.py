"""Connections, transactions and migrations, on SQLite or PostgreSQL."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Double, Table, create_engine, event, literal_column, make_url
from sqlalchemy.dialects import postgresql, sqlite

from labelflip_worker.errors import SetupError
from labelflip_worker.logs import log
from labelflip_worker.scratch import locked

MIGRATION_LOCK = 0x6C666C70  # Any number that every labelflip process agrees on.
SQLITE_WAIT_SECONDS = 30
SECONDS_NOW = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgresql": "CAST(EXTRACT(EPOCH FROM clock_timestamp()) AS DOUBLE PRECISION)",
}


class Database:
    def __init__(self, url: str | URL) -> None:
        url = make_url(url)
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        backend = url.get_backend_name()
        if backend not in SECONDS_NOW:
            raise SetupError("unknown_database", "LABELFLIP_DATABASE_URL must name SQLite or PostgreSQL.")
        self.is_sqlite = backend == "sqlite"
        self.engine = create_engine(
            url,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            pool_size=8,
            max_overflow=8,
            connect_args={"timeout": SQLITE_WAIT_SECONDS}
            if self.is_sqlite
            else {"connect_timeout": 5, "tcp_user_timeout": 30_000},
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        # Leases use the database's clock, because the machines' clocks may disagree.
        self.now = literal_column(SECONDS_NOW[backend], Double)

    def read(self) -> Connection:
        """A connection for a `with` block that only reads."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                # A transaction that starts as a reader fails, rather than waits, when it comes to write.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)

    def erase_deleted(self) -> None:
        """Empties SQLite's write-ahead log, where deleted rows would stay readable."""
        if not self.is_sqlite:
            return
        deadline = time.monotonic() + SQLITE_WAIT_SECONDS
        with self.read() as connection:
            # SQLite waits for readers and writers, but answers "busy" at once during another checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                if time.monotonic() > deadline:
                    log.warning("deleted rows not overwritten yet")
                    return
                time.sleep(0.01)

    def migrate(self) -> None:
        """Safe when several processes start together: one migrates while the others wait."""
        # Job processes import this module too, and have no use for Alembic.
        from alembic import command, config, util

        options = config.Config()
        options.set_main_option("script_location", "labelflip_worker.store:migrations")
        with ExitStack() as stack:
            if self.is_sqlite:
                stack.enter_context(locked(Path(self.engine.url.database or "").absolute().parent))
                with self.read() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL").close()
            connection = stack.enter_context(self.write())
            if not self.is_sqlite:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
            options.attributes["connection"] = connection
            try:
                command.upgrade(options, "head")
            except util.CommandError as error:
                raise SetupError(
                    "unknown_format",
                    f"The database was written by a newer labelflip; upgrade this one. {error}",
                ) from error

    def close(self) -> None:
        self.engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = FULL")

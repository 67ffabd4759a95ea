"""Connections, transactions and migrations, on SQLite or PostgreSQL."""

import selectors
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Double, Table, create_engine, event, literal_column, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import DisconnectionError
lazy from alembic import command, config, util

from labelflip_worker.errors import SetupError
from labelflip_worker.scratch import locked
from labelflip_worker.store import sqlite_file

MIGRATION_LOCK = 0x6C666C70  # Any number that every labelflip process agrees on.
ANSWER_SECONDS = 3
# PostgreSQL would let a frozen process keep its locks for ever.
FROZEN_SECONDS = 10
_TIMEOUTS = (
    "SELECT set_config('idle_in_transaction_session_timeout', '{}s', true),"
    " set_config('lock_timeout', '{}s', true)"
)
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
        if backend == "sqlite" and url.database in (None, "", ":memory:"):
            raise ValueError("SQLite needs a file.")
        self.path = Path(url.database or "").absolute() if backend == "sqlite" else None
        self.engine = create_engine(
            url,
            hide_parameters=True,
            pool_size=8,
            max_overflow=8,
            pool_timeout=sqlite_file.WAIT_SECONDS if self.path else 2 * ANSWER_SECONDS,
            connect_args={"timeout": sqlite_file.WAIT_SECONDS}
            if self.path
            else {"connect_timeout": ANSWER_SECONDS, "tcp_user_timeout": 30_000},
        )
        if self.path:
            event.listen(self.engine, "connect", sqlite_file.configure)
        else:
            event.listen(self.engine, "checkout", _ping)
        # Leases use the database's clock, because the machines' clocks may disagree.
        self.now = literal_column(SECONDS_NOW[backend], Double)
        self.owes_erasure = True  # A process that was killed may have left one undone.

    def read(self) -> Connection:
        """A connection for a `with` block that only reads."""
        return self.engine.connect()

    def write_once(self) -> Connection:
        """A connection whose every statement is its own transaction, so no lock outlasts the statement."""
        return self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        with self.engine.begin() as connection:
            if self.path:
                sqlite_file.begin(connection)
            else:
                connection.exec_driver_sql(_TIMEOUTS.format(FROZEN_SECONDS, 2 * FROZEN_SECONDS)).close()
            yield connection

    def upsert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
        return sqlite.insert(table) if self.path else postgresql.insert(table)

    def erase_deleted(self, seconds: float = 0.5) -> None:
        """Clears deleted rows out of SQLite's files. If a reader is in the way, the erasure stays owed."""
        self.owes_erasure = False
        if self.path and not sqlite_file.erase_deleted(self.path, seconds):
            self.owes_erasure = True

    def migrate(self) -> None:
        """Safe when several processes start together: one migrates while the others wait."""
        options = config.Config()
        options.set_main_option("script_location", "labelflip_worker.store:migrations")
        with ExitStack() as stack:
            if self.path:
                stack.enter_context(locked(self.path.parent))
                sqlite_file.prepare(self.path)
            connection = stack.enter_context(self.write())
            if not self.path:
                connection.exec_driver_sql(_TIMEOUTS.format(0, 0))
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


def _ping(connection: Any, *_: object) -> None:
    """SQLAlchemy's own ping would wait for ever on a server that is frozen, rather than gone."""
    link = connection.pgconn
    try:
        link.send_query(b"")
        with selectors.DefaultSelector() as selector:
            selector.register(link.socket, selectors.EVENT_READ)
            if not selector.select(ANSWER_SECONDS):
                raise DisconnectionError
        if any(result.error_message for result in [*iter(link.get_result, None)]):
            raise DisconnectionError
    except connection.OperationalError as error:
        raise DisconnectionError from error

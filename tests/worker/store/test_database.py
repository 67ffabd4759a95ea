import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from labelflip_worker.errors import SetupError
from labelflip_worker.store.database import Database
from labelflip_worker.store.schema import metadata

MIGRATE_ON_CUE = """
import sys, alembic.command
from labelflip_worker.store.database import Database
database = Database(sys.argv[1])
print(flush=True)
sys.stdin.read()
database.migrate()
"""


def test_the_migrations_build_the_schema(store):
    def is_declared(name, kind, _):
        return kind != "table" or name in metadata.tables

    with store.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"include_name": is_declared})
        assert compare_metadata(context, metadata) == []


def test_several_processes_can_migrate_at_once(database_url):
    command = [sys.executable, "-c", MIGRATE_ON_CUE, database_url]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for _ in range(3)
        ]
        for process in processes:
            process.stdout.readline()
        for process in processes:
            process.stdin.close()
        assert [process.wait() for process in processes] == [0, 0, 0]


def test_a_newer_format_is_refused(store):
    with store.database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="newer labelflip"):
        store.database.migrate()


def test_a_reader_postpones_an_erasure_and_holds_up_no_writer(tmp_path):
    path = tmp_path / "erased.db"
    with closing(Database(f"sqlite:///{path}")) as database, ThreadPoolExecutor() as threads:
        database.migrate()
        empty = path.stat().st_size + path.with_name("erased.db-wal").stat().st_size
        with database.write() as connection:
            connection.exec_driver_sql(
                "CREATE TABLE cells AS SELECT 'sensitive' AS a, randomblob(5000000) AS b"
            )
        with closing(sqlite3.connect(path)) as reader, closing(sqlite3.connect(path, timeout=1)) as writer:
            reader.executescript("BEGIN; SELECT * FROM cells")
            with database.write() as connection:
                connection.exec_driver_sql("DELETE FROM cells")
            erasure = threads.submit(database.erase_deleted, 2)
            while not wait([erasure], timeout=0.1).done:
                writer.executescript("INSERT INTO cells VALUES (1, 2)")
            assert database.owes_erasure
        database.erase_deleted()
        assert not database.owes_erasure
        assert path.with_name("erased.db-wal").stat().st_size == 0
        assert b"sensitive" not in path.read_bytes()
        assert path.stat().st_size < empty + 50_000

"""A copy of a running service's data, which is a data folder in its own right."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Connection, Table, delete, select, update

from labelflip.errors import NotFoundError
from labelflip_worker.errors import SetupError
from labelflip_worker.settings import Settings
from labelflip_worker.store import database_url, files_of, reporting_faults
from labelflip_worker.store.attempts import QUEUED
from labelflip_worker.store.database import Database
from labelflip_worker.store.deletion import delete_dataset_records, delete_job_records
from labelflip_worker.store.files import Files, ranking_file, table_file
from labelflip_worker.store.schema import datasets, discarded_files, jobs
from labelflip_worker.store.sqlite_file import WAIT_SECONDS


def back_up(settings: Settings, target: Path) -> int:
    """Fills the folder `target`, or leaves it empty, and counts its files. The source is not migrated."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise SetupError("backup_exists", f"{target} is not empty. Name a new folder for each backup.")
    with reporting_faults("No backup was made"), closing(Database(database_url(settings))) as live:
        if live.path is None:
            raise SetupError(
                "not_sqlite", "This backs up SQLite. For PostgreSQL, run pg_dump and then copy the files."
            )
        if not live.path.is_file():
            raise SetupError("no_store", f"There is no database at {live.path}. Set LABELFLIP_DATA_DIR.")
        target.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Inside the target, which may be a mount point on another disk.
        with TemporaryDirectory(prefix=".unfinished-", dir=target.absolute()) as temporary:
            folder = Path(temporary)
            (copy := folder / "labelflip.db").touch(mode=0o600)
            # SQLite's own backup starts again at every write, and a running job writes four times a second.
            with closing(sqlite3.connect(live.path, timeout=WAIT_SECONDS)) as source:
                source.execute("VACUUM INTO ?", [str(copy)])
            with closing(Database(URL.create("sqlite", database=str(copy)))) as kept, kept.write() as records:
                count = _copy_files(live, files_of(settings), records, Files(str(folder / "files")))
                records.execute(update(jobs).where(jobs.c.status == "running").values(QUEUED))
                records.execute(delete(discarded_files))
            if settings.key_file.exists():
                shutil.copy(settings.key_file, folder)
            os.sync()
            for path in sorted(folder.iterdir(), key=lambda path: path == copy):  # The database comes last.
                path.rename(target / path.name)
    return count


def _copy_files(live: Database, source: Files, records: Connection, target: Files) -> int:
    """What has been deleted since the records were copied is deleted from the copy too."""

    def copied(name: str, table: Table, record_id: str) -> bool:
        try:
            with source.open(name) as old, target.create(name) as new:
                shutil.copyfileobj(old, new, 2**24)
        except NotFoundError:
            with live.read() as connection:
                if connection.scalar(select(table.c.id).where(table.c.id == record_id)):
                    raise SetupError(
                        "file_lost",
                        f"The file {name} is missing from the store. Check LABELFLIP_STORAGE_URL, or delete "
                        f"{record_id}.",
                    ) from None
            return False
        return True

    target.prepare()
    for dataset_id in records.scalars(select(datasets.c.id)).all():
        if not copied(table_file(dataset_id), datasets, dataset_id):
            delete_dataset_records(records, dataset_id)
    for job in records.execute(select(jobs.c.id, jobs.c.attempt).where(jobs.c.status == "succeeded")).all():
        if not copied(ranking_file(job.id, job.attempt), jobs, job.id):
            delete_job_records(records, jobs.c.id == job.id)
    return len(list(Path(target.url).iterdir()))

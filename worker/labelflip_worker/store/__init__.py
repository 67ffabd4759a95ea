"""Records in SQL and write-once files: everything that outlives a process."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from sqlalchemy import URL

from labelflip_worker.settings import Settings
from labelflip_worker.store.database import Database
from labelflip_worker.store.files import Files
from labelflip_worker.store.reserve import fill_reserve


@dataclass(frozen=True)
class Store:
    database: Database
    files: Files
    settings: Settings


@contextmanager
def open_store(settings: Settings) -> Iterator[Store]:
    """Creates the store, or brings it up to date."""
    folder = settings.data_dir.absolute()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    database_url, storage_url = settings.database_url, settings.storage_url
    files = Files(storage_url.get_secret_value() if storage_url else str(folder / "files"))
    files.prepare()
    url = (
        database_url.get_secret_value()
        if database_url
        else URL.create("sqlite", database=str(folder / "labelflip.db"))
    )
    with closing(Database(url)) as database:
        database.migrate()
        fill_reserve(folder)
        yield Store(database, files, settings)

"""Records in SQL and write-once files: everything that outlives a process."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import URL
from sqlalchemy.exc import OperationalError

from labelflip_worker.errors import SetupError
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
    with ExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            files = Files(
                settings.storage_url.get_secret_value() if settings.storage_url else str(folder / "files")
            )
            files.prepare()
            database = stack.enter_context(closing(Database(_database_url(settings))))
            database.migrate()
        except ImportError as error:
            raise SetupError(
                "missing_extra", f"PostgreSQL and S3 need labelflip[cluster] installed: {error}"
            ) from error
        except (OSError, OperationalError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise SetupError("store_unavailable", f"The store cannot be opened: {cause}") from error
        fill_reserve(folder)
        yield Store(database, files, settings)


def _database_url(settings: Settings) -> str | URL:
    if settings.database_url:
        return settings.database_url.get_secret_value()
    path = settings.data_dir.absolute() / "labelflip.db"
    # Private even in a folder that others can read. Touching a file that is open would drop SQLite's locks.
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)
    return URL.create("sqlite", database=str(path))

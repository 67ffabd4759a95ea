"""Records in SQL and write-once files: everything that outlives a process."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import URL
from sqlalchemy.exc import ArgumentError, DBAPIError

from labelflip_worker.errors import SetupError
from labelflip_worker.settings import Settings
from labelflip_worker.store.database import Database
from labelflip_worker.store.files import Files
from labelflip_worker.store.reserve import make_room_to_start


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
        with reporting_faults("The store cannot be opened"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            make_room_to_start(folder)
            (files := files_of(settings)).prepare()
            database = stack.enter_context(closing(Database(database_url(settings))))
            if database.path:
                # Private even in a folder that others can read. Touching an open file would drop its locks.
                with suppress(FileExistsError):
                    database.path.touch(mode=0o600, exist_ok=False)
            database.migrate()
        yield Store(database, files, settings)


@contextmanager
def reporting_faults(outcome: str) -> Iterator[None]:
    """Turns what a wrong address or a failing store raises into a SetupError of one line."""
    try:
        yield
    except ImportError as error:
        raise SetupError(
            "missing_extra", f"PostgreSQL and S3 need labelflip[cluster] installed: {error}"
        ) from error
    except (OSError, DBAPIError, sqlite3.Error) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise SetupError("store_unavailable", f"{outcome}: {cause}") from error
    except ValueError, ArgumentError:  # The message may quote a password.
        raise SetupError(
            "bad_settings", "LABELFLIP_DATABASE_URL or LABELFLIP_STORAGE_URL is not a usable address."
        ) from None


def files_of(settings: Settings) -> Files:
    """The file store that the settings name."""
    url = settings.storage_url
    return Files(url.get_secret_value() if url else str(settings.data_dir.absolute() / "files"))


def database_url(settings: Settings) -> str | URL:
    """The database that the settings name."""
    if settings.database_url:
        return settings.database_url.get_secret_value()
    return URL.create("sqlite", database=str(settings.data_dir.absolute() / "labelflip.db"))

"""Files that no record points to.

A file and its record cannot change in one transaction. So a file is noted here before it is written, or as
its record is deleted, and whatever a crash leaves behind is removed when the note falls due.
"""

from collections.abc import Iterable

from sqlalchemy import Connection, delete, insert, select

from labelflip_worker.errors import OutageError
from labelflip_worker.logs import log
from labelflip_worker.store import Store
from labelflip_worker.store.schema import discarded_files as notes


def discard_later(store: Store, connection: Connection, name: str, seconds: float) -> None:
    """Notes a file for removal after this many seconds, unless `keep` is called first."""
    connection.execute(insert(notes).values(name=name, due_at=store.database.now + seconds))


def keep(store: Store, connection: Connection, name: str) -> None:
    """Withdraws the note. Raises if it has fallen due, because the file may then be gone."""
    note = delete(notes).where(notes.c.name == name, notes.c.due_at > store.database.now)
    connection.execute(note.returning(notes.c.name)).one()


def remove_now(store: Store, names: Iterable[str]) -> list[str]:
    """Gives the names that are gone. A file that cannot be removed keeps its note."""
    removed = []
    for name in names:
        try:
            store.files.remove(name)
            removed.append(name)
        except OutageError:
            break  # The others would only wait as long.
        except Exception:
            log.warning("file not removed yet", exc_info=True)
    return removed


def remove_due(store: Store) -> None:
    """Removes the files whose notes have fallen due."""
    with store.database.read() as connection:
        names = connection.scalars(
            select(notes.c.name).where(notes.c.due_at < store.database.now).limit(1000)
        ).all()
    if removed := remove_now(store, names):
        with store.database.write() as connection:
            connection.execute(delete(notes).where(notes.c.name.in_(removed)))

"""The records of uploaded tables."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from sqlalchemy import insert, select

from labelflip.errors import LabelflipError
from labelflip_worker.errors import OutageError
from labelflip_worker.store import Store
from labelflip_worker.store.discards import discard_later, keep, remove_now
from labelflip_worker.store.files import table_file
from labelflip_worker.store.idempotency import IdempotencyKey, KeyTakenError, record_key
from labelflip_worker.store.owned import StoredRow, get_owned, new_id
from labelflip_worker.store.schema import datasets


@dataclass(frozen=True)
class NewDataset:
    id: str
    name: str
    rows: int
    bytes: int
    sha256: str
    read_options_json: str
    columns_json: str


@contextmanager
def reserve_dataset(store: Store) -> Iterator[str]:
    """An id whose table file may be written. The file goes again unless `add_dataset` is reached."""
    dataset_id = new_id("ds")
    with store.database.write() as connection:
        discard_later(store, connection, table_file(dataset_id), store.settings.max_job_seconds + 60)
    try:
        yield dataset_id
    except OutageError:
        raise
    except LabelflipError, KeyTakenError:
        # After any other error the commit may have gone through, so the note decides.
        remove_now(store, [table_file(dataset_id)])
        raise


def add_dataset(store: Store, tenant: str, dataset: NewDataset, key: IdempotencyKey | None) -> None:
    """Records a dataset whose file was written under `reserve_dataset`."""
    with store.database.write() as connection:
        keep(store, connection, table_file(dataset.id))
        connection.execute(insert(datasets).values(**asdict(dataset), tenant=tenant, created_at=time.time()))
        record_key(connection, key, dataset.id, dataset.id)


def get_dataset(store: Store, tenant: str, dataset_id: str) -> StoredRow:
    """The tenant's dataset, or NotFoundError."""
    with store.database.read() as connection:
        return get_owned(connection, datasets, tenant, dataset_id)


def check_datasets(store: Store, tenant: str, dataset_ids: Sequence[str | None]) -> None:
    """Raises NotFoundError unless the tenant has them all."""
    with store.database.read() as connection:
        for dataset_id in dataset_ids:
            if dataset_id is not None:
                get_owned(connection, datasets, tenant, dataset_id, select(datasets.c.id))

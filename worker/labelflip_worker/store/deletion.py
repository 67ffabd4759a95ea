"""Deleting a record together with everything derived from it."""

import time
from collections.abc import Callable

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, or_, select

from labelflip.errors import ConflictError
from labelflip_worker.logs import log_event
from labelflip_worker.store import Store
from labelflip_worker.store.discards import discard_later, remove_now
from labelflip_worker.store.files import ranking_file, table_file
from labelflip_worker.store.idempotency import forget_key
from labelflip_worker.store.owned import get_owned
from labelflip_worker.store.reserve import using_reserve
from labelflip_worker.store.schema import DATASET_COLUMNS, batches, datasets, idempotency_keys, jobs, reviews

SECONDS_A_DAY = 86_400


def delete_job(store: Store, tenant: str, job_id: str) -> None:
    """Deletes a job and its ranking. A running attempt finds out at its next heartbeat."""
    erase(store, lambda connection: delete_job_records(connection, _owned(connection, jobs, tenant, job_id)))


def delete_review(store: Store, tenant: str, review_id: str) -> None:
    """Deletes a review, with its verdicts and batches."""
    erase(
        store, lambda connection: _delete_reviews(connection, _owned(connection, reviews, tenant, review_id))
    )


def delete_dataset(store: Store, tenant: str, dataset_id: str, *, force: bool = False) -> None:
    """Deletes a dataset and all that uses it. Without `force`, verdicts make that a ConflictError."""

    def delete_records(connection: Connection) -> list[str]:
        # The lock keeps new jobs from referring to the dataset meanwhile.
        get_owned(connection, datasets, tenant, dataset_id, select(datasets.c.id).with_for_update())
        # And this one keeps verdicts from being acknowledged meanwhile.
        using = select(reviews.c.id, reviews.c.verdicts).where(_uses(reviews, dataset_id)).with_for_update()
        holding = [review.id for review in connection.execute(using) if review.verdicts]
        if holding and not force:
            raise ConflictError(
                "dataset_has_verdicts",
                f"The review {holding[0]} uses this dataset and holds verdicts, which would be lost. "
                "Delete the review first, or add ?force=true.",
            )
        return delete_dataset_records(connection, dataset_id)

    erase(store, delete_records)


def delete_expired(store: Store, days: float) -> None:
    """Deletes jobs that ended before the retention period, idle reviews without verdicts, and then old
    datasets that nothing uses. Verdicts are people's work, so only a request deletes them."""
    cutoff = time.time() - days * SECONDS_A_DAY
    unused = select(datasets.c.id).where(
        datasets.c.created_at < cutoff,
        *(~exists().where(_uses(table, datasets.c.id)) for table in (jobs, reviews)),
    )
    recent_batch = exists().where(batches.c.review_id == reviews.c.id, batches.c.expires_at >= cutoff)

    def delete_records(connection: Connection) -> list[str]:
        files = delete_job_records(connection, jobs.c.finished_at < cutoff)
        _delete_reviews(
            connection, (reviews.c.created_at < cutoff) & (reviews.c.verdicts == 0) & ~recent_batch
        )
        connection.execute(unused.with_for_update()).all()
        # Asked again under the lock, to see any job that arrived while the lock was awaited.
        for dataset_id in connection.scalars(unused.with_for_update()).all():
            files += delete_dataset_records(connection, dataset_id)
        return files

    if files := erase(store, delete_records):
        log_event("retention period applied", files=len(files))


def erase(store: Store, delete_records: Callable[[Connection], list[str]]) -> list[str]:
    """Calls `delete_records` in a transaction, then removes the files that it names, and returns them."""

    def transaction() -> list[str]:
        with store.database.write() as connection:
            files = delete_records(connection)
            # A running attempt may still write its file, until its next heartbeat.
            for name in files:
                discard_later(store, connection, name, store.settings.lease_seconds)
        return files

    files = using_reserve(store, transaction)
    remove_now(store, files)
    store.database.erase_deleted()
    return files


def _owned(connection: Connection, table: Table, tenant: str, record_id: str) -> ColumnElement[bool]:
    return table.c.id == str(get_owned(connection, table, tenant, record_id, select(table.c.id)).id)


def _uses(table: Table, dataset_id: str | ColumnElement[str]) -> ColumnElement[bool]:
    return or_(*(table.c[name] == dataset_id for name in DATASET_COLUMNS))


def delete_dataset_records(connection: Connection, dataset_id: str) -> list[str]:
    """Deletes the dataset and all that uses it, and names their files."""
    files = [table_file(dataset_id), *delete_job_records(connection, _uses(jobs, dataset_id))]
    _delete_reviews(connection, _uses(reviews, dataset_id))
    connection.execute(delete(datasets).where(datasets.c.id == dataset_id))
    return files


def delete_job_records(connection: Connection, where: ColumnElement[bool]) -> list[str]:
    """Deletes these jobs, and names their files."""
    files: list[str] = []
    for job in connection.execute(delete(jobs).where(where).returning(jobs.c.id, jobs.c.attempt)).all():
        forget_key(connection, job.id)
        files += [ranking_file(job.id, attempt) for attempt in range(1, job.attempt + 1)]
    return files


def _delete_reviews(connection: Connection, where: ColumnElement[bool]) -> list[str]:
    """Their rosters, verdicts, batches and draws go with them. They leave no files."""
    review_ids = connection.scalars(select(reviews.c.id).where(where).with_for_update()).all()
    for review_id in review_ids:
        made = idempotency_keys.c.resource_id
        batch_ids = select(batches.c.id).where(batches.c.review_id == review_id)
        connection.execute(delete(idempotency_keys).where((made == review_id) | made.in_(batch_ids)))
        connection.execute(delete(reviews).where(reviews.c.id == review_id))
    return []

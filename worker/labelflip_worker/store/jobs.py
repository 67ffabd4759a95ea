"""Job records, as their owner sees them. attempts.py has the worker's side."""

import time
from collections.abc import Collection, Sequence

from sqlalchemy import func, insert, select
from sqlalchemy.exc import IntegrityError

from labelflip.errors import ConflictError
from labelflip.wire import UNFINISHED, JobRequest, Status
from labelflip_worker.errors import not_found
from labelflip_worker.store import Store
from labelflip_worker.store.attempts import QUEUED, end_job, started
from labelflip_worker.store.idempotency import IdempotencyKey, record_key
from labelflip_worker.store.owned import StoredRow, get_owned, is_id, list_owned, new_id
from labelflip_worker.store.schema import jobs

SUMMARY = select(*(column for column in jobs.c if column.name not in ("request_json", "result_json")))


def add_job(
    store: Store, tenant: str, request: JobRequest, key: IdempotencyKey | None, *, start: bool
) -> str:
    """With `start`, the caller holds attempt 1 and must run it. Otherwise the job is queued."""
    job_id = new_id("job")
    dataset_id, validation_dataset_id, test_dataset_id = request.dataset_ids
    job = insert(jobs).values(
        id=job_id,
        tenant=tenant,
        created_at=time.time(),
        dataset_id=dataset_id,
        validation_dataset_id=validation_dataset_id,
        test_dataset_id=test_dataset_id,
        method=request.method,
        request_json=request.model_dump_json(),
        attempt=int(start),
        crashes=0,
        **(started(store) if start else QUEUED),
    )
    with store.database.write() as connection:
        try:
            connection.execute(job)
        except IntegrityError as error:  # A dataset was deleted while the request was being checked.
            raise not_found("dataset") from error
        record_key(connection, key, job_id, dataset_id)
    return job_id


def get_job(store: Store, tenant: str, job_id: str) -> StoredRow:
    with store.database.read() as connection:
        return get_owned(connection, jobs, tenant, job_id)


def get_succeeded_job(store: Store, tenant: str, job_id: str, *, with_result: bool = True) -> StoredRow:
    """The job, or ConflictError if it has no result."""
    with store.database.read() as connection:
        job = get_owned(connection, jobs, tenant, job_id, None if with_result else SUMMARY)
    if job.status in UNFINISHED:
        raise ConflictError(
            "job_not_finished",
            f"The job is still {job.status}. GET it with `Prefer: wait=60` to hear when it ends.",
        )
    if job.status != "succeeded":
        raise ConflictError(
            "job_has_no_result", f"The job has no result, because its status is {job.status}."
        )
    return job


def list_jobs(
    store: Store, tenant: str, dataset_id: str | None, status: Status | None, offset: int, limit: int
) -> tuple[int, Sequence[StoredRow]]:
    query = SUMMARY
    if dataset_id is not None:
        query = query.where(is_id(jobs.c.dataset_id, dataset_id))
    if status is not None:
        query = query.where(jobs.c.status == status)
    with store.database.read() as connection:
        return list_owned(connection, jobs, tenant, query, offset, limit)


def cancel_job(store: Store, tenant: str, job_id: str) -> None:
    """A running attempt finds out at its next heartbeat."""
    with store.database.write() as connection:
        job = get_owned(connection, jobs, tenant, job_id, SUMMARY.with_for_update())
        if job.status in UNFINISHED:
            end_job(store, connection, jobs.c.id == job_id, "cancelled")
        elif job.status != "cancelled":
            raise ConflictError(
                "job_finished", f"The job has already {job.status}. DELETE /v1/jobs/{job.id} removes it."
            )


def unfinished_among(store: Store, job_ids: Collection[str]) -> set[str]:
    with store.database.read() as connection:
        query = select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.status.in_(UNFINISHED))
        return set(connection.scalars(query))


def count_unfinished(store: Store, tenant: str | None = None) -> dict[str, int]:
    """By status, for one tenant or for all."""
    query = select(jobs.c.status, func.count()).where(jobs.c.status.in_(UNFINISHED)).group_by(jobs.c.status)
    if tenant is not None:
        query = query.where(jobs.c.tenant == tenant)
    with store.database.read() as connection:
        return dict.fromkeys(UNFINISHED, 0) | dict(connection.execute(query).all())


def queued_job_ids(store: Store) -> Sequence[str]:
    with store.database.read() as connection:
        return connection.scalars(
            select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.created_at)
        ).all()

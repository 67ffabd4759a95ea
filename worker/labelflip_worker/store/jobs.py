"""Job records, as their owner sees them. attempts.py has the worker's side."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from labelflip.errors import ConflictError
from labelflip.wire import UNFINISHED, JobRequest
from labelflip_worker.store import Store
from labelflip_worker.store.attempts import QUEUED, end_job, started
from labelflip_worker.store.idempotency import IdempotencyKey, record_key
from labelflip_worker.store.owned import StoredRow, add_request, get_owned, new_id
from labelflip_worker.store.reserve import using_reserve
from labelflip_worker.store.schema import jobs

_LAST_COLUMNS = ("request_json", "result_json", "is_small")
SUMMARY = select(*(column for column in jobs.c if column.name not in _LAST_COLUMNS))


def add_job(
    store: Store,
    tenant: str,
    request: JobRequest,
    key: IdempotencyKey | None,
    *,
    is_small: bool = False,
    start: bool = False,
) -> str:
    """Stores a job as queued and gives its id. With `start`, the caller holds attempt 1 and must run it."""
    job_id, state = new_id("job"), started(store) if start else QUEUED
    values = {
        "id": job_id,
        "method": request.method,
        "attempt": int(start),
        "crashes": 0,
        "is_small": is_small,
    }
    with store.database.write() as connection:
        add_request(connection, jobs, tenant, request, **values, **state)
        record_key(connection, key, job_id, request.dataset_id)
    return job_id


def get_job(store: Store, tenant: str, job_id: str, *, with_result: bool = True) -> StoredRow:
    """The tenant's job, or NotFoundError."""
    with store.database.read() as connection:
        return get_owned(connection, jobs, tenant, job_id, None if with_result else SUMMARY)


def get_succeeded_job(store: Store, tenant: str, job_id: str, *, with_result: bool = True) -> StoredRow:
    """The job, or ConflictError if it has no result."""
    job = get_job(store, tenant, job_id, with_result=with_result)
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


def cancel_job(store: Store, tenant: str, job_id: str) -> None:
    """Ends an unfinished job. A running attempt finds out at its next heartbeat."""

    def cancel() -> None:
        with store.database.write() as connection:
            job = get_owned(connection, jobs, tenant, job_id, SUMMARY.with_for_update())
            if job.status in UNFINISHED:
                end_job(store, connection, jobs.c.id == job_id, "cancelled")
            elif job.status != "cancelled":
                raise ConflictError(
                    "job_finished", f"The job has already {job.status}. DELETE /v1/jobs/{job.id} removes it."
                )

    using_reserve(store, cancel)


def unfinished_among(store: Store, job_ids: Collection[str]) -> set[str]:
    """Those of these jobs that are queued or running."""
    with store.database.read() as connection:
        query = select(jobs.c.id).where(jobs.c.id.in_(job_ids), jobs.c.status.in_(UNFINISHED))
        return set(connection.scalars(query))


def count_unfinished(store: Store, tenant: str | None = None) -> dict[str, int]:
    """How many jobs are queued and how many running, for one tenant or for all."""
    query = select(jobs.c.status, func.count()).where(jobs.c.status.in_(UNFINISHED)).group_by(jobs.c.status)
    if tenant is not None:
        query = query.where(jobs.c.tenant == tenant)
    with store.database.read() as connection:
        return dict.fromkeys(UNFINISHED, 0) | dict(connection.execute(query).all())


def queued_job_ids(store: Store) -> Sequence[str]:
    """The ids of all tenants' queued jobs, oldest first."""
    with store.database.read() as connection:
        return connection.scalars(
            select(jobs.c.id).where(jobs.c.status == "queued").order_by(jobs.c.created_at)
        ).all()

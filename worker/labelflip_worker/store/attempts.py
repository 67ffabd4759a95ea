"""Attempts at a job.

    queued --claim--> running --publish / record_failure--> succeeded / failed
       ^                 |
       +-----------------+  hand_back, or record_crash while attempts remain

Every change is conditional on the attempt being the current one. An attempt that was cancelled, deleted or
given up for dead therefore changes nothing, however late it wakes.
"""

import json
import logging
import time
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, update

from labelflip.errors import LabelflipError
from labelflip.wire import JobRequest
from labelflip_worker.errors import CrashError
from labelflip_worker.logs import log_event
from labelflip_worker.store import Store
from labelflip_worker.store.schema import jobs, turns
from labelflip_worker.store.totals import count_job

QUEUED = {"status": "queued", "stage": "queued", "fraction": 0.0}


@dataclass(frozen=True)
class Attempt:
    job_id: str
    number: int

    @property
    def is_current(self) -> ColumnElement[bool]:
        return (jobs.c.id == self.job_id) & (jobs.c.attempt == self.number) & (jobs.c.status == "running")


def started(store: Store) -> dict[str, Any]:
    """The columns of a job whose attempt starts now."""
    times = {"started_at": time.time(), "heartbeat_at": store.database.now}
    return {"status": "running", "stage": "starting", "fraction": 0.0, **times}


def claim(store: Store, job_id: str, *, is_turn: bool = True) -> tuple[Attempt, JobRequest] | None:
    """Starts the next attempt, but only at a queued job, so several workers may try for one."""
    start = (
        update(jobs)
        .where(jobs.c.id == job_id, jobs.c.status == "queued")
        .values(attempt=jobs.c.attempt + 1, **started(store))
    )
    with store.database.write() as connection:
        job = connection.execute(start.returning(jobs.c.attempt, jobs.c.tenant, jobs.c.request_json)).first()
        if job is None:
            return None
        turn = store.database.upsert(turns).values(tenant=job.tenant, taken_at=store.database.now)
        if is_turn:
            connection.execute(
                turn.on_conflict_do_update(index_elements=["tenant"], set_={"taken_at": store.database.now})
            )
    return Attempt(job_id, job.attempt), JobRequest.model_validate_json(job.request_json)


def beat(store: Store, attempt: Attempt, stage: str, fraction: float) -> bool:
    """Renews the lease. False means that the attempt should stop."""
    renew = update(jobs).values(heartbeat_at=store.database.now, stage=stage, fraction=fraction)
    with store.database.write_once() as connection:
        return connection.execute(renew.where(attempt.is_current)).rowcount == 1


def publish(store: Store, attempt: Attempt, result_json: str, versions_json: str) -> bool:
    """Stores the result. False means that the attempt is no longer the current one."""
    values = {"fraction": 1.0, "result_json": result_json, "versions_json": versions_json}
    with store.database.write() as connection:
        if end_job(store, connection, attempt.is_current, "succeeded", None, **values):
            return True
        # An earlier call may have stored it, and only lost the answer.
        own = select(jobs.c.status).where(jobs.c.id == attempt.job_id, jobs.c.attempt == attempt.number)
        return bool(connection.scalar(own) == "succeeded")


def record_failure(store: Store, attempt: Attempt, error: LabelflipError) -> None:
    """Ends the job with an error that another attempt would only repeat."""
    with store.database.write() as connection:
        end_job(store, connection, attempt.is_current, "failed", error)


def hand_back(store: Store, attempt: Attempt) -> None:
    """Queues the job again without counting it against the job, as when its worker shuts down."""
    with store.database.write() as connection:
        connection.execute(update(jobs).where(attempt.is_current).values(QUEUED))


def record_crash(store: Store, attempt: Attempt, cause: LabelflipError) -> None:
    """Queues the job again, or fails it if it has had all its attempts."""
    counted = update(jobs).where(attempt.is_current).values(crashes=jobs.c.crashes + 1)
    with store.database.write() as connection:
        crashes = connection.scalar(counted.returning(jobs.c.crashes))
        if crashes is None:
            return
        log_event(
            "job crashed", logging.WARNING, job_id=attempt.job_id, attempt=attempt.number, cause=cause.code
        )
        if crashes < store.settings.max_attempts:
            connection.execute(update(jobs).where(attempt.is_current).values(QUEUED))
        else:
            message = f"The job was given up after {crashes} attempts. {cause.message}"
            end_job(store, connection, attempt.is_current, "failed", CrashError(cause.code, message))


def expired_attempts(store: Store) -> list[Attempt]:
    """The attempts whose lease has run out without a heartbeat."""
    query = select(jobs.c.id, jobs.c.attempt).where(
        jobs.c.status == "running", jobs.c.heartbeat_at < store.database.now - store.settings.lease_seconds
    )
    # As a writer, since heartbeats cannot arrive while writers are kept waiting.
    with store.database.write() as connection:
        found = connection.execute(query.with_for_update(skip_locked=True))
        return [Attempt(job.id, job.attempt) for job in found]


def end_job(
    store: Store,
    connection: Connection,
    where: ColumnElement[bool],
    status: str,
    error: LabelflipError | None = None,
    **values: object,
) -> bool:
    """Gives the job its last status, and counts it. False means that none meets `where`."""
    now = time.time()
    if error is not None:
        values["error_json"] = json.dumps({"code": error.code, "kind": error.kind, "message": error.message})
    end = update(jobs).where(where).values(status=status, stage=status, finished_at=now, **values)
    job = connection.execute(end.returning(jobs.c.id, jobs.c.method, jobs.c.started_at)).first()
    if job is None:
        return False
    outcome = status if error is None else error.code
    seconds = max(now - (job.started_at or now), 0)
    count_job(store, connection, job.method, outcome, seconds)
    log_event("job ended", job_id=job.id, method=job.method, outcome=outcome, seconds=round(seconds, 3))
    return True

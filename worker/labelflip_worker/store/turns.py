"""Which queued job goes next. Tenants take turns, and each one's jobs go oldest first."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import func, select

from labelflip.wire import JobRequest
from labelflip_worker.store import Store, attempts
from labelflip_worker.store.attempts import Attempt
from labelflip_worker.store.schema import jobs, turns


@dataclass(frozen=True)
class Turn:
    tenant: str
    attempt: Attempt
    request: JobRequest


def take_turn(store: Store, *, small_unless_of: Collection[str] | None = None) -> Turn | None:
    """Claims a job of the tenant with the fewest long jobs running or, of equals, the longest without a turn.

    With `small_unless_of`, it claims only a small job, and none of those tenants'. That uses up no turn.
    """
    waiting = [jobs.c.status == "queued"]
    if small_unless_of is not None:
        waiting += [jobs.c.is_small.is_(True), jobs.c.tenant.not_in(small_unless_of)]
    tenants = select(jobs.c.tenant, func.min(jobs.c.created_at).label("since"))
    line = tenants.where(*waiting).group_by(jobs.c.tenant).subquery()
    running = select(func.count()).where(
        jobs.c.status == "running", jobs.c.tenant == line.c.tenant, jobs.c.is_small.is_(False)
    )
    last_turn = select(turns.c.taken_at).where(turns.c.tenant == line.c.tenant).scalar_subquery()
    first = select(line.c.tenant).order_by(
        running.scalar_subquery(), func.coalesce(last_turn, 0), line.c.since
    )
    while True:
        with store.database.read() as connection:
            if (tenant := connection.scalar(first.limit(1))) is None:
                return None
            oldest = select(jobs.c.id).where(*waiting, jobs.c.tenant == tenant).order_by(jobs.c.created_at)
            job_id = connection.scalar(oldest.limit(1))
        if job_id and (claimed := attempts.claim(store, job_id, is_turn=small_unless_of is None)):
            return Turn(tenant, *claimed)

"""Running totals of finished jobs, for metrics. They are stored because jobs finish on many machines."""

from bisect import bisect_left
from collections.abc import Sequence

from sqlalchemy import Connection, select

from labelflip_worker.store import Store
from labelflip_worker.store.owned import StoredRow
from labelflip_worker.store.schema import job_totals as totals

# The stored `bucket` is a position in this list, or its length for anything longer.
BUCKET_SECONDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


def count_job(store: Store, connection: Connection, method: str, outcome: str, seconds: float) -> None:
    """Adds a job that has ended to the totals."""
    first = store.database.upsert(totals).values(
        method=method, outcome=outcome, bucket=bisect_left(BUCKET_SECONDS, seconds), jobs=1, seconds=seconds
    )
    added = {"jobs": totals.c.jobs + 1, "seconds": totals.c.seconds + seconds}
    connection.execute(first.on_conflict_do_update(index_elements=list(totals.primary_key), set_=added))


def read_totals(store: Store) -> Sequence[StoredRow]:
    """A record for each method, outcome and bucket of time."""
    with store.database.read() as connection:
        return connection.execute(select(totals)).all()

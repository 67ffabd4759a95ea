"""The repairs that every API and worker process makes in the background. Any number may run at once."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import inf

from labelflip_worker.errors import CrashError
from labelflip_worker.logs import log
from labelflip_worker.queues import JobQueue
from labelflip_worker.scratch import remove_abandoned_scratch
from labelflip_worker.store import Store, attempts
from labelflip_worker.store.deletion import SECONDS_A_DAY, delete_expired
from labelflip_worker.store.discards import remove_due
from labelflip_worker.store.jobs import queued_job_ids
from labelflip_worker.store.reserve import fill_reserve

ROUNDS_A_LEASE = 10
RETENTION_CHECK_SECONDS = 600


class Recovery:
    """Queues again every job whose heartbeat or queue entry is gone."""

    def __init__(self, store: Store, queue: JobQueue) -> None:
        self._store, self._queue = store, queue
        self._steady_since = time.monotonic()

    def run(self) -> None:
        """After the database has failed or stalled, running jobs get a whole lease to be heard again."""
        store, lease, asked = self._store, self._store.settings.lease_seconds, time.monotonic()
        steady_since, self._steady_since = self._steady_since, inf
        expired = attempts.expired_attempts(store)
        now = time.monotonic()
        self._steady_since = min(steady_since, now) if now - asked < lease / 2 else now
        for attempt in expired if now - self._steady_since > lease else ():
            cause = CrashError(
                "worker_lost", "Its worker stopped answering, as when it is killed for lack of memory."
            )
            attempts.record_crash(store, attempt, cause)
        # The queue is read first, so that a job which starts in between is not added again.
        waiting = self._queue.waiting()
        for job_id in queued_job_ids(store):
            if job_id not in waiting:
                self._queue.put(job_id)


@contextmanager
def upkeep(store: Store, queue: JobQueue, on_healthy: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Makes the repairs during the block, calling `on_healthy` whenever database and queue both answer."""
    settings = store.settings
    round_seconds = settings.lease_seconds / ROUNDS_A_LEASE

    recovery = Recovery(store, queue)

    def recover() -> None:
        recovery.run()
        on_healthy()

    def tidy_disk() -> None:
        if store.database.owes_erasure:
            store.database.erase_deleted(seconds=0)
        fill_reserve(settings.data_dir)

    chores: dict[str, tuple[Callable[[], None], float]] = {
        "recovery": (recover, round_seconds),
        "tidying the disk": (tidy_disk, round_seconds),
        "file removal": (partial(remove_due, store), round_seconds),
        "scratch removal": (partial(remove_abandoned_scratch, settings.data_dir), settings.lease_seconds),
    }
    if days := settings.retention_days:
        seconds = min(RETENTION_CHECK_SECONDS, days * SECONDS_A_DAY / 10)
        chores["retention"] = (partial(delete_expired, store, days), seconds)
    stop = threading.Event()
    # A thread each, so that a file store that hangs does not hold up recovery.
    threads = [
        threading.Thread(target=_repeat, args=(name, chore, seconds, stop), daemon=True)
        for name, (chore, seconds) in chores.items()
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join(timeout=1)


def _repeat(name: str, chore: Callable[[], None], seconds: float, stop: threading.Event) -> None:
    failing = False
    while not stop.is_set():
        try:
            chore()
            failing = False
        except Exception:
            if not failing:  # One line for each outage.
                log.warning("%s failed, and will be tried again", name, exc_info=True)
            failing = True
        stop.wait(seconds)

"""The repairs that every API and worker process makes in the background. Any number may run at once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from labelflip_worker.errors import CrashError
from labelflip_worker.logs import log
from labelflip_worker.queues import JobQueue
from labelflip_worker.scratch import remove_abandoned_scratch
from labelflip_worker.store import Store, attempts
from labelflip_worker.store.deletion import SECONDS_A_DAY, delete_expired
from labelflip_worker.store.discards import remove_due
from labelflip_worker.store.jobs import queued_job_ids

ROUNDS_A_LEASE = 10
RETENTION_CHECK_SECONDS = 600


def recover_jobs(store: Store, queue: JobQueue) -> None:
    """Queues again every job whose heartbeat or queue entry is gone."""
    for attempt in attempts.expired_attempts(store):
        cause = CrashError(
            "worker_lost", "Its worker stopped answering, as when it is killed for lack of memory."
        )
        attempts.record_crash(store, attempt, cause)
    # The queue is read first, so that a job which starts in between is not added again.
    waiting = queue.waiting()
    for job_id in queued_job_ids(store):
        if job_id not in waiting:
            queue.put(job_id)


@contextmanager
def upkeep(store: Store, queue: JobQueue, on_healthy: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Makes the repairs during the block, calling `on_healthy` whenever database and queue both answer."""
    settings = store.settings
    round_seconds = settings.lease_seconds / ROUNDS_A_LEASE

    def recover() -> None:
        recover_jobs(store, queue)
        on_healthy()

    chores: dict[str, tuple[Callable[[], None], float]] = {
        "recovery": (recover, round_seconds),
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

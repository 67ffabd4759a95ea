"""Runs a job, the same way inline, on a local worker and on an RQ worker.

The calling thread supervises: it renews the job's lease while a child process computes, and kills the child
as soon as the job is cancelled, deleted, taken over or out of time.
"""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy.exc import SQLAlchemyError

from labelflip.errors import LabelflipError
from labelflip.wire import JobRequest
from labelflip_worker.errors import CrashError, InternalError, OutageError, StorageFullError, public_error
from labelflip_worker.logs import log, log_event, logging_with
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import Store, attempts
from labelflip_worker.store.attempts import Attempt
from labelflip_worker.store.discards import remove_now
from labelflip_worker.store.files import ranking_file
from labelflip_worker.store.reserve import using_reserve
from labelflip_worker.tasks.jobs import RETRY_SECONDS, compute_job


@dataclass
class Shutdown:
    """Set from a signal handler, so it takes no lock."""

    grace_seconds: float
    deadline: float | None = None

    def begin(self) -> None:
        """Starts the grace period, unless it has started already."""
        if self.deadline is None:
            self.deadline = time.monotonic() + self.grace_seconds

    def begin_on_signal(self) -> None:
        """Has SIGTERM and SIGINT start the grace period."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.begin())

    @property
    def has_begun(self) -> bool:
        return self.deadline is not None

    @property
    def is_due(self) -> bool:
        return self.deadline is not None and time.monotonic() >= self.deadline


class _StopAttemptError(LabelflipError):
    pass


def run_attempt(
    store: Store,
    runner: Runner,
    shutdown: Shutdown,
    attempt: Attempt,
    request: JobRequest,
    *,
    is_inline: bool = False,
    on_beat: Callable[[], None] = lambda: None,
) -> LabelflipError | None:
    """Has the runner compute the job, and stores the outcome. Returns the error if there was one.

    It waits out an outage of either store, unless a caller is waiting for it inline.
    """
    is_heard = True

    def watch(stage: str, fraction: float) -> None:
        nonlocal is_heard
        try:
            if shutdown.is_due or not attempts.beat(store, attempt, stage, fraction):
                raise _StopAttemptError("stopped", "The attempt was stopped.")
            is_heard = True
            on_beat()
        except SQLAlchemyError:
            if is_heard:  # One line for each outage.
                log.warning("heartbeat not stored", exc_info=True)
            is_heard = False

    def patiently[T](change: Callable[[], T]) -> T:
        while True:
            try:
                return change()
            except SQLAlchemyError as error:
                if is_inline or shutdown.is_due or not isinstance(public_error(error), OutageError):
                    raise
            time.sleep(RETRY_SECONDS)

    ranking = ranking_file(attempt.job_id, attempt.number)
    task = partial(compute_job, store.files, request, store.settings.limits, ranking, not is_inline)
    with logging_with(job_id=attempt.job_id, attempt=attempt.number):
        log_event("job started", method=request.method)
        try:
            if not patiently(partial(attempts.publish, store, attempt, *runner.call(task, watch))):
                remove_now(store, [ranking])
            return None
        except LabelflipError as error:
            cause = error
        except SQLAlchemyError as error:
            if not isinstance(cause := public_error(error), StorageFullError):
                raise  # The commit may have gone through, so the ranking must stay.
        remove_now(store, [ranking])
        record = partial(_record_failure, store, shutdown, attempt, cause)
        patiently(partial(using_reserve, store, record))
        return cause


def _record_failure(store: Store, shutdown: Shutdown, attempt: Attempt, error: LabelflipError) -> None:
    if isinstance(error, _StopAttemptError | OutageError) or (
        isinstance(error, CrashError) and shutdown.has_begun
    ):
        log_event("job stopped")
        attempts.hand_back(store, attempt)
    elif isinstance(error, CrashError | InternalError):  # The machine may do better next time.
        attempts.record_crash(store, attempt, error)
    else:
        attempts.record_failure(store, attempt, error)

"""A warm child process that does table work, so that its parent stays responsive and can stop it at once.

The child opens no database connection and dies with its parent.
"""

import logging
import multiprocessing
import os
import resource
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, cast

import psutil

from labelflip.errors import LabelflipError, LimitError
from labelflip.progress import OnStage
from labelflip_worker.errors import CrashError, TimeLimitError, public_error, too_much_memory
from labelflip_worker.logs import configure_logging, log, log_context, log_event, logging_with
from labelflip_worker.processes.forking import process_context
from labelflip_worker.settings import Settings
from labelflip_worker.tasks.jobs import WAITING_FOR_STORAGE

TICK_SECONDS = 0.25
PROGRESS_SECONDS = 0.05
MEMORY_SECONDS = 0.05
# Status polls and heartbeats go before arithmetic, and work that somebody waits for before queued jobs.
NICENESS, QUEUED_NICENESS = 5, 12
# A process that has grown past this is replaced, which is the one sure way to give memory back.
MAX_KEPT_BYTES = 768 * 2**20
MAX_REVIEWING_BYTES = 2 * 2**30  # A review's next call comes soon, and would have to fit its model again.


class Runner:
    """Runs one call at a time."""

    def __init__(self, settings: Settings, scratch: Path, niceness: int = NICENESS) -> None:
        self._settings, self._niceness = settings, niceness
        self._scratch = scratch / secrets.token_hex(8)
        self._child: tuple[BaseProcess, Connection] | None = None
        self._peak_bytes = 0
        self._closed = False
        self._lock = threading.Lock()

    def call[T](self, task: Callable[[], T], watch: OnStage | None = None) -> T:
        """Returns `task()`, or raises LabelflipError. The task must pickle, as a function's `partial` does.

        With `watch`, the task is given a `progress` argument, and `watch` is told the latest progress every
        TICK_SECONDS. If it raises, the task is killed.
        """
        process, pipe = self.start()
        has_cached_much = self._peak_bytes > self._settings.max_memory_bytes / 8
        try:
            kind, value, self._peak_bytes = self._exchange(process, pipe, task, watch)
        except BaseException as error:
            self.stop()
            if has_cached_much and isinstance(error, LimitError):  # The memory may not have been this task's.
                return self.call(task, watch)
            raise
        if kind == "error":
            raise value
        return cast(T, value)

    def start(self) -> tuple[BaseProcess, Connection]:
        """The child and its pipe. A new child is started unless a live one is waiting."""
        with self._lock:
            if self._closed:
                raise CrashError("shutting_down", "The server is shutting down. Try again.")
            if self._child is None or self._child[1].poll():  # An idle child says nothing unless it has died.
                self._kill()
                context = process_context()
                pipe, child_pipe = context.Pipe()
                process = context.Process(
                    target=_serve,
                    args=(child_pipe, self._scratch, self._settings.log_level, self._niceness),
                    daemon=True,
                )
                with child_pipe:
                    process.start()
                self._child = process, pipe
                log_event("process started", logging.DEBUG, child_pid=process.pid)
            return self._child

    @property
    def is_large(self) -> bool:
        return self._peak_bytes > MAX_KEPT_BYTES

    def release_memory(self, *, in_review: bool = False) -> None:
        """Ends a child that has grown large. The next call starts another."""
        if self._peak_bytes > (MAX_REVIEWING_BYTES if in_review else MAX_KEPT_BYTES):
            self.stop()

    def close(self) -> None:
        """Also ends a call that another thread is waiting on."""
        with self._lock:
            self._closed = True
            if self._child is not None:
                self._child[0].kill()

    def _exchange(
        self, process: BaseProcess, pipe: Connection, task: Callable[[], object], watch: OnStage | None
    ) -> tuple[str, Any, int]:
        seconds = self._settings.max_job_seconds
        deadline, tick = time.monotonic() + seconds, time.monotonic() + TICK_SECONDS
        progress = ("starting", 0.0)
        request = (task, watch is not None, dict(log_context.get()))
        with _reporting_death(process):
            pipe.send(request)
        while True:
            with _reporting_death(process):
                message = pipe.recv() if pipe.poll(MEMORY_SECONDS) else None
            if message is not None:
                if message[0] != "progress":
                    return cast(tuple[str, Any, int], message)
                progress = message[1:]
            with suppress(psutil.NoSuchProcess):
                if psutil.Process(process.pid).memory_info().rss > self._settings.max_memory_bytes:
                    raise too_much_memory(self._settings.max_memory_bytes)
            if time.monotonic() > deadline:
                raise TimeLimitError(
                    "time_limit",
                    f"The work was stopped after {seconds:g} seconds, the server's limit. Use fewer rows or "
                    "columns or a faster method, or raise LABELFLIP_MAX_JOB_SECONDS.",
                )
            if time.monotonic() >= tick:
                if watch is not None:
                    watch(*progress)
                if progress[0] == WAITING_FOR_STORAGE:
                    deadline += time.monotonic() - tick + TICK_SECONDS
                tick = time.monotonic() + TICK_SECONDS

    def stop(self) -> None:
        """Ends an idle child. The next call starts another."""
        with self._lock:
            self._kill()

    def _kill(self) -> None:
        if self._child is None:
            return
        process, pipe = self._child
        self._child, self._peak_bytes = None, 0
        process.kill()
        process.join()
        process.close()
        pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


@contextmanager
def _reporting_death(process: BaseProcess) -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError) as error:
        process.join(1)
        cause = (
            "The process was killed, which usually means that the machine ran out of memory."
            if process.exitcode == -signal.SIGKILL
            else f"The process ended with status {process.exitcode}."
        )
        raise CrashError("worker_lost", cause) from error


def _serve(pipe: Connection, scratch: Path, log_level: str, niceness: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent decides.
    os.nice(niceness)
    configure_logging(log_level)
    tempfile.tempdir = str(scratch)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            task, reports_progress, log_fields = pipe.recv()
            with suppress(OSError):  # On a full disk, work that needs no temporary file can still be done.
                scratch.mkdir(exist_ok=True)
            with logging_with(**log_fields):
                reply = _perform(partial(task, progress=_progress_sender(pipe)) if reports_progress else task)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            pipe.send((*reply, peak if sys.platform == "darwin" else peak * 1024))


def _perform(task: Callable[[], object]) -> tuple[str, object]:
    try:
        return "value", task()
    except LabelflipError as error:
        return "error", error
    except MemoryError:
        return "error", CrashError("worker_lost", "The process ran out of memory.")
    except Exception as error:
        log.exception("task failed")
        return "error", public_error(error)


def _progress_sender(pipe: Connection) -> OnStage:
    lock = threading.Lock()
    last_stage, next_time = "", 0.0

    def send(stage: str, fraction: float) -> None:
        nonlocal last_stage, next_time
        with lock:
            if stage != last_stage or time.monotonic() >= next_time:
                last_stage, next_time = stage, time.monotonic() + PROGRESS_SECONDS
                pipe.send(("progress", stage, float(fraction)))

    return send


def _die_with_parent() -> None:
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)

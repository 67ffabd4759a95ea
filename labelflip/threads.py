"""Runs tasks side by side on the cores that are idle, each on one BLAS thread.

Our matrix products are too thin for BLAS to split, and its spinning threads slow every other job on the
machine. One BLAS thread also means that rounding, and so the ranking, does not depend on the core count.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
import scipy.linalg  # noqa: F401  # SciPy brings its own BLAS, which must be loaded to be limited.
from threadpoolctl import ThreadpoolController

_MAX_THREADS = 8
_lock = Lock()
_limit = ExitStack()
_holders = 0
_calls: set[_Call[Any, Any]] = set()  # of `in_parallel`, while they last


@cache
def _blas() -> tuple[ThreadpoolController, int]:
    """The BLAS libraries, and how many threads to use: the process's cores, or OMP_NUM_THREADS if fewer."""
    libraries = ThreadpoolController().select(user_api="blas")
    # Only Polars' count heeds a container's quota. On macOS, no BLAS shows itself here at all.
    counts: list[int] = [pl.thread_pool_size(), *(library["num_threads"] for library in libraries.info())]
    return libraries, min(*counts, _MAX_THREADS)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limits BLAS to one thread while models are fitted, until the last of several callers leaves."""
    global _holders
    # glibc hands freed memory back to the system unless it has seen a block this large freed. Faulting each
    # pass's temporaries in again would take a third of the time. The block is never touched, so it is free.
    np.empty(30_000_000, dtype=np.uint8)
    with _lock:
        if _holders == 0:
            _limit.enter_context(_blas()[0].limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


def side_by_side[Answer, Other](
    first: Callable[[], Answer], second: Callable[[], Other], *, worthwhile: bool
) -> tuple[Answer, Other]:
    """The answers of two tasks, which run at once if that is `worthwhile`."""
    tasks: list[Callable[[], Any]] = [first, second]
    one, other = in_parallel(lambda task: task(), tasks, worthwhile=worthwhile)
    return one, other


def thread_count() -> int:
    """How many tasks run at once."""
    return _blas()[1]


def in_parallel[Item, Answer](
    task: Callable[[Item], Answer], items: Sequence[Item], *, worthwhile: bool
) -> list[Answer]:
    """The task's answer for each item, on threads if that is `worthwhile`: small tasks hold the GIL.

    Calls may nest. The caller works through the items, and brings in a helper whenever a core is idle.
    """
    if len(items) < 2 or not worthwhile:
        return [task(item) for item in items]
    call = _Call(task, deque(enumerate(items)), ThreadPoolExecutor(len(items)))
    try:
        _calls.add(call)
        with call.pool:
            call.work("caller")
            for helper in call.helpers:
                helper.result()
    finally:
        _calls.discard(call)
    return [call.answers[at] for at in range(len(items))]


@dataclass(eq=False)
class _Call[Item, Answer]:
    task: Callable[[Item], Answer]
    waiting: deque[tuple[int, Item]]
    pool: ThreadPoolExecutor
    answers: dict[int, Answer] = field(default_factory=dict)
    helpers: list[Future[None]] = field(default_factory=list)
    working: set[object] = field(default_factory=lambda: {"caller"})

    def work(self, worker: object) -> None:
        try:
            while True:
                with _lock:
                    if not self.waiting:
                        return
                    at, item = self.waiting.popleft()
                    if self.waiting and _busy_cores() < thread_count():
                        self.working.add(helper := object())
                        self.helpers.append(self.pool.submit(self.work, helper))
                self.answers[at] = self.task(item)
        finally:
            with _lock:
                self.waiting.clear()  # After an error, no more items are begun.
                self.working.discard(worker)


def _busy_cores() -> int:
    """One to begin with, and what each call adds to its caller's. A caller that only waits lends its own."""
    return 1 + sum(len(call.working) - 1 for call in _calls.copy())

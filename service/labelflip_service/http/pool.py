"""The child processes that do a request's table work, so that the API process itself only ever waits."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from labelflip_service.http.shares import Shares
from labelflip_worker.processes.runner import Runner
from labelflip_worker.settings import Settings

ACTIVE_SECONDS = 10


class RunnerPool:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._places = Shares(settings.max_table_requests, "tables in hand")
        self._processes, self._held = settings.request_processes, Counter[str]()
        self._last_asked: dict[str, float] = {}
        # The second half serves tenants who find the first in others' hands. Each starts when first needed.
        self._runners = [Runner(settings, scratch) for _ in range(2 * settings.request_processes)]
        self._runners[-1].start()
        # Last in, first out: the next request gets the process that has just cached its table.
        self._idle = list(self._runners)
        self._waiting: dict[asyncio.Future[Runner], str] = {}

    def place(self, tenant: str) -> AbstractContextManager[None]:
        """One of a bounded number of places, to hold while receiving a table or waiting for a process."""
        return self._places.hold(tenant)

    async def borrow[T](self, tenant: str, work: Callable[[Runner], T], *, in_review: bool = False) -> T:
        """Calls `work` in a thread once the tenant has a process. The caller holds a place.

        One process may stay large, if its last work was `in_review`.
        """

        def work_and_tidy(runner: Runner) -> T:
            try:
                return work(runner)
            finally:
                is_alone = not any(other.is_large for other in self._runners if other is not runner)
                runner.release_memory(in_review=in_review and is_alone)

        self._waiting[lent := asyncio.get_running_loop().create_future()] = tenant
        self._last_asked[tenant] = time.monotonic()
        self._lend()
        try:
            return await run_in_threadpool(work_and_tidy, await asyncio.shield(lent))
        finally:
            if self._waiting.pop(lent, None) is None:
                self._held -= Counter([tenant])
                self._idle.append(lent.result())
                self._lend()

    async def run[T](self, tenant: str, work: Callable[[Runner], T], *, in_review: bool = False) -> T:
        """As `borrow`, for a caller that holds no place yet."""
        with self.place(tenant):
            return await self.borrow(tenant, work, in_review=in_review)

    async def call[T](self, tenant: str, task: Callable[[], T]) -> T:
        """Returns `task()`, computed in a child process. See Runner.call."""
        return await self.run(tenant, lambda runner: runner.call(task))

    def close(self) -> None:
        """Ends the child processes."""
        for runner in self._runners:
            runner.close()

    def _lend(self) -> None:
        """To the tenants that hold the fewest, and among them to the request that has waited longest."""
        # A tenant's share is kept free between its requests, or they would find every core busy.
        recent = {name for name, at in self._last_asked.items() if at > time.monotonic() - ACTIVE_SECONDS}
        tenants = len({*recent, *self._held, *self._waiting.values()})
        while self._idle and self._waiting:
            lent = min(self._waiting, key=lambda each: self._held[self._waiting[each]])
            if self._held[self._waiting[lent]] >= self._processes / tenants:
                return
            self._held[self._waiting.pop(lent)] += 1
            lent.set_result(self._idle.pop())

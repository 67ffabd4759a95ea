"""The child processes that do a request's table work, so that the API process itself only ever waits."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from labelflip_service.http.errors import RETRY_SOON, HttpError
from labelflip_worker.processes.runner import Runner
from labelflip_worker.settings import Settings

T = TypeVar("T")


class RunnerPool:
    def __init__(self, settings: Settings, scratch: Path) -> None:
        self._runners = [Runner(settings, scratch) for _ in range(settings.request_processes)]
        self._runners[-1].start()  # The others start when they are first needed.
        # Last in, first out: the next request gets the process that has just cached its table.
        self._idle = asyncio.LifoQueue[Runner]()
        for runner in self._runners:
            self._idle.put_nowait(runner)
        self._free_places = settings.max_table_requests

    @contextmanager
    def place(self) -> Iterator[None]:
        """One of a bounded number of places, to hold while receiving a table or waiting for a process."""
        if self._free_places == 0:
            raise HttpError(
                503, "busy", "The service has too many tables in hand. Try again shortly.", RETRY_SOON
            )
        self._free_places -= 1
        try:
            yield
        finally:
            self._free_places += 1

    async def borrow(self, work: Callable[[Runner], T], *, in_review: bool = False) -> T:
        """Calls `work` in a thread once a process is free. The caller holds a place.

        One process may stay large, if its last work was `in_review`.
        """

        def work_and_tidy() -> T:
            try:
                return work(runner)
            finally:
                is_alone = not any(other.is_large for other in self._runners if other is not runner)
                runner.release_memory(in_review=in_review and is_alone)

        runner = await self._idle.get()
        try:
            return await run_in_threadpool(work_and_tidy)
        finally:
            self._idle.put_nowait(runner)

    async def run(self, work: Callable[[Runner], T], *, in_review: bool = False) -> T:
        """As `borrow`, for a caller that holds no place yet."""
        with self.place():
            return await self.borrow(work, in_review=in_review)

    async def call(self, task: Callable[[], T]) -> T:
        """Returns `task()`, computed in a child process. See Runner.call."""
        return await self.run(lambda runner: runner.call(task))

    def close(self) -> None:
        """Ends the child processes."""
        for runner in self._runners:
            runner.close()

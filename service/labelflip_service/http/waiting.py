"""`Prefer: wait`. One query serves all who wait, and they hold no thread.

It asks the database rather than Redis, so it works the same wherever the job ends and whatever is down.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from starlette.concurrency import run_in_threadpool

from labelflip_worker.logs import log
from labelflip_worker.processes.run_job import Shutdown
from labelflip_worker.store import Store
from labelflip_worker.store.jobs import unfinished_among

POLL_SECONDS = 0.015
# Polling takes a core's time from the jobs, so it slows as a wait goes on, to this share of the wait so far.
POLL_SHARE = 0.08
MAX_POLL_SECONDS = 0.12
HANG_UP_CHECK_SECONDS = 1


class JobWaiter:
    def __init__(self, store: Store, shutdown: Shutdown) -> None:
        self._store = store
        self._shutdown = shutdown
        self._waiting: dict[asyncio.Future[None], str] = {}
        self._poller: asyncio.Task[None] | None = None
        self._last_arrival = 0.0

    async def wait(self, job_id: str, deadline: float, has_hung_up: Callable[[], Awaitable[bool]]) -> None:
        """Returns when the job ends or is deleted, at the deadline (`time.monotonic`), or at shutdown."""
        ended = asyncio.get_running_loop().create_future()
        self._waiting[ended] = job_id
        self._last_arrival = time.monotonic()
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            while not ended.done() and (left := deadline - time.monotonic()) > 0 and not await has_hung_up():
                await asyncio.wait([ended], timeout=min(left, HANG_UP_CHECK_SECONDS))
        finally:
            self._waiting.pop(ended, None)

    async def _poll(self) -> None:
        while waiting := dict(self._waiting):
            try:
                unfinished = await run_in_threadpool(unfinished_among, self._store, set(waiting.values()))
            except Exception:
                log.warning("waiting ended early", exc_info=True)
                unfinished = set()
            for ended, job_id in waiting.items():
                if job_id not in unfinished or self._shutdown.has_begun:
                    self._waiting.pop(ended, None)
                    ended.set_result(None)
            await self._pause()

    async def _pause(self) -> None:
        arrival, started = self._last_arrival, time.monotonic()
        until = started + min(MAX_POLL_SECONDS, POLL_SHARE * (started - arrival)) - POLL_SECONDS
        await asyncio.sleep(POLL_SECONDS)
        while self._last_arrival == arrival and time.monotonic() < until:
            await asyncio.sleep(POLL_SECONDS)

"""The running parts of one API process."""

import asyncio
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from anyio import CapacityLimiter, to_thread

from labelflip_service.http.access import Keys, load_keys
from labelflip_service.http.metrics import Metrics
from labelflip_service.http.pool import RunnerPool
from labelflip_service.http.waiting import JobWaiter
from labelflip_worker.processes.run_job import Shutdown
from labelflip_worker.queues import JobQueue
from labelflip_worker.queues.local import LocalQueue
from labelflip_worker.queues.rq import RedisQueue
from labelflip_worker.queues.upkeep import upkeep
from labelflip_worker.scratch import scratch_folder
from labelflip_worker.settings import Settings
from labelflip_worker.store import Store, open_store


@dataclass(frozen=True)
class Service:
    settings: Settings
    keys: Keys
    store: Store
    queue: JobQueue
    pool: RunnerPool
    waiter: JobWaiter
    metrics: Metrics
    shutdown: Shutdown
    scratch: Path
    large_bodies: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    _turns: dict[str, CapacityLimiter] = field(
        default_factory=lambda: defaultdict(lambda: CapacityLimiter(2))
    )

    async def in_turn[T](self, tenant: str, work: Callable[[], T]) -> T:
        """For work in this process that may hold a large result. A tenant gets two threads for it."""
        return await to_thread.run_sync(work, limiter=self._turns[tenant])

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """An empty file that is removed when the block ends."""
        with tempfile.NamedTemporaryFile(dir=self.scratch) as file:
            yield Path(file.name)


@contextmanager
def open_service(settings: Settings, host: str, shutdown: Shutdown) -> Iterator[Service]:
    """Starts the store, the queue, the child processes and the upkeep, and stops them after the block."""
    keys = load_keys(settings, host)
    with open_store(settings) as store, scratch_folder(settings.data_dir) as scratch:
        queue = (
            RedisQueue(settings.redis_url.get_secret_value())
            if settings.redis_url
            else LocalQueue(store, scratch, shutdown)
        )
        with closing(queue), closing(RunnerPool(settings, scratch)) as pool, upkeep(store, queue):
            waiter, metrics = JobWaiter(store, shutdown), Metrics(store)
            yield Service(settings, keys, store, queue, pool, waiter, metrics, shutdown, scratch)

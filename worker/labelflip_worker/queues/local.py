"""The queue for a machine without Redis: workers inside the API's own process tree."""

import threading
from collections import deque
from contextlib import closing
from pathlib import Path

from labelflip_worker.processes.run_job import Shutdown
from labelflip_worker.processes.workplace import Workplace
from labelflip_worker.store import Store


class LocalQueue:
    def __init__(self, store: Store, scratch: Path, shutdown: Shutdown) -> None:
        self._shutdown = shutdown
        self._ids: deque[str] = deque()
        self._changed = threading.Condition()
        self._threads = [
            threading.Thread(target=self._work, args=(Workplace(store, scratch, shutdown),), daemon=True)
            for _ in range(store.settings.local_workers)
        ]
        for thread in self._threads:
            thread.start()

    def put(self, job_id: str) -> None:
        with self._changed:
            self._ids.append(job_id)
            self._changed.notify()

    def waiting(self) -> set[str]:
        with self._changed:
            return set(self._ids)

    def close(self) -> None:
        """Running jobs get the grace period to finish, and are then handed back."""
        self._shutdown.begin()
        with self._changed:
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _work(self, workplace: Workplace) -> None:
        with closing(workplace):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._ids or self._shutdown.has_begun)
                    if self._shutdown.has_begun:
                        return
                    self._ids.popleft()
                workplace.run_next()

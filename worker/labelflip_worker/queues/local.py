"""The queue for a machine without Redis: workers inside the API's own process tree."""

import threading
from collections import deque
from pathlib import Path

from labelflip_worker.processes.run_job import Shutdown, run_job
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import Store


class LocalQueue:
    def __init__(self, store: Store, scratch: Path, shutdown: Shutdown) -> None:
        self._store = store
        self._shutdown = shutdown
        self._ids: deque[str] = deque()
        self._changed = threading.Condition()
        self._runners = [Runner(store.settings, scratch) for _ in range(store.settings.local_workers)]
        self._threads = [
            threading.Thread(target=self._work, args=(runner,), daemon=True) for runner in self._runners
        ]
        for runner, thread in zip(self._runners, self._threads, strict=True):
            runner.start()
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
        for runner, thread in zip(self._runners, self._threads, strict=True):
            thread.join()
            runner.close()

    def _work(self, runner: Runner) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._ids or self._shutdown.has_begun)
                if self._shutdown.has_begun:
                    return
                job_id = self._ids.popleft()
            run_job(self._store, runner, self._shutdown, job_id)

"""One worker's capacity: a job at a time, and beside it a few small jobs of other tenants."""

import threading
from contextlib import closing
from pathlib import Path

from labelflip_worker.logs import log
from labelflip_worker.processes.run_job import Shutdown, run_attempt
from labelflip_worker.processes.runner import QUEUED_NICENESS, Runner
from labelflip_worker.store import Store
from labelflip_worker.store.turns import Turn, take_turn

MAX_GUESTS = 3


class Workplace:
    def __init__(self, store: Store, scratch: Path, shutdown: Shutdown) -> None:
        self._store, self._scratch, self._shutdown = store, scratch, shutdown
        self._runner = Runner(store.settings, scratch, QUEUED_NICENESS)
        self._runner.start()
        self._guests: dict[str, threading.Thread] = {}  # by tenant

    def run_next(self) -> None:
        """Runs the job whose turn it is, and never raises. If its outcome is lost, its lease runs out."""
        try:
            if turn := take_turn(self._store):
                run_attempt(
                    self._store,
                    self._runner,
                    self._shutdown,
                    turn.attempt,
                    turn.request,
                    on_beat=lambda: self._invite(turn.tenant),
                )
            self._runner.release_memory()
        except Exception:
            log.exception("job outcome not stored")

    def close(self) -> None:
        """Waits for the small jobs, which end or are handed back when the grace period does."""
        for guest in self._guests.values():
            guest.join()
        self._runner.close()

    def _invite(self, host: str) -> None:
        self._guests = {tenant: guest for tenant, guest in self._guests.items() if guest.is_alive()}
        if len(self._guests) >= MAX_GUESTS or self._shutdown.has_begun:
            return
        if turn := take_turn(self._store, small_unless_of=[host, *self._guests]):
            self._guests[turn.tenant] = threading.Thread(target=self._entertain, args=(turn,), daemon=True)
            self._guests[turn.tenant].start()

    def _entertain(self, turn: Turn) -> None:
        try:
            with closing(Runner(self._store.settings, self._scratch)) as runner:
                run_attempt(self._store, runner, self._shutdown, turn.attempt, turn.request)
                runner.stop()
        except Exception:
            log.exception("job outcome not stored")

"""Queues of job ids. They may lose or repeat an id: the database is the truth, and upkeep.py repairs them."""

from typing import Protocol


class JobQueue(Protocol):
    def put(self, job_id: str) -> None:
        """Adds an id for a worker to take."""

    def waiting(self) -> set[str]:
        """The ids that no worker has taken yet. Raises if the queue does not answer."""

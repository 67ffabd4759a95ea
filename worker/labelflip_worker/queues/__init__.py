"""Queues of job ids. An id only wakes a worker, which then asks the database whose turn it is.

They may lose or repeat an id, and upkeep.py repairs them.
"""

from typing import Protocol


class JobQueue(Protocol):
    def put(self, job_id: str) -> None:
        """Adds an id for a worker to take."""

    def waiting(self) -> set[str]:
        """The ids that no worker has taken yet. Raises if the queue cannot take another."""

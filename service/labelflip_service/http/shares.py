"""Sharing a bounded number of slots between tenants."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from labelflip_service.http.errors import RETRY_SOON, HttpError


class Shares:
    """One tenant alone may take up to the limit. The others then still get an equal share of it, on top."""

    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._held = Counter[str | None]()

    @contextmanager
    def hold(self, tenant: str | None) -> Iterator[None]:
        """Takes a slot for the block, or refuses the request."""
        share = self._limit / (len(self._held) + (tenant not in self._held))
        if self._held.total() >= self._limit and self._held[tenant] >= share:
            raise HttpError(
                503, "busy", f"The service has too many {self._what}. Try again shortly.", RETRY_SOON
            )
        self._held[tenant] += 1
        try:
            yield
        finally:
            self._held -= Counter([tenant])

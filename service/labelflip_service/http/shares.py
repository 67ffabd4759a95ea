"""Sharing something scarce between tenants."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from labelflip_service.http.errors import RETRY_SOON, HttpError


class Shares:
    """One tenant alone may take up to the limit. The others then still get an equal share of it, on top."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = Counter[str | None]()

    def admits(self, tenant: str | None) -> bool:
        """Whether the tenant may take one more."""
        tenants = len(self.held) + (tenant not in self.held)
        return self.held.total() < self.limit or self.held[tenant] < self.limit / tenants

    def take(self, tenant: str | None) -> None:
        self.held[tenant] += 1

    def give_back(self, tenant: str | None) -> None:
        self.held -= Counter([tenant])

    @contextmanager
    def hold(self, tenant: str | None, what: str) -> Iterator[None]:
        """Takes one for the block, or refuses the request."""
        if not self.admits(tenant):
            raise HttpError(503, "busy", f"The service has too many {what}. Try again shortly.", RETRY_SOON)
        self.take(tenant)
        try:
            yield
        finally:
            self.give_back(tenant)

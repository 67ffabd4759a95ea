"""The Idempotency-Key header."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request
from starlette.concurrency import run_in_threadpool

from labelflip_worker.store import Store
from labelflip_worker.store.idempotency import IdempotencyKey, KeyTakenError, find_resource

KeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Makes the request safe to repeat: the same key and request give the same resource.",
    ),
]


async def create_once(
    request: Request,
    header: str | None,
    content: str,
    create: Callable[[IdempotencyKey | None], Awaitable[str]],
) -> str:
    """The id of a new resource, or of the one that this key has already made.

    `content` is whatever makes two requests the same; it leaves defaults out, so that a key survives an
    upgrade that adds a field. `create` calls `record_key` in the transaction that stores the resource.
    """
    if header is None:
        return await create(None)
    store: Store = request.app.state.service.store
    fingerprint = hashlib.sha256(json.dumps([request.scope["path"], content]).encode()).hexdigest()
    key = IdempotencyKey(request.state.tenant, header, fingerprint)

    def find() -> str | None:
        with store.database.read() as connection:
            return find_resource(connection, key)

    while (resource_id := await run_in_threadpool(find)) is None:
        with suppress(KeyTakenError):
            return await create(key)
    return resource_id

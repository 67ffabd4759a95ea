"""The Idempotency-Key header."""

import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Header, Request
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from labelflip_worker.store.idempotency import IdempotencyKey, KeyTakenError, find_resource

Create = Callable[[IdempotencyKey | None], Awaitable[str]]
_HELP = "Makes the request safe to repeat: the same key and request give the same resource."
_HEADER = Header(alias="Idempotency-Key", min_length=1, max_length=255, description=_HELP)


async def _once(request: Request, header: Annotated[str | None, _HEADER] = None) -> object:
    async def create_once(content: BaseModel | str, create: Create) -> str:
        if header is None:
            return await create(None)
        # Defaults are left out, so that a key survives an upgrade that adds a field.
        text = content if isinstance(content, str) else content.model_dump_json(exclude_defaults=True)
        fingerprint = hashlib.sha256(json.dumps([request.scope["path"], text]).encode()).hexdigest()
        store = request.app.state.service.store
        key = IdempotencyKey(request.state.tenant, header, fingerprint)
        while (resource_id := await run_in_threadpool(find_resource, store, key)) is None:
            with suppress(KeyTakenError):
                return await create(key)
        return resource_id

    return create_once


# Given whatever makes two requests the same, it gives the id of a new resource, or of the one that this key
# has already made. `Create` must call `record_key` in the transaction that stores the resource.
CreateOnce = Annotated[Callable[[BaseModel | str, Create], Awaitable[str]], Depends(_once)]

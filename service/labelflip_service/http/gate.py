"""What every request passes through: an id, the key check, the limits, and a line in the log."""

import asyncio
import logging
import re
import secrets
import time
from contextlib import AbstractContextManager, nullcontext
from http import HTTPMethod

from fastapi import Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from labelflip_service.http.access import SIGN_IN, identify
from labelflip_service.http.errors import HttpError, problem_response
from labelflip_service.http.service import Service
from labelflip_service.http.shares import Shares
from labelflip_worker.logs import log, log_event, logging_with
from labelflip_worker.store.owned import ID_PATTERN

PROBES = ("/healthz", "/readyz")
DOCS_ASSETS = "/docs/assets"
# Anything else needs a key, so a new route is closed unless it is listed here.
PUBLIC_PATHS = (*PROBES, "/docs", "/openapi.json", SIGN_IN)


class Gate:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service: Service = scope["app"].state.service
        given_id = Headers(scope=scope).get("x-request-id", "")
        request_id = given_id if re.fullmatch(r"[A-Za-z0-9._-]{1,64}", given_id) else secrets.token_hex(8)
        started, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Request-ID"] = request_id
                headers["X-Content-Type-Options"] = "nosniff"
                headers["X-Frame-Options"] = "DENY"  # A signed-in browser can act through /docs too.
                if status == 204:  # FastAPI calls even an absent body JSON.
                    del headers["Content-Type"]
                if not _is_public(scope["path"]) or scope["path"] == SIGN_IN:
                    headers["Cache-Control"] = "no-store"
            await send(message)

        with logging_with(request_id=request_id):
            try:
                with _admitted(service, scope):
                    await self._app(scope, _limited(service, scope, receive), send_with_headers)
            except Exception as error:
                if status:
                    log.exception("response broken off")
                else:
                    await problem_response(Request(scope), error)(scope, receive, send_with_headers)
            finally:
                _record(service, scope, status, time.perf_counter() - started)


def _admitted(service: Service, scope: Scope) -> AbstractContextManager[None]:
    state = scope.setdefault("state", {})
    state["max_body_bytes"] = service.settings.max_request_bytes
    state["tenant"] = identify(service.keys, Request(scope), public=_is_public(scope["path"]))
    requests: Shares = scope["app"].state.requests
    return nullcontext() if scope["path"] in PROBES else requests.hold(state["tenant"])


def _is_public(path: str) -> bool:
    return path in PUBLIC_PATHS or path.startswith(f"{DOCS_ASSETS}/")


def _limited(service: Service, scope: Scope, receive: Receive) -> Receive:
    """A route that streams its body may first raise `request.state.max_body_bytes`."""
    declared = int(Headers(scope=scope).get("content-length", 0))
    received, finished = 0, False

    def check(size: int) -> None:
        if size > (limit := scope["state"]["max_body_bytes"]):
            raise HttpError(
                413,
                "body_too_large",
                f"The request's body is over {limit:,} bytes. /v1/limits has the limits.",
            )

    async def limited_receive() -> Message:
        nonlocal received, finished
        if finished:  # All that is left to hear of is a disconnection.
            return await receive()
        check(declared)
        try:
            async with asyncio.timeout(service.settings.max_stall_seconds):
                message = await receive()
        except TimeoutError:
            raise HttpError(
                408,
                "body_stalled",
                "The request's body stopped arriving. Send it again.",
                {"Connection": "close"},
            ) from None
        received += len(message.get("body", b""))
        finished = not message.get("more_body")
        check(received)
        return message

    return limited_receive


def _record(service: Service, scope: Scope, status: int, seconds: float) -> None:
    # The route's pattern stands for the path: what callers type may be anything, and has no bound.
    route = getattr(scope.get("route"), "path", "other")
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    service.metrics.request_seconds.labels(method, route, status).observe(seconds)
    ids = {
        name: value
        for name, value in scope.get("path_params", {}).items()
        if ID_PATTERN.fullmatch(str(value))
    }
    log_event(
        "request",
        logging.DEBUG if route in PROBES and status == 200 else logging.INFO,
        method=method,
        route=route,
        status=status,
        seconds=round(seconds, 4),
        tenant=scope["state"].get("tenant"),
        **ids,
    )

"""What every router shares: the service, the tenant, strict JSON and common errors."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic_core import from_json

from labelflip_service.http.errors import HttpError, documented
from labelflip_service.http.service import Service

LARGE_BODY_BYTES = 2**17


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _tenant(request: Request) -> str:
    return str(request.state.tenant)


CurrentService = Annotated[Service, Depends(_service)]
Tenant = Annotated[str, Depends(_tenant)]


class _StrictJsonRequest(Request):
    async def json(self) -> Any:
        """Python's own parser lets through NaN, half a surrogate pair and endless nesting."""
        try:
            return from_json((await self.body()).decode("utf-8-sig"), allow_inf_nan=False)
        except ValueError as error:
            raise HttpError(400, "invalid_json", f"The body is not valid JSON: {error}.") from error


class _StrictJsonRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            request = _StrictJsonRequest(request.scope, request.receive)
            if self.body_field is None or len(await request.body()) < LARGE_BODY_BYTES:
                return await handle(request)
            # Once parsed it takes fifty times its size, and this process's time, so a tenant's go one by one.
            async with request.app.state.service.large_bodies[request.state.tenant]:
                return await handle(request)

        return handle_strictly


def api_router(*tags: str) -> APIRouter:
    """For routes that need a key. A route's function name is its operation id, which clients depend on."""
    # The gate checks the key, before any body is read. This only puts it in the schema.
    key = HTTPBearer(scheme_name="ApiKey", auto_error=False)
    return APIRouter(
        tags=[*tags],
        route_class=_StrictJsonRoute,
        dependencies=[Depends(key)],
        responses=documented(400, 401, 403, 422, 503),
    )

"""What every router shares: the service, the tenant, strict JSON and common errors."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic_core import from_json

from labelflip_service.http.errors import HttpError, documented
from labelflip_service.http.service import Service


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
            return await handle(_StrictJsonRequest(request.scope, request.receive))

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

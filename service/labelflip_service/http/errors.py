"""Every error, as an RFC 9457 problem document."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from labelflip.errors import ConflictError, InputError, LabelflipError, LimitError, ModelError, NotFoundError
from labelflip.wire import FieldError, ProblemDocument
from labelflip_service.http.front.pages import problem_page, wants_page
from labelflip_worker import errors
from labelflip_worker.logs import log, log_context

Problem = tuple[ProblemDocument, Mapping[str, str]]

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "2"}
MAX_LISTED_FIELDS = 10
STATUSES: dict[type[LabelflipError], int] = {
    LimitError: 413,
    InputError: 422,
    ModelError: 422,
    errors.TimeLimitError: 422,
    NotFoundError: 404,
    ConflictError: 409,
    errors.CrashError: 503,
    errors.OutageError: 503,
    errors.StorageFullError: 507,
}
# For the schema: a typical code, and what the status means.
MEANINGS = {
    400: ("invalid_json", "The request is malformed."),
    401: ("unauthorized", "The API key is missing or wrong."),
    403: ("not_local", "The request came from another site's page or, with no key, from another machine."),
    404: ("job_not_found", "No such resource belongs to this key's tenant."),
    408: ("body_stalled", "The body stopped arriving."),
    409: ("job_not_finished", "The resource's state does not allow this."),
    413: ("max_rows", "The input is past one of the limits at `/v1/limits`."),
    422: ("invalid_request", "The request or the table cannot be used. `detail` says why."),
    429: ("too_many_jobs", "The tenant has too many unfinished jobs. See `Retry-After`."),
    503: ("busy", "The service is busy, or its store does not answer. See `Retry-After`."),
    507: ("storage_full", "The server's disk is full."),
}


class HttpError(HTTPException):
    """A refusal that only makes sense over HTTP."""

    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, detail, headers)
        self.code = code


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` argument of a route that can answer with these errors."""

    def response(status: int) -> dict[str, Any]:
        example = _describe(status, *MEANINGS[status])[0].model_dump() | {"request_id": "3f9c2a7d1b6e8045"}
        schema = {"$ref": "#/components/schemas/ProblemDocument"}
        return {
            "description": MEANINGS[status][1],
            "content": {MEDIA_TYPE: {"schema": schema, "example": example}},
        }

    return {status: response(status) for status in statuses}


def problem_response(request: Request, error: Exception) -> Response:
    """The answer to any exception: a page for a browser, and otherwise a problem document."""
    document, headers = describe(error)
    if wants_page(request):
        return problem_page(request, document, headers)
    return Response(document.model_dump_json(), document.status, headers, MEDIA_TYPE)


def describe(error: Exception) -> Problem:
    """The document and its headers. An exception that is not the caller's to see is logged instead."""
    match error:
        case HttpError():
            return _describe(error.status_code, error.code, error.detail, error.headers)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            detail = f"{error.detail.rstrip('.')}. /docs describes every call."
            return _describe(error.status_code, code, detail, error.headers)
        case RequestValidationError(body=bytes()):
            return _describe(422, "not_json", "Send the body as JSON, with `Content-Type: application/json`.")
        case RequestValidationError():
            fields = [_field_error(item) for item in error.errors()[:MAX_LISTED_FIELDS]]
            detail = "; ".join(f"{item.field}: {item.message}".removeprefix(": ") for item in fields)
            return _describe(422, "invalid_request", detail, fields=fields)
        case ClientDisconnect():
            return _describe(400, "broken_off", "The connection closed before the whole body had arrived.")
    if not isinstance(error, LabelflipError):
        log.error("request failed", exc_info=error)
    cause = errors.public_error(error)
    status = next((STATUSES[kind] for kind in type(cause).__mro__ if kind in STATUSES), 500)
    return _describe(
        status, cause.code, cause.message, RETRY_SOON if status == 503 else None, kind=cause.kind
    )


def add_problem_handlers(app: FastAPI) -> None:
    """Replaces FastAPI's own two. Every other exception reaches the gate, which answers in the same way."""

    async def handle(request: Request, error: Exception) -> Response:
        response = problem_response(request, error)
        if response.status_code == 405:  # The router names only the first matching route's methods.
            routes = iter_route_contexts(app.routes)
            matching = [route for route in routes if route.path_regex.match(request.scope["path"])]
            methods = {method for route in matching for method in route.methods or ()}
            response.headers["Allow"] = ", ".join(sorted(methods or {"GET"}))
        return response

    app.add_exception_handler(HTTPException, handle)
    app.add_exception_handler(RequestValidationError, handle)


def _field_error(item: Mapping[str, Any]) -> FieldError:
    message = "no such field; /docs lists them" if item["type"] == "extra_forbidden" else item["msg"]
    field = ".".join(map(str, item["loc"]))[:200]
    return FieldError(field=field, message=message.removeprefix("Value error, "))


def _describe(
    status: int,
    code: str,
    detail: str,
    headers: Mapping[str, str] | None = None,
    fields: Sequence[FieldError] = (),
    kind: str | None = None,
) -> Problem:
    document = ProblemDocument(
        type="about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        code=code,
        kind=kind,
        detail=detail,
        request_id=str(log_context.get().get("request_id", "")),
        errors=list(fields),
    )
    return document, headers or {}

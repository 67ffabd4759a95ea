"""HTTP calls to a service, with retries, and with its errors raised as the library's."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import httpx
from pydantic import ValidationError

from labelflip import errors
from labelflip.wire import ProblemDocument

_PASSING_FAULTS = (408, 429, 502, 503, 504)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 30
# For refusals that only exist over HTTP, and so name no kind of their own.
_KINDS = {404: "NotFoundError", 413: "LimitError", 422: "InputError"}


def error_of(kind: str | None, code: str, message: str) -> errors.LabelflipError:
    """The library's exception of the kind that a service has named."""
    found = getattr(errors, kind or "", None)
    if isinstance(found, type) and issubclass(found, errors.LabelflipError):
        return found(code, message)
    return errors.ServiceError(code, message)


@dataclass(frozen=True)
class Connection:
    http: httpx.Client
    retries: int

    @classmethod
    def to(cls, url: str, key: str | None, timeout: float | None, retries: int) -> Connection:
        """Checks the address and the key. Nothing is sent yet."""
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise errors.OptionsError("bad_key", "A key has only visible ASCII characters. Copy it again.")
        with suppress(httpx.InvalidURL, TypeError):
            if (address := httpx.URL(url)).scheme in ("http", "https") and address.host:
                headers = {"Authorization": f"Bearer {key}"} if key else {}
                waits = httpx.Timeout(timeout, connect=10)
                return cls(httpx.Client(base_url=address, headers=headers, timeout=waits), retries)
        raise errors.OptionsError("bad_url", "Give the service's address, such as http://localhost:8000.")

    def call(
        self,
        method: str,
        path: str,
        body: dict[str, Any] | BinaryIO | None = None,
        *,
        wait: int = 0,
        **query: Any,
    ) -> httpx.Response:
        """The successful answer. `wait` is how many seconds the service may hold it for a job to end."""
        if (http := self.http).is_closed:  # An outcome or a review may outlive its client.
            with httpx.Client(base_url=http.base_url, headers=http.headers, timeout=http.timeout) as reopened:
                return replace(self, http=reopened).call(method, path, body, wait=wait, **query)
        # Every try has the same key, so one whose answer was lost does not create a second resource.
        headers = {"Idempotency-Key": secrets.token_hex(16), "Prefer": f"wait={wait}"}
        content: dict[str, Any] = {"json" if isinstance(body, dict) else "content": body}
        attempt = 0
        while True:
            pause = _FIRST_PAUSE_SECONDS * 2.0 ** min(attempt, 10)
            if body is not None and not isinstance(body, dict):
                body.seek(0)
            try:
                response = self.http.request(method, path, params=query, headers=headers, **content)
            except httpx.TransportError as error:
                if attempt >= self.retries:
                    message = f"The service at {self.http.base_url.netloc.decode()} does not answer: {error}"
                    raise errors.ServiceError("unreachable", message) from error
            else:
                if response.is_success:
                    return response
                if attempt >= self.retries or response.status_code not in _PASSING_FAULTS:
                    raise _refusal(response)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, int(asked))
            time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            attempt += 1

    def delete(self, path: str, **query: Any) -> None:
        """What is gone already counts as deleted: an earlier try may have done it."""
        with suppress(errors.NotFoundError):
            self.call("DELETE", path, **query)


def _refusal(response: httpx.Response) -> errors.LabelflipError:
    try:
        problem = ProblemDocument.model_validate_json(response.content)
    except ValidationError:
        return errors.ServiceError(
            "unexpected_answer",
            f"The answer, {response.status_code} {response.reason_phrase}, is not labelflip's. Check the "
            "address, and any proxy in front of the service.",
        )
    return error_of(problem.kind or _KINDS.get(problem.status), problem.code, problem.detail)

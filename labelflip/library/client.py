"""`rank` and `Review`, done by a service."""

import inspect
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Self
from urllib.parse import quote

from labelflip import wire
from labelflip.errors import ConflictError, OptionsError
from labelflip.library.connection import Connection, error_of
from labelflip.library.inputs import options_in
from labelflip.library.rank import rank
from labelflip.library.review import Review
from labelflip.library.served import ServedOutcome, ServedReview, items_frame
from labelflip.library.uploaded import upload
from labelflip.options import RankOptions, ReviewOptions

_ROWS_A_PAGE = 100_000
# How long the service holds an answer for a job to end: briefly, if somebody is watching its progress.
_WAIT_SECONDS, _WATCHED_WAIT_SECONDS = 20, 1
_POLL_SECONDS = 0.05  # For when it cannot hold one, as while it shuts down.


def _called_like[**Parameters, Served](
    local: Callable[Parameters, object],
) -> Callable[
    [Callable[[Client, dict[str, Any]], Served]], Callable[Concatenate[Client, Parameters], Served]
]:
    """Gives a method the signature of its local twin. It receives the arguments that were given, by name."""
    signature = inspect.signature(local)

    def decorate(method: Callable[[Client, dict[str, Any]], Served]) -> Any:
        @wraps(method)
        def bound(self: Client, /, *given: Any, **keywords: Any) -> Served:
            return method(self, signature.bind(*given, **keywords).arguments)

        own = inspect.signature(method)
        parameters = [own.parameters["self"], *signature.parameters.values()]
        bound.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
        return bound

    return decorate


class Client:
    """Has the service at `url` do what `rank` and `Review` do here. `key` is its API key, if it has any.

    A call that meets a busy or absent service is tried again up to `retries` times, with growing pauses, and
    creates nothing twice. `timeout` is the most seconds to wait for one answer; a job may take any time.
    The service's errors are raised as the library's, and its own faults as ServiceError.
    """

    def __init__(
        self,
        url: str = "http://localhost:8000",
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 6,
    ) -> None:
        self._connection = Connection.to(url, key, timeout, retries)
        self._longest_wait = _WAIT_SECONDS if timeout is None else min(_WAIT_SECONDS, int(timeout / 2))

    @_called_like(rank)
    def rank(self, arguments: dict[str, Any]) -> ServedOutcome:
        """As `labelflip.rank`, under the service's limits. It uploads the tables, and waits for the job."""
        if arguments.get("estimator") is not None:
            raise OptionsError(
                "service_takes_no_code",
                "A service takes no estimator. Give model.kind, or call labelflip.rank.",
            )
        options = options_in(arguments, RankOptions)
        progress, call = arguments.get("progress"), self._connection.call
        wait = min(_WATCHED_WAIT_SECONDS if progress else _WAIT_SECONDS, self._longest_wait)
        with upload(self._connection, arguments) as uploaded:
            answer = call("POST", "/v1/jobs", uploaded.request(options, method=options.method), wait=wait)
            while (job := wire.Job.model_validate_json(answer.content)).status in wire.UNFINISHED:
                if progress:
                    progress(job.progress.stage, job.progress.fraction)
                time.sleep(_POLL_SECONDS)
                answer = call("GET", f"/v1/jobs/{job.id}", wait=wait)
            if job.error is not None:
                raise error_of(job.error.kind, job.error.code, job.error.message)
            if job.result is None:
                raise ConflictError("job_has_no_result", "The job was cancelled on the service.")
            if progress:
                progress(job.progress.stage, job.progress.fraction)
            offsets = range(0, job.result.ranking.total, _ROWS_A_PAGE)
            pages = [
                call("GET", f"/v1/jobs/{job.id}/ranking", offset=at, limit=_ROWS_A_PAGE) for at in offsets
            ]
        ranking = items_frame([page.content for page in pages])
        return ServedOutcome(
            job.result, ranking, options, uploaded.original, job.id, uploaded.dataset_ids, self._connection
        )

    @_called_like(Review)
    def review(self, arguments: dict[str, Any]) -> ServedReview:
        """As `labelflip.Review`, under the service's limits. It uploads the tables, and starts the review."""
        options, previous = options_in(arguments, ReviewOptions), arguments.get("previous")
        if previous is not None and not isinstance(previous, ServedReview):
            raise OptionsError("cannot_carry_over", "previous must be a review on the same service.")
        if previous is not None and previous.options.id_column is None:
            raise OptionsError(
                "cannot_carry_over",
                "Each upload is a new dataset, so verdicts carry over only by id, and the previous review "
                "has no id_column. Go on with that review, or with labelflip.Review(table, previous=review).",
            )
        with upload(self._connection, arguments) as uploaded:
            request = uploaded.request(options, previous_review_id=previous and previous.id)
            answer = self._connection.call("POST", "/v1/reviews", request)
        return ServedReview(self._connection, wire.Review.model_validate_json(answer.content), uploaded)

    def open_review(self, review_id: str) -> ServedReview:
        """A review that is on the service already. Its `corrected()` is a Polars frame."""
        answer = self._connection.call("GET", f"/v1/reviews/{quote(review_id, safe='')}")
        return ServedReview(self._connection, wire.Review.model_validate_json(answer.content))

    def close(self) -> None:
        """Closes its connections, as leaving a `with` block does."""
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

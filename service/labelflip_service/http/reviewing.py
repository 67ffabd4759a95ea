"""The steps of a review that span the store and a child process.

Storing a verdict needs no child. The result follows it: whoever finds the result behind the verdicts brings
it up to date, so a process that dies in between loses nothing.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from io import BytesIO

import polars as pl
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool

from labelflip.errors import NotFoundError
from labelflip.options import BatchRequest
from labelflip.results import Entry, Notice
from labelflip.review.log import LOG_SCHEMA, numbered
from labelflip.review.previous import check_continues, inherit_verdicts
from labelflip.review.roster import Roster
from labelflip.tables.store import load_table
from labelflip.wire import ReviewRequest
from labelflip_service.http.service import Service
from labelflip_worker.errors import public_error
from labelflip_worker.logs import log
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import Store, batches, reviews, verdicts
from labelflip_worker.store.idempotency import IdempotencyKey
from labelflip_worker.store.owned import StoredRow, new_id
from labelflip_worker.tasks.reviews import Snapshot, make_roster, offer, review_result

MAX_CACHED_ROSTERS = 8
# A batch is chosen from this many times its size, in case others take the best rows at the same moment.
OFFER_MARGIN = 4

_NOTICES = TypeAdapter(list[Notice])
_catching_up: set[str] = set()


def request_of(review: StoredRow) -> ReviewRequest:
    """What a stored review was asked to do."""
    return ReviewRequest.model_validate_json(review.request_json)


def roster_of(store: Store, review: StoredRow) -> Roster:
    """The ids and labels that a stored review's verdicts are checked against."""
    return _roster(store, review.id, review.request_json)


async def find_review(service: Service, tenant: str, review_id: str) -> StoredRow:
    """The tenant's review without its result, or NotFoundError."""
    return await run_in_threadpool(reviews.get_review, service.store, tenant, review_id)


async def current_review(
    service: Service, tenant: str, review_id: str, *, has_place: bool = False
) -> StoredRow:
    """The whole record, with a result that takes in every verdict stored before this call."""
    store = service.store

    def assess(runner: Runner) -> StoredRow:
        # Another request may have done the work while this one waited for a process.
        review = reviews.get_review(store, tenant, review_id, with_result=True)
        if review.assessed >= seen.verdicts:
            return review
        task = partial(review_result, _snapshot(store, review), _NOTICES.validate_json(review.notices_json))
        return reviews.publish_result(store, review, runner.call(task))

    seen = await run_in_threadpool(reviews.get_review, store, tenant, review_id, with_result=True)
    if seen.assessed == seen.verdicts:
        return seen
    return await (service.pool.borrow if has_place else service.pool.run)(tenant, assess, in_review=True)


async def after_verdicts(service: Service, tenant: str, before: StoredRow) -> tuple[StoredRow, list[Notice]]:
    """As `current_review`, for a caller that holds a place. An error would suggest nothing was stored."""
    try:
        return await current_review(service, tenant, before.id, has_place=True), []
    except NotFoundError:
        raise
    except Exception as error:
        log.warning("review not refitted yet", exc_info=True)
        message = (
            "The verdicts are stored, but these figures do not include them yet. Fetch the review again."
        )
        return before, [Notice(code="figures_behind", message=f"{message} {public_error(error).message}")]


async def catch_up(service: Service, tenant: str, review_id: str) -> None:
    """Refits after the answer has gone. Verdicts that arrive meanwhile share the next refit."""
    if review_id in _catching_up:
        return
    _catching_up.add(review_id)
    try:
        while (review := await find_review(service, tenant, review_id)).assessed < review.verdicts:
            await current_review(service, tenant, review_id)
    except NotFoundError:
        pass
    except Exception:
        log.warning("review not refitted yet", exc_info=True)
    finally:
        _catching_up.remove(review_id)


def store_entries(store: Store, review: StoredRow, entries: Sequence[Entry]) -> int:
    """Adds the verdicts to the review, and counts those that were new."""
    return verdicts.add_verdicts(store, review, roster_of(store, review).records(entries)) if entries else 0


async def hand_out(
    service: Service, review: StoredRow, request: BatchRequest, key: IdempotencyKey | None
) -> str:
    """Leases the best free rows as a new batch, and gives its id."""
    store = service.store

    def choose(runner: Runner) -> str:
        count = request.size
        while True:
            count *= OFFER_MARGIN
            latest = reviews.get_review(store, review.tenant, review.id)
            snapshot = _snapshot(store, latest)
            offered = runner.call(partial(offer, snapshot, batches.handed_out(store, latest), request, count))
            options, known_draws = snapshot.request, len(snapshot.draws)
            if batch_id := batches.add_batch(store, latest, options, offered, known_draws, request, key):
                return batch_id

    return await service.pool.run(review.tenant, choose, in_review=True)


def start_review(
    service: Service, tenant: str, request: ReviewRequest, key: IdempotencyKey | None, runner: Runner
) -> str:
    """Fits the model, takes over any previous review's verdicts, and stores the review. Gives its id."""
    store, limits, review_id = service.store, service.settings.limits, new_id("review")
    earlier_id = request.previous_review_id
    earlier = None if earlier_id is None else reviews.get_review(store, tenant, earlier_id)
    same_table = earlier is not None and earlier.dataset_id == request.dataset_id
    if earlier is not None:
        check_continues(request_of(earlier), request, same_table=same_table)
    content = runner.call(partial(make_roster, store.files, request, limits))
    carried, notices = [], list[Notice]()
    if earlier is not None:
        roster = Roster.of(load_table(BytesIO(content)), request)
        trail = verdicts.read_trail(store, earlier)
        entries, notices = inherit_verdicts(earlier.id, trail, roster, same_table=same_table)
        carried = numbered(roster.records(entries), LOG_SCHEMA.to_frame())
    snapshot = Snapshot(store.files, limits, review_id, request, pl.DataFrame(carried, LOG_SCHEMA))
    result = runner.call(partial(review_result, snapshot, notices))
    reviews.add_review(
        store, tenant, reviews.NewReview(review_id, request, content, carried, notices, result), key
    )
    return review_id


def _snapshot(store: Store, review: StoredRow) -> Snapshot:
    log_so_far, draws = verdicts.read_log(store, review), batches.read_draws(store, review)
    return Snapshot(store.files, store.settings.limits, review.id, request_of(review), log_so_far, draws)


@lru_cache(MAX_CACHED_ROSTERS)
def _roster(store: Store, review_id: str, request_json: str) -> Roster:
    table = load_table(BytesIO(reviews.read_roster(store, review_id)))
    return Roster.of(table, ReviewRequest.model_validate_json(request_json))

"""Starting a review, handing out its rows, and taking verdicts."""

from functools import partial
from typing import Annotated

from fastapi import Query, Response
from starlette.concurrency import run_in_threadpool

from labelflip import wire
from labelflip.options import BatchRequest
from labelflip.results import RecordedVerdict
from labelflip.review.log import audit_trail
from labelflip.review.roster import corrections
from labelflip_service.http import reviewing
from labelflip_service.http.downloads import TABLE_RESPONSE, download
from labelflip_service.http.errors import documented
from labelflip_service.http.idempotency import CreateOnce
from labelflip_service.http.routing import CurrentService, Tenant, api_router, json_response
from labelflip_service.http.submission import admit
from labelflip_worker.store import batches, deletion, owned, reviews, schema, verdicts
from labelflip_worker.tasks.tables import export_corrected

router = api_router("reviews")


class ReviewPage(wire.Page[wire.ReviewSummary]):
    pass


class ReviewsQuery(wire.PageQuery):
    dataset_id: str | None = None
    """Only the reviews of this dataset."""


class VerdictPage(wire.Page[RecordedVerdict]):
    pass


@router.post(
    "/v1/reviews", status_code=201, response_model=wire.Review, responses=documented(404, 408, 413, 507)
)
async def create_review(
    service: CurrentService, tenant: Tenant, body: wire.ReviewRequest, create_once: CreateOnce
) -> Response:
    """Fits the model, and takes over the verdicts of any previous review."""
    review_id = await create_once(body, partial(admit, reviewing.start_review, service, tenant, body))
    review = await reviewing.current_review(service, tenant, review_id)
    return _respond(review, 201, Location=f"/v1/reviews/{review_id}")


@router.get("/v1/reviews")
def list_reviews(
    service: CurrentService, tenant: Tenant, query: Annotated[ReviewsQuery, Query()]
) -> ReviewPage:
    """Newest first, without requests and figures."""
    total, records = owned.list_owned(service.store, schema.reviews, tenant, reviews.SUMMARY, query)
    return ReviewPage(
        total=total, items=[wire.ReviewSummary.model_validate(each._asdict()) for each in records]
    )


@router.get("/v1/reviews/{review_id}", response_model=wire.Review, responses=documented(404, 507))
async def get_review(service: CurrentService, tenant: Tenant, review_id: str) -> Response:
    """Where the review stands, and whether to go on."""
    return _respond(await reviewing.current_review(service, tenant, review_id))


@router.delete("/v1/reviews/{review_id}", status_code=204, responses=documented(404, 507))
def delete_review(service: CurrentService, tenant: Tenant, review_id: str) -> None:
    """Deletes its verdicts too. The dataset stays."""
    deletion.delete_review(service.store, tenant, review_id)


@router.post(
    "/v1/reviews/{review_id}/batches",
    status_code=201,
    response_model=wire.Batch,
    responses=documented(404, 408, 413, 507),
)
async def create_batch(
    service: CurrentService, tenant: Tenant, review_id: str, body: BatchRequest, create_once: CreateOnce
) -> Response:
    """Hands out the best rows that have no verdict and are not handed out already."""
    review = await reviewing.find_review(service, tenant, review_id)
    batch_id = await create_once(body, partial(reviewing.hand_out, service, review, body))
    batch = await run_in_threadpool(batches.get_batch, service.store, review, batch_id)
    head = wire.BatchHead.model_validate(batch._asdict()).model_dump_json().removesuffix("}")
    return json_response(f'{head},"items":{batch.items_json}}}', 201)


@router.delete("/v1/reviews/{review_id}/batches/{batch_id}", status_code=204, responses=documented(404, 507))
def delete_batch(service: CurrentService, tenant: Tenant, review_id: str, batch_id: str) -> None:
    """Gives back those of its rows that have no verdict."""
    batches.delete_batch(service.store, reviews.get_review(service.store, tenant, review_id), batch_id)


@router.post(
    "/v1/reviews/{review_id}/verdicts", response_model=wire.Review, responses=documented(404, 408, 413, 507)
)
async def add_verdicts(
    service: CurrentService, tenant: Tenant, review_id: str, body: wire.VerdictsRequest
) -> Response:
    """Stores all of the verdicts or none, and refits. It is safe to repeat."""
    store = service.store

    def add() -> None:
        review = reviews.get_review(store, tenant, review_id)
        reviewing.store_entries(store, review, reviewing.roster_of(store, review).resolve_all(body.verdicts))

    await run_in_threadpool(add)
    return _respond(await reviewing.current_review(service, tenant, review_id))


@router.get("/v1/reviews/{review_id}/verdicts", responses=documented(404))
def list_verdicts(
    service: CurrentService, tenant: Tenant, review_id: str, page: Annotated[wire.PageQuery, Query()]
) -> VerdictPage:
    """The audit trail: every verdict, replaced or not, in order of arrival."""
    review = reviews.get_review(service.store, tenant, review_id)
    entries = verdicts.read_trail(service.store, review, page.offset, page.limit)
    items = audit_trail(verdicts.read_log(service.store, review), entries, page.offset)
    return VerdictPage(total=review.verdicts, items=items)


@router.get(
    "/v1/reviews/{review_id}/dataset",
    response_class=Response,
    responses=TABLE_RESPONSE | documented(404, 507),
)
async def get_reviewed_dataset(
    service: CurrentService, tenant: Tenant, review_id: str, query: Annotated[wire.TableQuery, Query()]
) -> Response:
    """The uploaded table with the reviewers' corrections, and nothing else changed."""
    review = await reviewing.find_review(service, tenant, review_id)
    entries = await run_in_threadpool(verdicts.read_corrections, service.store, review)
    write = partial(
        export_corrected, service.store.files, reviewing.request_of(review), *corrections(entries), query
    )
    return await download(service, write, f"{review.id}-corrected", query.format)


def _respond(review: owned.StoredRow, status: int = 200, **headers: str) -> Response:
    """A Review, with the stored request and result spliced in as text."""
    head = wire.ReviewHead.model_validate(review._asdict()).model_dump_json().removesuffix("}")
    return json_response(f'{head},"request":{review.request_json},{review.result_json[1:]}', status, headers)

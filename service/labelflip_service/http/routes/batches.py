"""Handing out a review's rows, as JSON or as a spreadsheet."""

import json
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response
from starlette.concurrency import run_in_threadpool

from labelflip import wire
from labelflip.options import BatchRequest
from labelflip.review.audit import Draws
from labelflip_service.http import reviewing
from labelflip_service.http.downloads import TABLE_RESPONSE, download, json_response
from labelflip_service.http.errors import documented
from labelflip_service.http.idempotency import CreateOnce
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_worker.store import batches, owned, reviews
from labelflip_worker.tasks.reviews import export_sheet

router = api_router("reviews")


class BatchPage(wire.Page[wire.BatchSummary]):
    pass


class DrawsPage(wire.Page[Draws]):
    pass


@router.post(
    "/v1/reviews/{review_id}/batches",
    status_code=201,
    response_model=wire.Batch,
    responses=documented(404, 408, 413, 507),
)
async def create_batch(
    service: CurrentService, tenant: Tenant, review_id: str, body: BatchRequest, create_once: CreateOnce
) -> Response:
    """Hands out the rows most worth reviewing that are free, with the audit's draws among them."""
    review = await reviewing.find_review(service, tenant, review_id)
    batch_id = await create_once(body, partial(reviewing.hand_out, service, review, body))
    return await service.in_turn(
        tenant, lambda: _respond(batches.get_batch(service.store, review, batch_id), 201)
    )


@router.get("/v1/reviews/{review_id}/batches", responses=documented(404))
def list_batches(
    service: CurrentService, tenant: Tenant, review_id: str, page: Annotated[wire.PageQuery, Query()]
) -> BatchPage:
    """Newest first, without their rows. Those whose lease has ended are listed too."""
    review = reviews.get_review(service.store, tenant, review_id)
    total, records = batches.list_batches(service.store, review, page)
    return BatchPage(total=total, items=[wire.BatchSummary(**_fields(each)) for each in records])


@router.get(
    "/v1/reviews/{review_id}/batches/{batch_id}", response_model=wire.Batch, responses=documented(404)
)
async def get_batch(service: CurrentService, tenant: Tenant, review_id: str, batch_id: str) -> Response:
    """The batch as it was handed out."""
    review = await reviewing.find_review(service, tenant, review_id)
    return await service.in_turn(tenant, lambda: _respond(batches.get_batch(service.store, review, batch_id)))


@router.get(
    "/v1/reviews/{review_id}/batches/{batch_id}/sheet",
    response_class=Response,
    responses=TABLE_RESPONSE | documented(404, 507),
)
async def get_batch_sheet(
    service: CurrentService,
    tenant: Tenant,
    review_id: str,
    batch_id: str,
    query: Annotated[wire.SheetQuery, Query()],
) -> Response:
    """The batch's rows with their cells, and an empty column `verdict` for a reviewer to fill."""
    review = await reviewing.find_review(service, tenant, review_id)
    batch = await run_in_threadpool(batches.get_batch, service.store, review, batch_id)
    rows, reviewer = batches.indices_of(batch), json.loads(batch.reviewer_json)
    write = partial(
        export_sheet, service.store.files, reviewing.request_of(review), rows, review.id, reviewer, query
    )
    return await download(service, tenant, write, batch.id, query.format)


@router.delete("/v1/reviews/{review_id}/batches/{batch_id}", status_code=204, responses=documented(404, 507))
def delete_batch(service: CurrentService, tenant: Tenant, review_id: str, batch_id: str) -> None:
    """Gives back those of its rows that have no verdict."""
    batches.delete_batch(service.store, reviews.get_review(service.store, tenant, review_id), batch_id)


@router.get("/v1/reviews/{review_id}/draws", responses=documented(404))
def list_draws(service: CurrentService, tenant: Tenant, review_id: str) -> DrawsPage:
    """What the audit drew, with the chances, to check `label_bias` by. Keep it from reviewers."""
    drawn = batches.read_draws(service.store, reviews.get_review(service.store, tenant, review_id))
    return DrawsPage(total=len(drawn), items=drawn)


def _fields(batch: owned.StoredRow) -> dict[str, Any]:
    return batch._asdict() | {"reviewer": json.loads(batch.reviewer_json)}


def _respond(batch: owned.StoredRow, status: int = 200) -> Response:
    head = wire.BatchHead.model_validate(_fields(batch)).model_dump_json().removesuffix("}")
    return json_response(f'{head},"items":{batch.items_json}}}', status)

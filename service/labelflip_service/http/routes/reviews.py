"""Starting a review, and taking its verdicts."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from labelflip import wire
from labelflip.options import Encoding, Options
from labelflip.results import Notice, RecordedVerdict, ReviewResult
from labelflip.review.log import about_repeats, audit_trail
from labelflip.review.roster import corrections
from labelflip.review.sheets import NO_VERDICTS, read_sheet
from labelflip_service.http import reviewing
from labelflip_service.http.downloads import TABLE_RESPONSE, download, json_response
from labelflip_service.http.errors import documented
from labelflip_service.http.idempotency import CreateOnce
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_service.http.service import Service
from labelflip_service.http.submission import admit
from labelflip_service.http.uploads import UPLOAD_BODY, receive_file
from labelflip_worker.store import deletion, owned, reviews, schema, verdicts
from labelflip_worker.tasks.tables import export_corrected

router = api_router("reviews")


class ReviewPage(wire.Page[wire.ReviewSummary]):
    pass


class ReviewsQuery(wire.PageQuery):
    dataset_id: str | None = None
    """Only the reviews of this dataset."""


class FilledSheetQuery(Options):
    reviewer: str | None = Field(default=None, max_length=255)
    """Who filled it in, for lines whose own cell `reviewer` is empty."""
    encoding: Encoding | None = None
    """The text encoding of a CSV file, if its verdicts, notes or names are not in UTF-8."""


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
    return _respond(review, 201, (), Location=f"/v1/reviews/{review_id}")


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
    "/v1/reviews/{review_id}/verdicts", response_model=wire.Review, responses=documented(404, 408, 413, 507)
)
async def add_verdicts(
    service: CurrentService, tenant: Tenant, review_id: str, body: wire.VerdictsRequest
) -> Response:
    """Stores all of the verdicts or none, and refits. It is safe to repeat."""
    store = service.store

    def add() -> tuple[owned.StoredRow, list[Notice]]:
        review = reviews.get_review(store, tenant, review_id, with_result=True)
        roster = reviewing.roster_of(store, review)
        records = roster.records(roster.resolve_all(body.verdicts))
        remarks = about_repeats(records, verdicts.read_log(store, review))
        verdicts.add_verdicts(store, review, records)
        return review, remarks

    with service.pool.place(tenant):
        before, remarks = await service.in_turn(tenant, add)
        review, delays = await reviewing.after_verdicts(service, tenant, before)
    return _respond(review, remarks=[*remarks, *delays])


@router.post(
    "/v1/reviews/{review_id}/verdicts/sheet",
    response_model=wire.Review,
    responses=documented(404, 408, 413, 507),
    openapi_extra=UPLOAD_BODY,
)
async def add_verdicts_from_sheet(
    request: Request,
    service: CurrentService,
    tenant: Tenant,
    review_id: str,
    query: Annotated[FilledSheetQuery, Query()],
) -> Response:
    """Takes a batch's sheet back: all of its verdicts or none. Lines without one are passed over."""
    found = await reviewing.find_review(service, tenant, review_id)
    review, remarks = await take_sheet(request, service, found, query)
    return _respond(review, remarks=remarks)


async def take_sheet(
    request: Request,
    service: Service,
    found: owned.StoredRow,
    query: FilledSheetQuery,
    *,
    skip_blank: bool = False,
) -> tuple[owned.StoredRow, list[Notice]]:
    """Stores the verdicts in the request's file, and gives the review with any remarks on the sheet."""
    store, limits, tenant, review_id = service.store, service.settings.limits, found.tenant, found.id
    id_column = reviewing.request_of(found).id_column

    def add() -> owned.StoredRow:
        review = reviews.get_review(store, tenant, review_id, with_result=True)
        roster, log = reviewing.roster_of(store, review), verdicts.read_log(store, review)
        reviewing.store_entries(store, review, sheet.entries(roster, log, review_id, asked.reviewer))
        return review

    with service.pool.place(tenant), service.scratch_file() as path:
        _, asked = await receive_file(request, query, limits.max_bytes, path, skip_blank=skip_blank)
        read = partial(read_sheet, path, id_column, asked.encoding, limits)
        sheet = await service.pool.borrow(tenant, lambda runner: runner.call(read))
        review, delays = await reviewing.after_verdicts(service, tenant, await service.in_turn(tenant, add))
    return review, delays if sheet.lines else [NO_VERDICTS, *delays]


@router.get("/v1/reviews/{review_id}/verdicts", responses=documented(404))
def list_verdicts(
    service: CurrentService, tenant: Tenant, review_id: str, page: Annotated[wire.PageQuery, Query()]
) -> VerdictPage:
    """The audit trail: every verdict, replaced or not, in order of arrival."""
    review = reviews.get_review(service.store, tenant, review_id)
    entries = verdicts.read_trail(service.store, review, page.offset, page.limit)
    log, confirmations = verdicts.read_log(service.store, review), reviewing.request_of(review).confirmations
    items = audit_trail(log, confirmations, entries, page.offset)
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
    asked = reviewing.request_of(review)
    entries = await run_in_threadpool(verdicts.read_corrections, service.store, review, asked.confirmations)
    write = partial(export_corrected, service.store.files, asked, *corrections(entries), query)
    return await download(service, tenant, write, f"{review.id}-corrected", query.format)


def _respond(
    review: owned.StoredRow, status: int = 200, remarks: Sequence[Notice] = (), **headers: str
) -> Response:
    """A Review, with the stored request and result spliced in as text. `remarks` are for this call."""
    text = review.result_json
    if remarks:
        result = ReviewResult.model_validate_json(text)
        text = result.model_copy(update={"notices": [*result.notices, *remarks]}).model_dump_json()
    head = wire.ReviewHead.model_validate(review._asdict()).model_dump_json().removesuffix("}")
    return json_response(f'{head},"request":{review.request_json},{text[1:]}', status, headers)

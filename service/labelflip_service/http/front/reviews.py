"""Starting a review, handing its batches out as sheets, and taking them back."""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from labelflip.errors import InputError
from labelflip.options import BatchRequest
from labelflip.report.review import review_answer
from labelflip.results import ReviewResult
from labelflip.wire import JobRequest, PageQuery, ProblemRequest, ReviewRequest
from labelflip_service.http import reviewing
from labelflip_service.http.errors import describe
from labelflip_service.http.front.forms import checking, read_form
from labelflip_service.http.front.pages import page, see
from labelflip_service.http.routes.batches import list_batches
from labelflip_service.http.routes.reports import review_report_page
from labelflip_service.http.routes.reviews import FilledSheetQuery, take_sheet
from labelflip_service.http.routing import CurrentService, Tenant
from labelflip_service.http.service import Service
from labelflip_service.http.submission import admit
from labelflip_worker.store import batches, jobs, owned

router = APIRouter(include_in_schema=False)

LISTED_BATCHES = 20


@router.get("/jobs/{job_id}/review")
def offer_review(request: Request, service: CurrentService, tenant: Tenant, job_id: str) -> Response:
    """Says what a review is, before one is started."""
    return page(request, "offer.html", job=jobs.get_job(service.store, tenant, job_id, with_result=False))


@router.post("/jobs/{job_id}/review")
async def review_job(service: CurrentService, tenant: Tenant, job_id: str) -> Response:
    """Starts a review of the job's own problem."""
    job = await service.in_turn(tenant, lambda: jobs.get_job(service.store, tenant, job_id).request_json)
    with checking():
        fields = JobRequest.model_validate_json(job).model_dump(include=set(ProblemRequest.model_fields))
        body = ReviewRequest.model_validate(fields)
    return see(f"/reviews/{await admit(reviewing.start_review, service, tenant, body, None)}")


@router.get("/reviews/{review_id}")
async def show_review(request: Request, service: CurrentService, tenant: Tenant, review_id: str) -> Response:
    """Where the review stands, its batches, and the forms to go on with."""
    return await _page(request, service, await reviewing.current_review(service, tenant, review_id))


@router.get("/reviews/{review_id}/report")
async def show_review_report(service: CurrentService, tenant: Tenant, review_id: str) -> Response:
    """The review's report, with the way back."""
    return await review_report_page(
        service, tenant, review_id, {"Home": "/", "The review": f"/reviews/{review_id}"}
    )


@router.post("/reviews/{review_id}/batches")
async def hand_out(request: Request, service: CurrentService, tenant: Tenant, review_id: str) -> Response:
    """Makes a batch."""
    review = await reviewing.find_review(service, tenant, review_id)
    with checking():
        body = BatchRequest.model_validate(dict(await read_form(request)))
    await reviewing.hand_out(service, review, body, None)
    return see(f"/reviews/{review_id}#batches")


@router.post("/reviews/{review_id}/batches/{batch_id}/give-back")
async def give_back(service: CurrentService, tenant: Tenant, review_id: str, batch_id: str) -> Response:
    """Frees the batch's rows that have no verdict."""
    review = await reviewing.find_review(service, tenant, review_id)
    await run_in_threadpool(batches.delete_batch, service.store, review, batch_id)
    return see(f"/reviews/{review_id}#batches")


@router.post("/reviews/{review_id}")
async def send_sheet(request: Request, service: CurrentService, tenant: Tenant, review_id: str) -> Response:
    """Takes a filled sheet. Sending it again changes nothing, so the page may be reloaded."""
    before = await reviewing.find_review(service, tenant, review_id)
    try:
        review, notices = await take_sheet(request, service, before, FilledSheetQuery(), skip_blank=True)
    except InputError as error:
        refusal, _ = describe(error)
        review = await reviewing.current_review(service, tenant, review_id)
        return await _page(request, service, review, status=refusal.status, problem=refusal.detail)
    remarks = [notice.message for notice in notices]
    return await _page(
        request,
        service,
        review,
        remarks or [f"The sheet is in. New verdicts: {review.verdicts - before.verdicts:,}."],
    )


async def _page(
    request: Request,
    service: Service,
    review: owned.StoredRow,
    remarks: Sequence[str] = (),
    status: int = 200,
    problem: str | None = None,
) -> Response:
    result, options = ReviewResult.model_validate_json(review.result_json), reviewing.request_of(review)
    listed = await run_in_threadpool(
        list_batches, service, review.tenant, review.id, PageQuery(limit=LISTED_BATCHES)
    )
    return page(
        request,
        "reviewing.html",
        status,
        review=review,
        result=result,
        options=options,
        answer=review_answer(result, options),
        batches=listed,
        remarks=remarks,
        problem=problem,
    )

"""Starting, following, cancelling and deleting jobs."""

import json
import re
import time
from functools import partial
from typing import Annotated

from fastapi import Header, Query, Request, Response

from labelflip.wire import (
    UNFINISHED,
    Job,
    JobRequest,
    JobSummary,
    Page,
    PageQuery,
    Progress,
    Status,
    job_links,
)
from labelflip_service.http.downloads import json_response
from labelflip_service.http.errors import documented
from labelflip_service.http.idempotency import CreateOnce
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_service.http.service import Service
from labelflip_service.http.submission import admit, submit_job
from labelflip_worker.store import deletion, jobs, owned, schema

router = api_router("jobs")

Prefer = Annotated[
    str | None,
    Header(
        description="`wait=N` holds the answer until the job ends or N seconds pass.", examples=["wait=60"]
    ),
]
WAIT_PREFERENCE = re.compile(r'(?:^|[,;])\s*wait\s*=\s*"?([0-9]+(?:\.[0-9]+)?)', re.IGNORECASE)
POLL_AGAIN = {"Retry-After": "1"}


class JobPage(Page[JobSummary]):
    pass


class JobsQuery(PageQuery):
    dataset_id: str | None = None
    """Only the jobs that rank this dataset."""
    status: Status | None = None


@router.post(
    "/v1/jobs",
    status_code=201,
    response_model=Job,
    response_description="The job has ended. `status` says how.",
    responses={
        202: {"model": Job, "description": "The job is queued or running. Follow `Location`."},
        **documented(404, 408, 413, 429, 507),
    },
)
async def create_job(
    request: Request,
    service: CurrentService,
    tenant: Tenant,
    body: JobRequest,
    create_once: CreateOnce,
    prefer: Prefer = None,
) -> Response:
    """Ranks a dataset's labels. A quick job is answered at once, and any other is queued."""
    deadline = _deadline(service, prefer)
    job_id = await create_once(body, partial(admit, submit_job, service, tenant, body))
    response = await _awaited_job(request, service, tenant, job_id, deadline)
    response.status_code = 202 if "Retry-After" in response.headers else 201
    response.headers["Location"] = f"/v1/jobs/{job_id}"
    return response


@router.get("/v1/jobs")
def list_jobs(service: CurrentService, tenant: Tenant, query: Annotated[JobsQuery, Query()]) -> JobPage:
    """Newest first, without requests and results."""
    total, records = owned.list_owned(service.store, schema.jobs, tenant, jobs.SUMMARY, query)
    return JobPage(total=total, items=[_summarise(record) for record in records])


@router.get("/v1/jobs/{job_id}", response_model=Job, responses=documented(404))
async def get_job(
    request: Request, service: CurrentService, tenant: Tenant, job_id: str, prefer: Prefer = None
) -> Response:
    """The job's progress, and in the end its result or error."""
    return await _awaited_job(request, service, tenant, job_id, _deadline(service, prefer))


@router.post("/v1/jobs/{job_id}/cancel", response_model=Job, responses=documented(404, 409, 507))
def cancel_job(service: CurrentService, tenant: Tenant, job_id: str) -> Response:
    """Stops a queued or running job, and keeps its record."""
    jobs.cancel_job(service.store, tenant, job_id)
    return _respond(jobs.get_job(service.store, tenant, job_id))


@router.delete("/v1/jobs/{job_id}", status_code=204, responses=documented(404, 507))
def delete_job(service: CurrentService, tenant: Tenant, job_id: str) -> None:
    """Stops the job if it is running, and deletes its record and ranking."""
    deletion.delete_job(service.store, tenant, job_id)


def _deadline(service: Service, prefer: str | None) -> float:
    # RFC 7240: a preference that is not understood is ignored.
    wait = WAIT_PREFERENCE.search(prefer or "")
    return time.monotonic() + (min(float(wait[1]), service.settings.max_wait_seconds) if wait else 0)


async def _awaited_job(
    request: Request, service: Service, tenant: str, job_id: str, deadline: float
) -> Response:
    def answer() -> Response:
        return _respond(jobs.get_job(service.store, tenant, job_id))

    response = await service.in_turn(tenant, answer)
    if "Retry-After" in response.headers and time.monotonic() < deadline:  # The job has not ended.
        await service.waiter.wait(job_id, deadline, request.is_disconnected)
        response = await service.in_turn(tenant, answer)
    return response


def _summarise(job: owned.StoredRow) -> JobSummary:
    parsed = {name: json.loads(getattr(job, f"{name}_json") or "null") for name in ("error", "versions")}
    progress = Progress(stage=job.stage, fraction=job.fraction)
    return JobSummary(
        **job._asdict(), **parsed, progress=progress, attempts=job.attempt, links=job_links(job.id)
    )


def _respond(job: owned.StoredRow) -> Response:
    """A Job, with the stored request and result spliced in as text."""
    summary = _summarise(job).model_dump_json().removesuffix("}")
    body = f'{summary},"request":{job.request_json},"result":{job.result_json or "null"}}}'
    return json_response(body, 200, POLL_AGAIN if job.status in UNFINISHED else None)

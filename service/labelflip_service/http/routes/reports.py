"""Results as HTML pages."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from fastapi import Query
from fastapi.responses import HTMLResponse
from pydantic import Field
from starlette.concurrency import run_in_threadpool

from labelflip.errors import OptionsError
from labelflip.options import Options, ReadOptions
from labelflip.report.page import CONTENT_SECURITY_POLICY
from labelflip.report.provenance import Provenance, Source
from labelflip.wire import JobRequest
from labelflip_service.http import reviewing
from labelflip_service.http.errors import documented
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_service.http.service import Service
from labelflip_worker.store import Store
from labelflip_worker.store.datasets import get_dataset
from labelflip_worker.store.files import ranking_file
from labelflip_worker.store.jobs import get_succeeded_job
from labelflip_worker.store.owned import StoredRow
from labelflip_worker.tasks.reports import Stored, jobs_page, review_page

job_router, review_router = api_router("jobs"), api_router("reviews")

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


class ReportQuery(Options):
    compare: list[str] = Field(default=[], max_length=9)
    """Other jobs to draw with this one. They need the same dataset, label, group, metric and tolerance."""


@job_router.get(
    "/v1/jobs/{job_id}/report",
    response_class=HTMLResponse,
    response_description="The page.",
    responses=documented(404, 409),
)
async def get_job_report(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[ReportQuery, Query()]
) -> HTMLResponse:
    """One self-contained HTML page, to read, print or file."""
    store = service.store

    def prepare() -> Callable[[], str]:
        first, *others = (
            get_succeeded_job(store, tenant, each) for each in dict.fromkeys([job_id, *query.compare])
        )
        if any(other.dataset_id != first.dataset_id for other in others):
            raise OptionsError(
                "not_comparable",
                "These jobs rank different datasets. GET /v1/jobs?dataset_id=ID lists the jobs on one.",
            )
        jobs = [_stored_job(store, tenant, job) for job in (first, *others)]
        return partial(jobs_page, jobs, store.files, ranking_file(first.id, first.attempt))

    return await _page(service, await run_in_threadpool(prepare))


@review_router.get(
    "/v1/reviews/{review_id}/report",
    response_class=HTMLResponse,
    response_description="The page.",
    responses=documented(404),
)
async def get_review_report(service: CurrentService, tenant: Tenant, review_id: str) -> HTMLResponse:
    """The review as it stands, as one self-contained HTML page."""
    review = await reviewing.current_review(service, tenant, review_id)
    dataset_ids = reviewing.request_of(review).dataset_ids
    table, validation, test = await run_in_threadpool(_sources, service.store, tenant, dataset_ids)
    provenance = Provenance(table, validation, test, review.id, datetime.now(UTC))
    stored = Stored(review.request_json, review.result_json, provenance)
    return await _page(service, partial(review_page, stored))


async def _page(service: Service, make: Callable[[], str]) -> HTMLResponse:
    return HTMLResponse(await service.pool.call(make), headers=HEADERS)


def _stored_job(store: Store, tenant: str, job: StoredRow) -> Stored:
    table, validation, test = _sources(
        store, tenant, JobRequest.model_validate_json(job.request_json).dataset_ids
    )
    finished_at = datetime.fromtimestamp(job.finished_at, UTC)
    provenance = Provenance(table, validation, test, job.id, finished_at, json.loads(job.versions_json))
    return Stored(job.request_json, job.result_json, provenance)


def _sources(store: Store, tenant: str, dataset_ids: tuple[str | None, ...]) -> list[Source | None]:
    return [None if each is None else _source(get_dataset(store, tenant, each)) for each in dataset_ids]


def _source(dataset: StoredRow) -> Source:
    return Source(dataset.name, dataset.sha256, ReadOptions.model_validate_json(dataset.read_options_json))

"""Results as HTML pages."""

import json
import time
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.responses import HTMLResponse
from pydantic import Field

from labelflip.errors import OptionsError
from labelflip.options import Options, ReadOptions
from labelflip.report.page import CONTENT_SECURITY_POLICY
from labelflip.report.provenance import Provenance, Source, software_versions
from labelflip.review.roster import corrections
from labelflip_service.http import reviewing
from labelflip_service.http.errors import documented
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_service.http.service import Service
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import Store, verdicts
from labelflip_worker.store.datasets import get_dataset
from labelflip_worker.store.files import ranking_file
from labelflip_worker.store.jobs import get_succeeded_job
from labelflip_worker.store.owned import StoredRow
from labelflip_worker.store.schema import DATASET_COLUMNS
from labelflip_worker.tasks.reports import Stored, jobs_page, review_page

router = api_router()
_PAGE: dict[str, Any] = {"response_class": HTMLResponse, "response_description": "The page."}

HEADERS = {
    "Content-Security-Policy": f"{CONTENT_SECURITY_POLICY}; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


class ReportQuery(Options):
    compare: list[str] = Field(default=[], max_length=9)
    """Other jobs to draw with this one. They need the same dataset, label, group, metric and goal."""


@router.get("/v1/jobs/{job_id}/report", tags=["jobs"], responses=documented(404, 409), **_PAGE)
async def get_job_report(
    request: Request,
    service: CurrentService,
    tenant: Tenant,
    job_id: str,
    query: Annotated[ReportQuery, Query()],
) -> HTMLResponse:
    """One self-contained HTML page, to read, print or file."""
    return _named(request, await job_page(service, tenant, [job_id, *query.compare], {}), job_id)


@router.get("/v1/reviews/{review_id}/report", tags=["reviews"], responses=documented(404), **_PAGE)
async def get_review_report(
    request: Request, service: CurrentService, tenant: Tenant, review_id: str
) -> HTMLResponse:
    """The review as it stands, as one self-contained HTML page."""
    return _named(request, await review_report_page(service, tenant, review_id, {}), review_id)


async def job_page(service: Service, tenant: str, job_ids: list[str], links: dict[str, str]) -> HTMLResponse:
    """The report of a job, or the comparison of several, with these links at its top."""
    store = service.store

    def make(runner: Runner) -> str:
        first, *others = (get_succeeded_job(store, tenant, each) for each in dict.fromkeys(job_ids))
        if any(other.dataset_id != first.dataset_id for other in others):
            raise OptionsError(
                "not_comparable",
                "These jobs rank different datasets. GET /v1/jobs?dataset_id=ID lists the jobs on one.",
            )
        jobs = [
            _stored(store, job, job.finished_at, json.loads(job.versions_json), links)
            for job in (first, *others)
        ]
        return runner.call(partial(jobs_page, jobs, store.files, ranking_file(first.id, first.attempt)))

    return HTMLResponse(await service.pool.run(tenant, make), headers=HEADERS)


async def review_report_page(
    service: Service, tenant: str, review_id: str, links: dict[str, str]
) -> HTMLResponse:
    """The report of a review, with these links at its top."""
    store, review = service.store, await reviewing.current_review(service, tenant, review_id)

    def make(runner: Runner) -> str:
        stored = _stored(store, review, time.time(), software_versions(), links)
        entries = verdicts.read_corrections(store, review, reviewing.request_of(review).confirmations)
        return runner.call(partial(review_page, stored, store.files, *corrections(entries)))

    return HTMLResponse(await service.pool.run(tenant, make), headers=HEADERS)


def _named(request: Request, page: HTMLResponse, record_id: str) -> HTMLResponse:
    """/docs would save any other answer as text. A browser that opens the address itself shows the page."""
    use = "attachment" if request.headers.get("referer", "").endswith("/docs") else "inline"
    page.headers["Content-Disposition"] = f'{use}; filename="{record_id}.html"'
    return page


def _stored(
    store: Store, record: StoredRow, computed_at: float, versions: dict[str, str], links: dict[str, str]
) -> Stored:
    ids = (getattr(record, name) for name in DATASET_COLUMNS)
    table, validation, test = (each and _source(get_dataset(store, record.tenant, each)) for each in ids)
    provenance = Provenance(
        table, validation, test, record.id, datetime.fromtimestamp(computed_at, UTC), versions, links=links
    )
    return Stored(record.request_json, record.result_json, provenance)


def _source(dataset: StoredRow) -> Source:
    return Source(dataset.name, dataset.sha256, ReadOptions.model_validate_json(dataset.read_options_json))

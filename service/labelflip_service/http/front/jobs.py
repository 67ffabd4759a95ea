"""Choosing what must be fair in a table, and following the job to its report."""

import json
from functools import partial
from typing import get_args

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData

from labelflip.errors import LabelflipError, NotFoundError
from labelflip.options import Metric, ModelKind
from labelflip.report.job import CORRECTED_LINK
from labelflip.wire import JobRequest, ReviewRequest, job_links
from labelflip_service.http import reviewing
from labelflip_service.http.errors import HttpError, describe
from labelflip_service.http.front.forms import as_field, checking, column_at, problem_fields, read_form
from labelflip_service.http.front.pages import page, see
from labelflip_service.http.routes.datasets import get_dataset
from labelflip_service.http.routes.reports import job_page
from labelflip_service.http.routing import CurrentService, Tenant
from labelflip_service.http.service import Service
from labelflip_service.http.submission import admit, submit_job
from labelflip_worker.store import jobs
from labelflip_worker.tasks.tables import commonest_values

router = APIRouter(include_in_schema=False)

OFFERED_VALUES = 200
METRICS: dict[Metric, str] = {
    "statistical_parity": "getting the good outcome",
    "equal_opportunity": "getting it when it is deserved",
    "predictive_equality": "getting it when it is not",
    "equalized_odds": "both of the last two",
    "predictive_parity": "deserving it when it is given",
}
GOALS = {
    "a gap within 1 point": {},
    "a gap within 2 points": {"tolerance": 0.02},
    "a gap within 5 points": {"tolerance": 0.05},
    "the four-fifths rule": {"min_ratio": 0.8},
}


@router.get("/tables/{dataset_id}")
async def show_table(request: Request, service: CurrentService, tenant: Tenant, dataset_id: str) -> Response:
    """The choice of columns and, once they are chosen, of their values."""
    return await _choices(request, service, tenant, dataset_id, FormData(request.query_params.multi_items()))  # type: ignore[arg-type]


@router.post("/tables/{dataset_id}")
async def start(request: Request, service: CurrentService, tenant: Tenant, dataset_id: str) -> Response:
    """Starts a job or a review. If that is refused, the form comes back as it was, with the cause."""
    form, dataset = (
        await read_form(request),
        await run_in_threadpool(get_dataset, service, tenant, dataset_id),
    )
    is_review = form.get("start") == "review"
    try:
        with checking():
            fields = problem_fields(form, dataset.columns) | {"dataset_id": dataset_id}
            body = (ReviewRequest if is_review else JobRequest).model_validate(fields)
        made = await admit(reviewing.start_review if is_review else submit_job, service, tenant, body, None)
    except NotFoundError:
        raise
    except (LabelflipError, HttpError, RequestValidationError) as error:
        refusal, _ = describe(error)
        return await _choices(request, service, tenant, dataset_id, form, refusal.status, refusal.detail)
    return see(f"/{'reviews' if is_review else 'jobs'}/{made}")


@router.get("/jobs/{job_id}")
async def show_job(request: Request, service: CurrentService, tenant: Tenant, job_id: str) -> Response:
    """The job's progress, and in the end its report or its error."""
    job = await run_in_threadpool(jobs.get_job, service.store, tenant, job_id, with_result=False)
    if job.status != "succeeded":
        return page(request, "progress.html", job=job, error=json.loads(job.error_json or "null"))
    own = job_links(job.id)
    links = {
        "Home": "/",
        CORRECTED_LINK: own.dataset,
        "Ranking": own.ranking_csv,
        "Have people review the labels": f"/jobs/{job.id}/review",
        "Rank this table again": f"/tables/{job.dataset_id}",
    }
    return await job_page(service, tenant, [job_id], links)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(service: CurrentService, tenant: Tenant, job_id: str) -> Response:
    """Stops the job."""
    jobs.cancel_job(service.store, tenant, job_id)
    return see(f"/jobs/{job_id}")


async def _choices(
    request: Request,
    service: Service,
    tenant: str,
    dataset_id: str,
    form: FormData,
    status: int = 200,
    problem: str | None = None,
) -> Response:
    dataset, sides = await run_in_threadpool(get_dataset, service, tenant, dataset_id), {}
    if "label" in form and "group" in form:
        columns = [column_at(dataset.columns, form[name]) for name in ("label", "group")]
        task = partial(
            commonest_values, service.store.files, dataset_id, [each.name for each in columns], OFFERED_VALUES
        )
        sides = dict(
            zip(
                ("favorable", "privileged"),
                zip(columns, await service.pool.call(tenant, task), strict=True),
                strict=True,
            )
        )
    choices = {
        "goals": GOALS,
        "metrics": METRICS,
        "kinds": get_args(ModelKind),
        "as_field": as_field,
    }
    return page(
        request, "table.html", status, dataset=dataset, form=form, sides=sides, problem=problem, **choices
    )

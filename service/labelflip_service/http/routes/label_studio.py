"""The calls that speak Label Studio's own formats."""

import json
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any

import polars as pl
from fastapi import BackgroundTasks, Query, Request, Response
from pydantic import AwareDatetime, Field
from starlette.concurrency import run_in_threadpool

from labelflip.errors import InputError
from labelflip.options import Options
from labelflip.results import Channel, Entry, Record
from labelflip.review import label_studio
from labelflip.review.roster import Fault
from labelflip.wire import JobRequest
from labelflip_service.http import reviewing
from labelflip_service.http.downloads import json_response
from labelflip_service.http.errors import documented
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_service.http.uploads import UPLOAD_BODY, UploadOptions, receive_file
from labelflip_worker.logs import log_event
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import Store, batches, owned, reviews
from labelflip_worker.store.datasets import get_dataset
from labelflip_worker.store.files import ranking_file
from labelflip_worker.store.jobs import get_succeeded_job
from labelflip_worker.tasks.jobs import ranking_predictions

router = api_router("Label Studio")


class Prediction(Record):
    task: int
    model_version: str
    """The id of the job or batch. Make it the project's model version."""
    score: float
    """The task's rank over the number of tasks, so the lowest comes first."""
    result: list[Any]
    """Always empty, so that no answer is suggested to the reviewer."""


class PredictionsQuery(Options):
    limit: int | None = Field(default=None, ge=1, le=2**31 - 1)
    """How many tasks to give, from the top of the ranking; by default, all."""


class AnswerQuery(Options):
    from_name: str | None = None
    """The control that holds the reviewer's label; by default, the one named like the label column."""


class ExportQuery(AnswerQuery):
    since: AwareDatetime | None = None
    """Only annotations saved after this are verdicts; by default, the time that the dataset was uploaded."""


class WebhookEvent(Record):
    """Its other fields are never read: `project` holds secrets."""

    action: str = Field(examples=["ANNOTATION_CREATED"])
    annotation: dict[str, Any] | list[dict[str, Any]] | None = None


class Receipt(Record):
    recorded: int
    """Verdicts that were new."""
    repeated: int
    """Verdicts that the review already had."""
    ignored: dict[str, int]
    """Annotations that are not verdicts, by cause."""


@router.get(
    "/v1/jobs/{job_id}/label-studio/predictions",
    response_model=list[Prediction],
    responses=documented(404, 409),
)
async def get_ranking_predictions(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[PredictionsQuery, Query()]
) -> Response:
    """The ranking, as a body for Label Studio's predictions import."""

    def make(runner: Runner) -> Response:
        job = get_succeeded_job(service.store, tenant, job_id)
        label_studio.check_keyed_by_task(JobRequest.model_validate_json(job.request_json), job.result_json)
        ranking = ranking_file(job.id, job.attempt)
        return json_response(
            runner.call(partial(ranking_predictions, service.store.files, ranking, query.limit, job.id))
        )

    return await service.pool.run(tenant, make)


@router.get(
    "/v1/reviews/{review_id}/batches/{batch_id}/label-studio/predictions",
    response_model=list[Prediction],
    responses=documented(404),
)
async def get_batch_predictions(
    service: CurrentService, tenant: Tenant, review_id: str, batch_id: str
) -> Response:
    """The batch, as a body for Label Studio's predictions import."""

    def answer() -> Response:
        batch = batches.get_batch(service.store, _review_of_tasks(service.store, tenant, review_id), batch_id)
        task_ids = [item["id"] for item in json.loads(batch.items_json)]
        return json_response(
            label_studio.predictions_json(pl.Series(task_ids), batch.id) if task_ids else "[]"
        )

    return await service.in_turn(tenant, answer)


@router.post("/v1/reviews/{review_id}/label-studio/webhook", responses=documented(404, 408, 413, 507))
def receive_webhook(
    service: CurrentService,
    tenant: Tenant,
    review_id: str,
    event: WebhookEvent,
    query: Annotated[AnswerQuery, Query()],
    afterwards: BackgroundTasks,
) -> Receipt:
    """Stores a new or changed annotation as a verdict. The refit comes after the answer."""
    review = _review_of_tasks(service.store, tenant, review_id)
    if event.annotation is None and event.action in label_studio.VERDICT_ACTIONS:
        raise InputError("no_payload", "The event has no annotation. Turn on the webhook's Send payload.")
    annotations = [event.annotation] if isinstance(event.annotation, dict) else event.annotation or []
    harvest = label_studio.read_webhook(event.action, annotations, _control(review, query))
    afterwards.add_task(reviewing.catch_up, service, tenant, review_id)
    return _record(service.store, review, harvest, "label_studio_webhook")


@router.post(
    "/v1/reviews/{review_id}/label-studio/export",
    responses=documented(404, 408, 413, 507),
    openapi_extra=UPLOAD_BODY,
)
async def receive_export(
    request: Request,
    service: CurrentService,
    tenant: Tenant,
    review_id: str,
    query: Annotated[ExportQuery, Query()],
    afterwards: BackgroundTasks,
) -> Receipt:
    """Takes a later JSON export of the project, and stores the verdicts that the webhook missed."""
    store, limits = service.store, service.settings.limits
    review = await run_in_threadpool(_review_of_tasks, store, tenant, review_id)
    dataset = await run_in_threadpool(get_dataset, store, tenant, review.dataset_id)
    since = query.since or datetime.fromtimestamp(dataset.created_at, UTC)
    with service.pool.place(tenant), service.scratch_file() as path:
        await receive_file(request, UploadOptions(), limits.max_bytes, path)
        read = partial(label_studio.read_export, path, _control(review, query), since, limits)
        harvest = await service.pool.borrow(tenant, lambda runner: runner.call(read))
    afterwards.add_task(reviewing.catch_up, service, tenant, review_id)
    return await service.in_turn(tenant, partial(_record, store, review, harvest, "label_studio_export"))


def _review_of_tasks(store: Store, tenant: str, review_id: str) -> owned.StoredRow:
    review = reviews.get_review(store, tenant, review_id, with_result=True)
    label_studio.check_keyed_by_task(reviewing.request_of(review), review.result_json)
    return review


def _control(review: owned.StoredRow, query: AnswerQuery) -> str:
    return query.from_name or reviewing.request_of(review).label.column


def _record(store: Store, review: owned.StoredRow, harvest: label_studio.Harvest, source: Channel) -> Receipt:
    """A project has tasks and answers that the review does not know, and they must not hold up the rest."""
    resolved = reviewing.roster_of(store, review).resolve(harvest.verdicts, source)
    entries = [entry for entry in resolved if isinstance(entry, Entry)]
    faults = Counter[str](fault.code for fault in resolved if isinstance(fault, Fault))
    recorded = reviewing.store_entries(store, review, entries)
    receipt = Receipt(recorded=recorded, repeated=len(entries) - recorded, ignored=harvest.ignored + faults)
    # Label Studio shows nobody a webhook's answer.
    log_event("annotations received", review_id=review.id, source=source, **receipt.model_dump())
    return receipt

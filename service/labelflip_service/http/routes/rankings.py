"""What a successful job leaves: its ranking, and the table with its flips made."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from labelflip.errors import OptionsError
from labelflip.options import Options, Value
from labelflip.results import RankingHead, Record, Stop
from labelflip.wire import JobRequest
from labelflip_service.http.downloads import TABLE_RESPONSE, TableQuery, download
from labelflip_service.http.errors import documented
from labelflip_service.http.routing import CurrentService, Offset, Page, Tenant, api_router, json_response
from labelflip_worker.errors import ConflictError
from labelflip_worker.store.files import ranking_file
from labelflip_worker.store.jobs import get_succeeded_job
from labelflip_worker.store.rankings import read_page
from labelflip_worker.tasks import jobs as tasks

router = api_router("jobs")


class RankedRow(Record):
    rank: int
    """From 1."""
    index: int
    """The row's 0-based position in the uploaded table."""
    id: Value | None
    """The row's value of `id_column`."""
    score: float | None
    label: Value = Field(examples=["no"])
    suggested_label: Value = Field(examples=["yes"])
    group: Value | None = Field(examples=["female"])
    probability_wrong: float | None
    """The original model's probability for the other label."""


class RankingPage(Page[RankedRow]):
    pass


class RankingQuery(Options):
    offset: Offset = 0
    limit: int = Field(default=1000, ge=1, le=100_000)
    """The most rows to give."""
    format: Literal["json", "csv"] = "json"
    """`csv` gives the whole ranking, whatever `offset` and `limit` say."""
    spreadsheet: bool = True
    """In CSV, keep text from running as a formula in a spreadsheet. `false` gives the exact cells."""


class CorrectedQuery(TableQuery):
    flips: int | None = Field(default=None, ge=0)
    """How many labels to flip, from the top of the ranking; by default, as many as at the stop."""


class _StopAndTotal(BaseModel):
    """The part of a result that a download needs."""

    stop: Stop
    ranking: RankingHead


@router.get(
    "/v1/jobs/{job_id}/ranking",
    response_model=RankingPage,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **documented(404, 409, 507)},
)
async def get_ranking(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[RankingQuery, Query()]
) -> Response:
    """The training rows, with the best label to flip first."""
    files = service.store.files
    job = await run_in_threadpool(get_succeeded_job, service.store, tenant, job_id, with_result=False)
    ranking = ranking_file(job.id, job.attempt)
    if query.format == "csv":
        write = partial(tasks.export_ranking, files, ranking, query.spreadsheet)
        return await download(service, write, f"{job.id}-ranking", "csv")

    def page_json() -> str:
        total, rows = read_page(files, ranking, query.offset, query.limit)
        return f'{{"total":{total},"items":{rows.write_json()}}}'

    return json_response(await run_in_threadpool(page_json))


@router.get(
    "/v1/jobs/{job_id}/dataset", response_class=Response, responses=TABLE_RESPONSE | documented(404, 409, 507)
)
async def get_corrected_dataset(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[CorrectedQuery, Query()]
) -> Response:
    """The uploaded table with the top of the ranking flipped, and nothing else changed."""
    job = await run_in_threadpool(get_succeeded_job, service.store, tenant, job_id)
    flips = _flip_count(
        await run_in_threadpool(_StopAndTotal.model_validate_json, job.result_json), query.flips
    )
    write = partial(
        tasks.export_corrected,
        service.store.files,
        JobRequest.model_validate_json(job.request_json),
        ranking_file(job.id, job.attempt),
        flips,
        query.format,
        query.spreadsheet,
    )
    return await download(service, write, f"{job.id}-{flips}-flips", query.format)


def _flip_count(result: _StopAndTotal, asked: int | None) -> int:
    if asked is None and not result.stop.reached:
        raise ConflictError(
            "stop_not_reached",
            "No count of flips gave a useful model with a gap within the tolerance, so there is no default. "
            f"Choose a count with ?flips=K; the fairest was {result.stop.flips}.",
        )
    if asked is not None and asked > result.ranking.total:
        raise OptionsError(
            "too_many_flips", f"flips can be at most {result.ranking.total}, the number of ranked rows."
        )
    return result.stop.flips if asked is None else asked

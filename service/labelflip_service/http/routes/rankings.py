"""What a successful job leaves: its ranking, and the table with its flips made."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from labelflip.options import Options
from labelflip.results import RankingHead, Stop, flips_to_make
from labelflip.wire import CorrectedQuery, JobRequest, Offset, Page, RankedRow
from labelflip_service.http.downloads import TABLE_RESPONSE, download, json_response
from labelflip_service.http.errors import documented
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_worker.store.files import ranking_file
from labelflip_worker.store.jobs import get_succeeded_job
from labelflip_worker.store.rankings import read_page
from labelflip_worker.tasks.jobs import export_flipped, export_ranking

router = api_router("jobs")


class RankingPage(Page[RankedRow]):
    pass


class CsvQuery(Options):
    spreadsheet: bool = True
    """Keep text from running as a formula in a spreadsheet. `false` gives the exact cells."""


class RankingQuery(CsvQuery):
    offset: Offset = 0
    limit: int = Field(default=1000, ge=1, le=100_000)
    """The most rows to give."""
    format: Literal["json", "csv"] = "json"
    """`csv` is another way to ask for ranking.csv."""


class _StopAndTotal(BaseModel):
    """The part of a result that a download needs."""

    stop: Stop
    ranking: RankingHead


@router.get(
    "/v1/jobs/{job_id}/ranking",
    response_model=RankingPage,
    responses=documented(404, 409),
)
async def get_ranking(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[RankingQuery, Query()]
) -> Response:
    """The training rows, with the best label to flip first."""
    if query.format == "csv":
        return await get_ranking_csv(service, tenant, job_id, query)
    files = service.store.files
    job = await run_in_threadpool(get_succeeded_job, service.store, tenant, job_id, with_result=False)
    ranking = ranking_file(job.id, job.attempt)

    def page() -> Response:
        total, rows = read_page(files, ranking, query.offset, query.limit)
        return json_response(f'{{"total":{total},"items":{rows.write_json()}}}')

    return await service.in_turn(tenant, page)


@router.get(
    "/v1/jobs/{job_id}/ranking.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}, **documented(404, 409, 507)},
)
async def get_ranking_csv(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[CsvQuery, Query()]
) -> Response:
    """The whole ranking, as CSV."""
    job = await run_in_threadpool(get_succeeded_job, service.store, tenant, job_id, with_result=False)
    write = partial(export_ranking, service.store.files, ranking_file(job.id, job.attempt), query.spreadsheet)
    return await download(service, tenant, write, f"{job.id}-ranking", "csv")


@router.get(
    "/v1/jobs/{job_id}/dataset", response_class=Response, responses=TABLE_RESPONSE | documented(404, 409, 507)
)
async def get_corrected_dataset(
    service: CurrentService, tenant: Tenant, job_id: str, query: Annotated[CorrectedQuery, Query()]
) -> Response:
    """The uploaded table with the top of the ranking flipped, and nothing else changed."""

    def prepare() -> tuple[int, Callable[[Path], None]]:
        job = get_succeeded_job(service.store, tenant, job_id)
        result = _StopAndTotal.model_validate_json(job.result_json)
        flips = flips_to_make(result.stop, result.ranking.total, query.flips, "?flips=K")
        request, ranking = JobRequest.model_validate_json(job.request_json), ranking_file(job.id, job.attempt)
        return flips, partial(export_flipped, service.store.files, request, ranking, flips, query)

    flips, write = await service.in_turn(tenant, prepare)
    return await download(service, tenant, write, f"{job_id}-{flips}-flips", query.format)

"""Uploading, listing and deleting tables."""

import json
from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from labelflip.wire import Dataset, Page
from labelflip_service.http.errors import documented
from labelflip_service.http.idempotency import KeyHeader, create_once
from labelflip_service.http.routing import CurrentService, PageQuery, Tenant, api_router
from labelflip_service.http.uploads import UploadOptions, receive_upload
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import datasets, deletion, owned
from labelflip_worker.store.idempotency import IdempotencyKey
from labelflip_worker.tasks.tables import import_table

router = api_router("datasets")

FILE = {"type": "string", "format": "binary"}
UPLOAD_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": FILE}, "required": ["file"]}
        },
        "application/octet-stream": {"schema": FILE},
    },
}


class DatasetPage(Page[Dataset]):
    pass


@router.post(
    "/v1/datasets",
    status_code=201,
    responses=documented(408, 413, 507),
    openapi_extra={"requestBody": UPLOAD_BODY},
)
async def create_dataset(
    request: Request,
    response: Response,
    service: CurrentService,
    tenant: Tenant,
    options: Annotated[UploadOptions, Query()],
    idempotency_key: KeyHeader = None,
) -> Dataset:
    """Stores a table: CSV, TSV, Parquet, xlsx, JSON or JSON Lines, or one of those in gzip or zip."""
    store, limits = service.store, service.settings.limits

    def add(key: IdempotencyKey | None, runner: Runner) -> str:
        with datasets.reserve_dataset(store) as dataset_id:
            rows, columns_json = runner.call(
                partial(import_table, store.files, dataset_id, path, upload.name, upload.options, limits)
            )
            dataset = datasets.NewDataset(
                dataset_id, upload.name, rows, upload.bytes, upload.sha256, read_options_json, columns_json
            )
            datasets.add_dataset(store, tenant, dataset, key)
        return dataset_id

    with service.pool.place(), service.scratch_file() as path:
        upload = await receive_upload(request, options, limits.max_bytes, path)
        read_options_json = upload.options.model_dump_json(exclude_defaults=True)
        content = upload.sha256 + read_options_json + (options.name or "")
        dataset_id = await create_once(
            request, idempotency_key, content, lambda key: service.pool.borrow(partial(add, key))
        )
    response.headers["Location"] = f"/v1/datasets/{dataset_id}"
    return await run_in_threadpool(get_dataset, service, tenant, dataset_id)


@router.get("/v1/datasets")
def list_datasets(
    service: CurrentService, tenant: Tenant, page: Annotated[PageQuery, Query()]
) -> DatasetPage:
    """Newest first."""
    total, records = datasets.list_datasets(service.store, tenant, page.offset, page.limit)
    return DatasetPage(total=total, items=[_describe(record) for record in records])


@router.get("/v1/datasets/{dataset_id}", responses=documented(404))
def get_dataset(service: CurrentService, tenant: Tenant, dataset_id: str) -> Dataset:
    """The table's size, and how each column was read."""
    return _describe(datasets.get_dataset(service.store, tenant, dataset_id))


@router.delete("/v1/datasets/{dataset_id}", status_code=204, responses=documented(404, 409, 507))
def delete_dataset(
    service: CurrentService,
    tenant: Tenant,
    dataset_id: str,
    force: Annotated[bool, Query(description="Delete it even if a review holds verdicts on it.")] = False,
) -> None:
    """Also stops and deletes every job and review that uses the dataset."""
    deletion.delete_dataset(service.store, tenant, dataset_id, force=force)


def _describe(record: owned.StoredRow) -> Dataset:
    return Dataset.model_validate({**record._asdict(), "columns": json.loads(record.columns_json)})

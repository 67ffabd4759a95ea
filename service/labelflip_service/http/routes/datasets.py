"""Uploading, listing and deleting tables."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.concurrency import run_in_threadpool

from labelflip.wire import Dataset, Page, PageQuery
from labelflip_service.http.errors import documented
from labelflip_service.http.idempotency import CreateOnce
from labelflip_service.http.routing import CurrentService, Tenant, api_router
from labelflip_service.http.service import Service
from labelflip_service.http.uploads import UPLOAD_BODY, Upload, UploadOptions, receive_upload
from labelflip_worker.processes.runner import Runner
from labelflip_worker.store import datasets, deletion, owned, schema
from labelflip_worker.store.datasets import NewDataset
from labelflip_worker.store.idempotency import IdempotencyKey
from labelflip_worker.tasks.tables import import_table

router = api_router("datasets")


class DatasetPage(Page[Dataset]):
    pass


@router.post("/v1/datasets", status_code=201, responses=documented(408, 413, 507), openapi_extra=UPLOAD_BODY)
async def create_dataset(
    request: Request,
    response: Response,
    service: CurrentService,
    tenant: Tenant,
    options: Annotated[UploadOptions, Query()],
    create_once: CreateOnce,
) -> Dataset:
    """Stores a table: CSV, TSV, Parquet, Arrow, xlsx, JSON or JSON Lines, or one of those in gzip or zip."""
    with service.pool.place(tenant), service.scratch_file() as path:
        upload = await receive_upload(request, options, service.settings.max_bytes, path)
        content = upload.sha256 + upload.options.model_dump_json(exclude_defaults=True) + (options.name or "")
        dataset_id = await create_once(content, partial(store_upload, service, tenant, upload, path))
    response.headers["Location"] = f"/v1/datasets/{dataset_id}"
    return await run_in_threadpool(get_dataset, service, tenant, dataset_id)


async def store_upload(
    service: Service, tenant: str, upload: Upload, path: Path, key: IdempotencyKey | None
) -> str:
    """Reads the file at `path` into a dataset, and gives its id. The caller holds a place in the pool."""
    store, limits = service.store, service.settings.limits
    reading = upload.options.model_dump_json(exclude_defaults=True)

    def add(runner: Runner) -> str:
        with datasets.reserve_dataset(store) as dataset_id:
            task = partial(import_table, store.files, dataset_id, path, upload.name, upload.options, limits)
            rows, columns = runner.call(task)
            dataset = NewDataset(dataset_id, upload.name, rows, upload.bytes, upload.sha256, reading, columns)
            datasets.add_dataset(store, tenant, dataset, key)
        return dataset_id

    return await service.pool.borrow(tenant, add)


@router.get("/v1/datasets")
def list_datasets(
    service: CurrentService, tenant: Tenant, page: Annotated[PageQuery, Query()]
) -> DatasetPage:
    """Newest first."""
    total, records = owned.list_owned(service.store, schema.datasets, tenant, schema.datasets.select(), page)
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

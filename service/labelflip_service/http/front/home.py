"""Signing in, the lists, and getting a table in."""

import hashlib
import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Table, select
from starlette.concurrency import run_in_threadpool

from labelflip.example import example_table
from labelflip.options import ReadOptions
from labelflip.ranking.methods import METHODS
from labelflip.wire import PageQuery
from labelflip_service.http import access
from labelflip_service.http.front.forms import read_form
from labelflip_service.http.front.pages import page, see
from labelflip_service.http.routes.datasets import store_upload
from labelflip_service.http.routing import CurrentService, Tenant
from labelflip_service.http.uploads import Upload, UploadOptions, receive_upload
from labelflip_worker.store import owned, schema

router = APIRouter(include_in_schema=False)

LISTED = 10
Skip = Annotated[int, Query(ge=0, le=2**31 - 1)]


@router.get("/")
def show_home(
    request: Request,
    service: CurrentService,
    tenant: Tenant,
    jobs: Skip = 0,
    reviews: Skip = 0,
    tables: Skip = 0,
) -> Response:
    """The upload form, and a page each of the tenant's jobs, reviews and tables."""
    datasets = schema.datasets

    def listed(table: Table, offset: int, *names: str) -> dict[str, object]:
        query = select(*(table.c[name] for name in ("id", "created_at", *names)))
        if table is not datasets:
            name = select(datasets.c.name).where(datasets.c.id == table.c.dataset_id).scalar_subquery()
            query = query.add_columns(name.label("name"), table.c.request_json)
        total, rows = owned.list_owned(
            service.store, table, tenant, query, PageQuery(offset=offset, limit=LISTED)
        )
        return {"rows": rows, "offset": offset, "total": total, "size": LISTED}

    return page(
        request,
        "home.html",
        jobs=listed(schema.jobs, jobs, "status", "method"),
        reviews=listed(schema.reviews, reviews, "verdicts"),
        tables=listed(datasets, tables, "name", "rows"),
        methods=METHODS,
        reading=ReadOptions.model_fields,
    )


@router.post(access.SIGN_IN)
async def sign_in(request: Request, service: CurrentService) -> Response:
    """Trades a key for a cookie, and goes on to the page that was wanted."""
    form = await read_form(request)
    # Only a path of this service: "//host" and "/\host" would lead a browser elsewhere.
    wanted = given if re.fullmatch(r"/(\w[\w/.=&?-]*)?", given := str(form.get("wanted")), re.ASCII) else "/"
    if (session := access.start_session(service.keys, str(form.get("key", "")))) is None:
        return page(
            request, "sign_in.html", 401, wanted=wanted, problem="That is not one of this service's keys."
        )
    response = see(wanted)
    is_secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(access.COOKIE, session, access.SESSION_SECONDS, httponly=True, secure=is_secure)
    return response


@router.post("/sign-out")
async def sign_out() -> Response:
    """Has the browser forget its cookie."""
    response = see("/")
    response.delete_cookie(access.COOKIE)
    return response


@router.post("/tables")
async def upload_table(request: Request, service: CurrentService, tenant: Tenant) -> Response:
    """Stores the form's file."""
    with service.pool.place(tenant), service.scratch_file() as path:
        upload = await receive_upload(
            request, UploadOptions(), service.settings.max_bytes, path, skip_blank=True
        )
        return see(f"/tables/{await store_upload(service, tenant, upload, path, None)}")


@router.post("/example")
async def take_example(service: CurrentService, tenant: Tenant) -> Response:
    """Stores the generated loans, as if they had been uploaded."""
    table = await run_in_threadpool(example_table)
    content = table.write_csv().encode()
    upload = Upload("loans.csv", ReadOptions(), len(content), hashlib.sha256(content).hexdigest())
    with service.pool.place(tenant), service.scratch_file() as path:
        path.write_bytes(content)
        dataset_id = await store_upload(service, tenant, upload, path, None)
    label, group = map(table.columns.index, ("approved", "gender"))
    return see(f"/tables/{dataset_id}?label={label}&group={group}")

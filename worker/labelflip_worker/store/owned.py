"""Adding, finding and listing one tenant's records, in any table with `id`, `tenant` and `created_at`."""

import re
import secrets
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, false, func, insert, select
from sqlalchemy.exc import IntegrityError

from labelflip.wire import PageQuery, ProblemRequest
from labelflip_worker.errors import not_found
from labelflip_worker.store import Store
from labelflip_worker.store.schema import DATASET_COLUMNS

ID_PATTERN = re.compile(r"[a-z]+_[0-9a-f]{24}")
StoredRow = Row[*tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]


def new_id(prefix: str) -> str:
    """An id that cannot be guessed, and that starts with its kind."""
    return f"{prefix}_{secrets.token_hex(12)}"


def is_id(column: ColumnElement[str], value: str) -> ColumnElement[bool]:
    """Text that cannot be an id never reaches the database: PostgreSQL raises on some characters."""
    return column == value if ID_PATTERN.fullmatch(value) else false()


def get_owned(
    connection: Connection, table: Table, tenant: str, record_id: str, query: Query | None = None
) -> StoredRow:
    """The record, or NotFoundError. `query` narrows the columns or takes a lock."""
    query = select(table) if query is None else query
    record = connection.execute(query.where(is_id(table.c.id, record_id), table.c.tenant == tenant)).first()
    if record is None:
        raise not_found(table.name.removesuffix("s"))
    return record


def list_owned(
    store: Store, table: Table, tenant: str, query: Query, paging: PageQuery
) -> tuple[int, Sequence[StoredRow]]:
    """How many of the tenant's records have the values that `paging` asks for, and a page, newest first."""
    query = query.where(table.c.tenant == tenant)
    for name, value in paging.model_dump(exclude={"offset", "limit"}, exclude_none=True).items():
        query = query.where(is_id(table.c[name], value) if name.endswith("_id") else table.c[name] == value)
    page = query.order_by(table.c.created_at.desc(), table.c.id).offset(paging.offset).limit(paging.limit)
    with store.database.read() as connection:
        total = connection.execute(query.with_only_columns(func.count(table.c.id))).scalar_one()
        return total, connection.execute(page).all()


def add_request(
    connection: Connection, table: Table, tenant: str, request: ProblemRequest, **values: object
) -> None:
    """Inserts a job or a review. Raises NotFoundError if one of its datasets has just been deleted."""
    values |= dict(
        zip(DATASET_COLUMNS, request.dataset_ids, strict=True), request_json=request.model_dump_json()
    )
    try:
        connection.execute(insert(table).values(tenant=tenant, created_at=time.time(), **values))
    except IntegrityError as error:
        raise not_found("dataset") from error

"""Finding and listing the records of one tenant, in any table with `id`, `tenant` and `created_at`."""

import re
import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, false, func, select

from labelflip_worker.errors import not_found

ID_PATTERN = re.compile(r"[a-z]+_[0-9a-f]{24}")
StoredRow = Row[*tuple[Any, ...]]
Query = Select[*tuple[Any, ...]]


def new_id(prefix: str) -> str:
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
    connection: Connection, table: Table, tenant: str, query: Query, offset: int, limit: int
) -> tuple[int, Sequence[StoredRow]]:
    """How many records match, and one page of them, newest first."""
    query = query.where(table.c.tenant == tenant)
    total = connection.execute(query.with_only_columns(func.count(table.c.id))).scalar_one()
    page = query.order_by(table.c.created_at.desc(), table.c.id).offset(offset).limit(limit)
    return total, connection.execute(page).all()

"""Rows handed out to reviewers. A batch holds its rows until its lease ends or it is deleted."""

import time
from dataclasses import dataclass

import numpy as np
import polars as pl
from sqlalchemy import Connection, delete, insert, select

from labelflip.errors import NotFoundError
from labelflip.options import BatchRequest
from labelflip_worker.store import Store
from labelflip_worker.store.idempotency import IdempotencyKey, forget_key, record_key
from labelflip_worker.store.owned import StoredRow, is_id, new_id
from labelflip_worker.store.reviews import lock_review
from labelflip_worker.store.schema import batches
from labelflip_worker.store.verdicts import judged_since

_INDEX_TYPE = "<i8"


@dataclass(frozen=True)
class Offer:
    """The best rows that were free when a review was last read."""

    rows: pl.DataFrame
    is_all: bool  # whether no other row was free


def handed_out(store: Store, review: StoredRow) -> pl.Series:
    """The indices of the rows in batches whose lease has not ended."""
    with store.database.read() as connection:
        return _handed_out(store, connection, review)


def add_batch(
    store: Store, review: StoredRow, offer: Offer, request: BatchRequest, key: IdempotencyKey | None
) -> str | None:
    """The batch's id, or None if others have meanwhile taken so many of the rows that it would be short."""
    with store.database.write() as connection:
        judged = judged_since(connection, lock_review(connection, review), review.verdicts)
        taken = pl.concat([judged, _handed_out(store, connection, review)])
        rows = offer.rows.filter(~pl.col("index").is_in(taken.implode())).head(request.size)
        if len(rows) < request.size and not offer.is_all:
            return None
        batch_id = new_id("batch")
        batch = insert(batches).values(
            id=batch_id,
            review_id=review.id,
            created_at=time.time(),
            expires_at=store.database.now + request.lease_seconds,
            row_indices=rows["index"].to_numpy().astype(_INDEX_TYPE).tobytes(),
            items_json=rows.write_json(),
        )
        connection.execute(batch)
        record_key(connection, key, batch_id, review.dataset_id)
    return batch_id


def get_batch(store: Store, review: StoredRow, batch_id: str) -> StoredRow:
    """The review's batch, or NotFoundError."""
    query = select(batches).where(is_id(batches.c.id, batch_id), batches.c.review_id == review.id)
    with store.database.read() as connection:
        if (batch := connection.execute(query).first()) is None:
            raise _no_batch()
    return batch


def delete_batch(store: Store, review: StoredRow, batch_id: str) -> None:
    """Frees the batch's rows, and its idempotency key."""
    query = delete(batches).where(is_id(batches.c.id, batch_id), batches.c.review_id == review.id)
    with store.database.write() as connection:
        lock_review(connection, review)
        if not connection.execute(query).rowcount:
            raise _no_batch()
        forget_key(connection, batch_id)


def _handed_out(store: Store, connection: Connection, review: StoredRow) -> pl.Series:
    query = select(batches.c.row_indices).where(
        batches.c.review_id == review.id, batches.c.expires_at > store.database.now
    )
    return pl.Series(np.frombuffer(b"".join(connection.scalars(query)), _INDEX_TYPE))


def _no_batch() -> NotFoundError:
    return NotFoundError(
        "batch_not_found", "This review has no batch with this id. It may have been given back already."
    )

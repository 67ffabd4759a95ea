"""Rows handed out to reviewers. A batch holds its rows until its lease ends or it is deleted.

The audit's draws are kept apart, since they count for as long as the review lasts.
"""

import json
import time
from collections.abc import Sequence

import numpy as np
import polars as pl
from sqlalchemy import Connection, delete, func, insert, select

from labelflip.errors import NotFoundError
from labelflip.options import BatchRequest, ReviewOptions
from labelflip.review.audit import Draws
from labelflip.review.batches import Offer, deal, held
from labelflip.wire import PageQuery
from labelflip_worker.store import Store
from labelflip_worker.store.idempotency import IdempotencyKey, forget_key, record_key
from labelflip_worker.store.owned import StoredRow, is_id, new_id
from labelflip_worker.store.reserve import using_reserve
from labelflip_worker.store.reviews import lock_review
from labelflip_worker.store.schema import batches, draws
from labelflip_worker.store.verdicts import log_of

KEPT_EXPIRED_ROWS = 50_000  # In all of a review's batches whose lease has ended: about 7 MB.
_INDEX_TYPE = np.dtype("<i8")
_SUMMARY = select(
    *(column for column in batches.c if column.name not in ("row_indices", "items_json")),
    (func.length(batches.c.row_indices) // _INDEX_TYPE.itemsize).label("size"),
)


def handed_out(store: Store, review: StoredRow) -> pl.Series:
    """The indices of the rows that batches hold."""
    with store.database.read() as connection:
        return _handed_out(store, connection, review)


def read_draws(store: Store, review: StoredRow) -> list[Draws]:
    """All that the audit has drawn, oldest first."""
    with store.database.read() as connection:
        return _draws(connection, review)


def add_batch(
    store: Store,
    review: StoredRow,
    options: ReviewOptions,
    offer: Offer,
    known_draws: int,
    request: BatchRequest,
    key: IdempotencyKey | None,
) -> str | None:
    """The batch's id, or None if others have meanwhile taken so many of the rows that it would be short.

    The offer was made when the review had `known_draws` records of draws.
    """
    with store.database.write() as connection:
        latest = lock_review(connection, review)
        judged = log_of(connection, latest)["row_index"][review.verdicts :]
        taken, since = (
            pl.concat([judged, _handed_out(store, connection, latest)]),
            _draws(connection, review, known_draws),
        )
        if (dealt := deal(offer, options, request.size, taken, since)) is None:
            return None
        (rows, drawn), batch_id = dealt, new_id("batch")
        batch = insert(batches).values(
            id=batch_id,
            review_id=review.id,
            created_at=time.time(),
            expires_at=store.database.now + request.lease_seconds,
            verdicts=latest.verdicts,
            reviewer_json=json.dumps(request.reviewer),
            row_indices=rows["index"].to_numpy().astype(_INDEX_TYPE).tobytes(),
            items_json=rows.write_json(),
        )
        _forget_old_batches(store, connection, review)
        connection.execute(batch)
        if drawn.indices:
            values = {"number": known_draws + len(since) + 1, "draws_json": drawn.model_dump_json()}
            connection.execute(insert(draws).values(review_id=review.id, **values))
        record_key(connection, key, batch_id, review.dataset_id)
    return batch_id


def list_batches(store: Store, review: StoredRow, page: PageQuery) -> tuple[int, Sequence[StoredRow]]:
    """How many batches the review has, and a page of them without their rows, newest first."""
    query = _SUMMARY.where(batches.c.review_id == review.id)
    ordered = query.order_by(batches.c.created_at.desc(), batches.c.id).offset(page.offset).limit(page.limit)
    with store.database.read() as connection:
        total = connection.execute(query.with_only_columns(func.count(batches.c.id))).scalar_one()
        return total, connection.execute(ordered).all()


def get_batch(store: Store, review: StoredRow, batch_id: str) -> StoredRow:
    """The review's batch, or NotFoundError."""
    query = select(batches).where(is_id(batches.c.id, batch_id), batches.c.review_id == review.id)
    with store.database.read() as connection:
        if (batch := connection.execute(query).first()) is None:
            raise _no_batch()
    return batch


def indices_of(batch: StoredRow) -> pl.Series:
    """The batch's rows, by their position in the table."""
    return pl.Series(np.frombuffer(batch.row_indices, _INDEX_TYPE))


def delete_batch(store: Store, review: StoredRow, batch_id: str) -> None:
    """Frees the batch's rows, and its idempotency key."""
    query = delete(batches).where(is_id(batches.c.id, batch_id), batches.c.review_id == review.id)

    def give_back() -> None:
        with store.database.write() as connection:
            lock_review(connection, review)
            if not connection.execute(query).rowcount:
                raise _no_batch()
            forget_key(connection, batch_id)

    using_reserve(store, give_back)
    store.database.owes_erasure = True


def _forget_old_batches(store: Store, connection: Connection, review: StoredRow) -> None:
    expired = _SUMMARY.where(batches.c.review_id == review.id, batches.c.expires_at < store.database.now)
    rows = 0
    for batch in connection.execute(expired.order_by(batches.c.expires_at.desc())).all():
        if (rows := rows + batch.size) > KEPT_EXPIRED_ROWS:
            connection.execute(delete(batches).where(batches.c.id == batch.id))
            forget_key(connection, batch.id)


def _handed_out(store: Store, connection: Connection, review: StoredRow) -> pl.Series:
    query = select(batches.c.row_indices, batches.c.verdicts).where(
        batches.c.review_id == review.id, batches.c.expires_at > store.database.now
    )
    leased = connection.execute(query).all()
    indices = [np.frombuffer(batch.row_indices, _INDEX_TYPE) for batch in leased]
    return held(indices, [batch.verdicts for batch in leased], log_of(connection, review))


def _draws(connection: Connection, review: StoredRow, after: int = 0) -> list[Draws]:
    query = select(draws.c.draws_json).where(draws.c.review_id == review.id, draws.c.number > after)
    return [Draws.model_validate_json(text) for text in connection.scalars(query.order_by(draws.c.number))]


def _no_batch() -> NotFoundError:
    return NotFoundError(
        "batch_not_found", "This review has no batch with this id. It may have been given back already."
    )

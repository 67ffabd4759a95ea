"""Review records. Whoever adds verdicts or hands out rows first locks the review's record."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json
from sqlalchemy import ColumnElement, Connection, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from labelflip.results import Notice, ReviewResult
from labelflip.review.summary import continued
from labelflip.wire import ReviewRequest
from labelflip_worker.errors import not_found
from labelflip_worker.store import Store
from labelflip_worker.store.idempotency import IdempotencyKey, record_key
from labelflip_worker.store.owned import StoredRow, get_owned, is_id, list_owned
from labelflip_worker.store.review_schema import batches, review_rosters, reviews, verdicts
from labelflip_worker.store.schema import idempotency_keys

SUMMARY = select(*(column for column in reviews.c if column.name != "result_json"))


@dataclass(frozen=True)
class NewReview:
    id: str
    request: ReviewRequest
    roster: bytes
    carried: list[dict[str, Any]]  # numbered verdict records
    notices: list[Notice]
    result: ReviewResult


def add_review(store: Store, tenant: str, review: NewReview, key: IdempotencyKey | None) -> None:
    dataset_id, validation_dataset_id, test_dataset_id = review.request.dataset_ids
    record = insert(reviews).values(
        id=review.id,
        tenant=tenant,
        created_at=time.time(),
        dataset_id=dataset_id,
        validation_dataset_id=validation_dataset_id,
        test_dataset_id=test_dataset_id,
        verdicts=len(review.carried),
        assessed=len(review.carried),
        notices_json=to_json(review.notices).decode(),
        request_json=review.request.model_dump_json(),
        result_json=review.result.model_dump_json(),
    )
    with store.database.write() as connection:
        try:
            connection.execute(record)
        except IntegrityError as error:  # A dataset was deleted while the model was being fitted.
            raise not_found("dataset") from error
        connection.execute(insert(review_rosters).values(review_id=review.id, content=review.roster))
        if review.carried:
            connection.execute(insert(verdicts).values(review_id=review.id), review.carried)
        record_key(connection, key, review.id, dataset_id)


def get_review(store: Store, tenant: str, review_id: str, *, with_result: bool = False) -> StoredRow:
    with store.database.read() as connection:
        return get_owned(connection, reviews, tenant, review_id, None if with_result else SUMMARY)


def lock_review(connection: Connection, review: StoredRow) -> StoredRow:
    """The review as it is now, and as it will stay until the transaction ends."""
    return get_owned(connection, reviews, review.tenant, review.id, SUMMARY.with_for_update())


def list_reviews(
    store: Store, tenant: str, dataset_id: str | None, offset: int, limit: int
) -> tuple[int, Sequence[StoredRow]]:
    query = SUMMARY if dataset_id is None else SUMMARY.where(is_id(reviews.c.dataset_id, dataset_id))
    with store.database.read() as connection:
        return list_owned(connection, reviews, tenant, query, offset, limit)


def read_roster(store: Store, review_id: str) -> bytes:
    with store.database.read() as connection:
        query = select(review_rosters.c.content).where(review_rosters.c.review_id == review_id)
        if (content := connection.scalar(query)) is None:
            raise not_found("review")
        return bytes(content)


def publish_result(store: Store, review: StoredRow, result: ReviewResult) -> StoredRow:
    """Stores the result of `review.verdicts` verdicts, unless a later one is there. Gives the record."""
    with store.database.write() as connection:
        stored = get_owned(connection, reviews, review.tenant, review.id, select(reviews).with_for_update())
        if stored.assessed >= review.verdicts:
            return stored
        result = continued(ReviewResult.model_validate_json(stored.result_json), result)
        change = update(reviews).values(assessed=review.verdicts, result_json=result.model_dump_json())
        return connection.execute(change.where(reviews.c.id == review.id).returning(reviews)).one()


def delete_reviews(connection: Connection, where: ColumnElement[bool]) -> None:
    """Their rosters, verdicts and batches go with them."""
    review_ids = connection.scalars(select(reviews.c.id).where(where).with_for_update()).all()
    for review_id in review_ids:
        made = idempotency_keys.c.resource_id
        batch_ids = select(batches.c.id).where(batches.c.review_id == review_id)
        connection.execute(delete(idempotency_keys).where((made == review_id) | made.in_(batch_ids)))
        connection.execute(delete(reviews).where(reviews.c.id == review_id))

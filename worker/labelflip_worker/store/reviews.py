"""Review records. Whoever adds verdicts or hands out rows first locks the review's record."""

from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json
from sqlalchemy import Connection, insert, select, update

from labelflip.results import Notice, ReviewResult
from labelflip.review.summary import continued
from labelflip.wire import ReviewRequest
from labelflip_worker.errors import not_found
from labelflip_worker.store import Store
from labelflip_worker.store.idempotency import IdempotencyKey, record_key
from labelflip_worker.store.owned import StoredRow, add_request, get_owned
from labelflip_worker.store.schema import review_rosters, reviews, verdicts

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
    """Stores a review with its roster, and with any verdicts that it took over."""
    counts = dict.fromkeys(["verdicts", "assessed"], len(review.carried))
    texts = {"notices_json": to_json(review.notices).decode(), "result_json": review.result.model_dump_json()}
    with store.database.write() as connection:
        add_request(connection, reviews, tenant, review.request, id=review.id, **counts, **texts)
        connection.execute(insert(review_rosters).values(review_id=review.id, content=review.roster))
        if review.carried:
            connection.execute(insert(verdicts).values(review_id=review.id), review.carried)
        record_key(connection, key, review.id, review.request.dataset_id)


def get_review(store: Store, tenant: str, review_id: str, *, with_result: bool = False) -> StoredRow:
    """The tenant's review, or NotFoundError."""
    with store.database.read() as connection:
        return get_owned(connection, reviews, tenant, review_id, None if with_result else SUMMARY)


def lock_review(connection: Connection, review: StoredRow) -> StoredRow:
    """The review as it is now, and as it will stay until the transaction ends."""
    return get_owned(connection, reviews, review.tenant, review.id, SUMMARY.with_for_update())


def read_roster(store: Store, review_id: str) -> bytes:
    """The review's id and label columns, as a stored table."""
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

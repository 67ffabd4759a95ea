"""A review's verdicts: a log that only grows."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

import polars as pl
from cachetools import LRUCache
from sqlalchemy import ColumnElement, Connection, insert, select, update

from labelflip.results import Entry
from labelflip.review.log import LOG_SCHEMA, numbered, standing_corrections
from labelflip_worker.errors import not_found
from labelflip_worker.store import Store
from labelflip_worker.store.owned import StoredRow
from labelflip_worker.store.reviews import lock_review
from labelflip_worker.store.schema import reviews, verdicts

# By review. Whatever start of a log is here stays true, whoever adds to it.
_logs = LRUCache[str, pl.DataFrame](maxsize=32)
_logs_lock = Lock()


def add_verdicts(store: Store, review: StoredRow, records: Sequence[dict[str, Any]]) -> int:
    """Stores those that are new, all or none, and counts them."""
    new = numbered(records, read_log(store, review))  # Before the lock, which on SQLite is everyone's.
    with store.database.write() as connection:
        if (latest := lock_review(connection, review)).verdicts != review.verdicts:
            new = numbered(records, log_of(connection, latest))
        if new:
            connection.execute(insert(verdicts).values(review_id=review.id), new)
            connection.execute(
                update(reviews).where(reviews.c.id == review.id).values(verdicts=new[-1]["number"])
            )
    return len(new)


def read_log(store: Store, review: StoredRow) -> pl.DataFrame:
    """The log as it was when this record of the review was read."""
    with store.database.read() as connection:
        return log_of(connection, review)


def read_trail(store: Store, review: StoredRow, offset: int = 0, limit: int | None = None) -> list[Entry]:
    """The verdicts in order of arrival; by default, all of them."""
    last = review.verdicts if limit is None else min(offset + limit, review.verdicts)
    return list(_entries(store, review, verdicts.c.number.between(offset + 1, last), last - offset).values())


def read_corrections(store: Store, review: StoredRow, confirmations: int) -> list[Entry]:
    """The standing verdicts that differ from the uploaded label."""
    numbers = standing_corrections(read_log(store, review), confirmations)
    entries = _entries(store, review, verdicts.c.corrected, len(numbers))
    return [entries[number] for number in numbers]


def _entries(store: Store, review: StoredRow, where: ColumnElement[bool], fewest: int) -> dict[int, Entry]:
    query = select(verdicts.c.number, verdicts.c.entry_json).where(verdicts.c.review_id == review.id, where)
    with store.database.read() as connection:
        records = connection.execute(query.order_by(verdicts.c.number)).all()
    if len(records) < fewest:  # The review has been deleted meanwhile.
        raise not_found("review")
    return {number: Entry.model_validate_json(text) for number, text in records}


def log_of(connection: Connection, review: StoredRow) -> pl.DataFrame:
    """The first `review.verdicts` verdicts. Only those that this process has not seen are fetched."""
    with _logs_lock:
        log = _logs.get(review.id, LOG_SCHEMA.to_frame())
    if len(log) < review.verdicts:
        query = select(*(verdicts.c[name] for name in LOG_SCHEMA)).where(
            verdicts.c.review_id == review.id, verdicts.c.number > len(log)
        )
        later = [tuple(record) for record in connection.execute(query.order_by(verdicts.c.number))]
        if not later:
            raise not_found("review")
        log = pl.concat([log, pl.DataFrame(later, LOG_SCHEMA, orient="row")], rechunk=True)
        with _logs_lock:
            _logs[review.id] = log
    return log.head(review.verdicts)

"""The tables. Times are seconds since 1970. A change here needs a revision in migrations/versions."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()
DATASET_COLUMNS = ("dataset_id", "validation_dataset_id", "test_dataset_id")


def _owner() -> Iterator[Column[Any]]:
    yield Column("id", Text, primary_key=True)
    yield Column("tenant", Text, nullable=False)
    yield Column("created_at", Double, nullable=False)


def _datasets_used() -> Iterator[Column[Any]]:
    for name in DATASET_COLUMNS:
        yield Column(name, Text, ForeignKey("datasets.id"), nullable=name != "dataset_id", index=True)


datasets = Table(
    "datasets",
    metadata,
    *_owner(),
    Column("name", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("read_options_json", Text, nullable=False),
    Column("columns_json", Text, nullable=False),
    Index("datasets_by_tenant", "tenant", "created_at"),
)

jobs = Table(
    "jobs",
    metadata,
    *_owner(),
    *_datasets_used(),
    Column("method", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("fraction", Double, nullable=False),
    Column("attempt", Integer, nullable=False),  # Only this attempt may publish.
    Column("crashes", Integer, nullable=False),
    Column("heartbeat_at", Double),
    Column("started_at", Double),
    Column("finished_at", Double),
    # JSON that is served as it stands. The largest comes last, where SQLite need not read past it.
    Column("error_json", Text),
    Column("versions_json", Text),
    Column("request_json", Text, nullable=False),
    Column("result_json", Text),
    Column("is_small", Boolean, nullable=False),  # Read from the index, so it may follow the JSON.
    Index("jobs_by_tenant", "tenant", "created_at"),
    Index("jobs_in_line", "status", "tenant", "is_small", "created_at"),
)

# When a worker last started one of the tenant's jobs.
turns = Table(
    "turns", metadata, Column("tenant", Text, primary_key=True), Column("taken_at", Double, nullable=False)
)

idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("fingerprint", Text, nullable=False),
    Column("resource_id", Text, nullable=False, index=True),
    Column("dataset_id", Text, ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False, index=True),
)

discarded_files = Table(
    "discarded_files",
    metadata,
    Column("name", Text, primary_key=True),
    Column("due_at", Double, nullable=False),
)

job_totals = Table(
    "job_totals",
    metadata,
    Column("method", Text, primary_key=True),
    Column("outcome", Text, primary_key=True),
    Column("bucket", Integer, primary_key=True),
    Column("jobs", BigInteger, nullable=False),
    Column("seconds", Double, nullable=False),
)


reviews = Table(
    "reviews",
    metadata,
    *_owner(),
    *_datasets_used(),
    Column("verdicts", BigInteger, nullable=False),  # The number of the latest.
    Column("assessed", BigInteger, nullable=False),  # How many of them the result takes in.
    Column("notices_json", Text, nullable=False),  # What carrying verdicts over had to say.
    Column("request_json", Text, nullable=False),
    Column("result_json", Text, nullable=False),
    Index("reviews_by_tenant", "tenant", "created_at"),
)


review_rosters = Table(
    "review_rosters",
    metadata,
    Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
    Column("content", LargeBinary, nullable=False),
)


# Only ever added to. The other columns repeat what a refit needs of entry_json.
verdicts = Table(
    "verdicts",
    metadata,
    Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("row_index", BigInteger, nullable=False),
    Column("fingerprint", BigInteger, nullable=False),
    Column("decided_at", Double),
    Column("favorable", Boolean),
    Column("was_favorable", Boolean, nullable=False),
    Column("corrected", Boolean, nullable=False),
    Column("entry_json", Text, nullable=False),
    Column("voter", BigInteger, nullable=False),
    Column("answer", BigInteger),
    Column("adjudicates", Boolean, nullable=False),
)


batches = Table(
    "batches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("row_indices", LargeBinary, nullable=False),  # Little-endian 64-bit integers.
    Column("items_json", Text, nullable=False),
    Column("verdicts", BigInteger, nullable=False),  # How many the review had at the time.
    Column("reviewer_json", Text, nullable=False),
    Index("batches_by_review", "review_id", "expires_at"),
)


# Only ever added to.
draws = Table(
    "draws",
    metadata,
    Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
    Column("number", BigInteger, primary_key=True),
    Column("draws_json", Text, nullable=False),
)

"""The tables of reviews, under the same rules as schema.py."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, LargeBinary, Table, Text

from labelflip_worker.store.schema import metadata

reviews = Table(
    "reviews",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("dataset_id", Text, ForeignKey("datasets.id"), nullable=False, index=True),
    Column("validation_dataset_id", Text, ForeignKey("datasets.id"), index=True),
    Column("test_dataset_id", Text, ForeignKey("datasets.id"), index=True),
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

# Only ever added to. The columns before entry_json repeat what a refit needs of it.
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
    Index("batches_by_review", "review_id", "expires_at"),
)

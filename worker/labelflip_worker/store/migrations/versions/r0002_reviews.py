"""Reviews, with their verdicts and batches."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "reviews",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("dataset_id", Text, ForeignKey("datasets.id"), nullable=False, index=True),
        Column("validation_dataset_id", Text, ForeignKey("datasets.id"), index=True),
        Column("test_dataset_id", Text, ForeignKey("datasets.id"), index=True),
        Column("verdicts", BigInteger, nullable=False),
        Column("assessed", BigInteger, nullable=False),
        Column("notices_json", Text, nullable=False),
        Column("request_json", Text, nullable=False),
        Column("result_json", Text, nullable=False),
        Index("reviews_by_tenant", "tenant", "created_at"),
    )
    op.create_table(
        "review_rosters",
        Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "verdicts",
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
    op.create_table(
        "batches",
        Column("id", Text, primary_key=True),
        Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), nullable=False),
        Column("created_at", Double, nullable=False),
        Column("expires_at", Double, nullable=False),
        Column("row_indices", LargeBinary, nullable=False),
        Column("items_json", Text, nullable=False),
        Index("batches_by_review", "review_id", "expires_at"),
    )

"""Datasets and jobs."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("name", Text, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("bytes", BigInteger, nullable=False),
        Column("sha256", Text, nullable=False),
        Column("read_options_json", Text, nullable=False),
        Column("columns_json", Text, nullable=False),
        Index("datasets_by_tenant", "tenant", "created_at"),
    )
    op.create_table(
        "jobs",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("dataset_id", Text, ForeignKey("datasets.id"), nullable=False, index=True),
        Column("validation_dataset_id", Text, ForeignKey("datasets.id"), index=True),
        Column("test_dataset_id", Text, ForeignKey("datasets.id"), index=True),
        Column("method", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("stage", Text, nullable=False),
        Column("fraction", Double, nullable=False),
        Column("attempt", Integer, nullable=False),
        Column("crashes", Integer, nullable=False),
        Column("heartbeat_at", Double),
        Column("started_at", Double),
        Column("finished_at", Double),
        Column("error_json", Text),
        Column("versions_json", Text),
        Column("request_json", Text, nullable=False),
        Column("result_json", Text),
        Index("jobs_by_tenant", "tenant", "created_at"),
        Index("jobs_by_status", "status", "tenant"),
    )
    op.create_table(
        "idempotency_keys",
        Column("tenant", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("fingerprint", Text, nullable=False),
        Column("resource_id", Text, nullable=False, index=True),
        Column("dataset_id", Text, ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False, index=True),
    )
    op.create_table(
        "discarded_files",
        Column("name", Text, primary_key=True),
        Column("due_at", Double, nullable=False),
    )
    op.create_table(
        "job_totals",
        Column("method", Text, primary_key=True),
        Column("outcome", Text, primary_key=True),
        Column("bucket", Integer, primary_key=True),
        Column("jobs", BigInteger, nullable=False),
        Column("seconds", Double, nullable=False),
    )

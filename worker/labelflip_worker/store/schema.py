"""The tables. Times are seconds since 1970. A change here needs a revision in migrations/versions."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, MetaData, Table, Text

metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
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

jobs = Table(
    "jobs",
    metadata,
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
    Index("jobs_by_tenant", "tenant", "created_at"),
    Index("jobs_by_status", "status", "tenant"),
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

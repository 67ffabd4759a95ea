"""What the workers need to take tenants in turn. Jobs that are queued already count as long."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Text, false

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", Column("is_small", Boolean, nullable=False, server_default=false()))
    op.create_index("jobs_in_line", "jobs", ["status", "tenant", "is_small", "created_at"])
    op.drop_index("jobs_by_status", "jobs")
    op.create_table(
        "turns", Column("tenant", Text, primary_key=True), Column("taken_at", Double, nullable=False)
    )

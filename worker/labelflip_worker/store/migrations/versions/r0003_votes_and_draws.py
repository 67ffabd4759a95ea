"""A vote for each reviewer, and the audit's draws. Each stored review keeps its corrected table."""

import json

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Text,
    bindparam,
    column,
    false,
    select,
    table,
    update,
)

from labelflip.results import Entry
from labelflip.review.log import vote_of
from labelflip.review.upgrade import with_rulings

revision = "0003"
down_revision = "0002"

_NEW_FIGURES = {"disputed": 0, "agreement": None, "label_bias": None}


def upgrade() -> None:
    op.create_table(
        "draws",
        Column("review_id", Text, ForeignKey("reviews.id", ondelete="CASCADE"), primary_key=True),
        Column("number", BigInteger, primary_key=True),
        Column("draws_json", Text, nullable=False),
    )
    op.add_column("batches", Column("verdicts", BigInteger, nullable=False, server_default="0"))
    op.add_column("batches", Column("reviewer_json", Text, nullable=False, server_default="null"))
    op.add_column("verdicts", Column("voter", BigInteger, nullable=False, server_default="0"))
    op.add_column("verdicts", Column("answer", BigInteger))
    op.add_column("verdicts", Column("adjudicates", Boolean, nullable=False, server_default=false()))

    connection = op.get_bind()
    reviews = table("reviews", column("id"), column("result_json"))
    verdicts = table(
        "verdicts",
        *map(column, ("review_id", "entry_json")),
        *(column(name, BigInteger) for name in ("number", "fingerprint", "voter", "answer")),
        column("decided_at", Double),
        column("adjudicates", Boolean),
    )
    for review_id in connection.scalars(select(reviews.c.id)).all():
        this, its = reviews.c.id == review_id, verdicts.c.review_id == review_id
        text = connection.execute(select(reviews.c.result_json).where(this)).scalar_one()
        result = json.loads(text.replace("with decided_at to replace", "with adjudicate to replace"))
        connection.execute(update(reviews).where(this).values(result_json=json.dumps(result | _NEW_FIGURES)))
        stored = connection.execute(select(verdicts).where(its).order_by(verdicts.c.number)).all()
        trail = [Entry.model_validate_json(each.entry_json) for each in stored]
        changes = [
            {"at": number, "entry_json": entry.model_dump_json(), **vote_of(entry)}
            for number, entry in enumerate(with_rulings(trail, [each.fingerprint for each in stored]), 1)
        ]
        if changes:
            connection.execute(update(verdicts).where(its, verdicts.c.number == bindparam("at")), changes)

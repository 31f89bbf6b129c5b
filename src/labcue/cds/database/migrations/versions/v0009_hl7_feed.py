"""The store of the HL7 v2 feed. Results that were filed late wait apart from the fresh ones."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("patients", sa.Column("waiting_late", sa.DateTime))
    op.create_table(
        "hl7_news",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        sa.Column("is_adt", sa.Boolean, nullable=False),
        sa.Column("codes", sa.Text, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.Column("waiting_sender", sa.Text),
    )
    is_waiting = sa.text("waiting_sender IS NOT NULL")
    op.create_index("ix_hl7_news_holder", "hl7_news", ["holder", "time"])
    op.create_index("ix_hl7_news_waiting", "hl7_news", ["id"], sqlite_where=is_waiting, postgresql_where=is_waiting)
    op.create_table(
        "hl7_holders",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False, index=True) for name in ("value", "patient")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("authority", "oid", "born")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("is_on_server", "is_replaced")),
    )
    op.create_table(
        "hl7_senders",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("heard", sa.DateTime, nullable=False),
        *(sa.Column(name, sa.DateTime) for name in ("lacked_zone", "garbled")),
    )
    op.create_table(
        "hl7_refusals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("sender", "reason")),
        sa.Column("message", sa.LargeBinary, nullable=False),
    )
    op.create_index("ix_hl7_refusals_time", "hl7_refusals", ["time", "reason"])

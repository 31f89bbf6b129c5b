"""The watcher's scores, for monitoring."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "scores",
        sa.Column("service", sa.Text, primary_key=True),
        sa.Column("patient", sa.Text, primary_key=True),
        sa.Column("at", sa.DateTime, primary_key=True),
        sa.Column("status", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("reason_code", sa.Text),
        sa.Column("risk", sa.Float),
        *(sa.Column(name, sa.Text) for name in ("level", "unit")),
        sa.Column("silent", sa.Boolean, nullable=False),
    )

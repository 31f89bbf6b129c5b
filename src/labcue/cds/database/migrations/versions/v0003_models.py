"""Promoted bundles, what was done with them, and the scores of those in shadow."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("checksum", sa.Text, primary_key=True),
        sa.Column("manifest", sa.LargeBinary, nullable=False),
        sa.Column("onnx", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "model_events",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False),
        sa.Column("service", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("checksum", sa.Text),
        sa.Column("detail", sa.JSON, nullable=False),
    )
    op.create_table(
        "shadow_scores",
        sa.Column("checksum", sa.Text, primary_key=True),
        sa.Column("patient", sa.Text, primary_key=True),
        sa.Column("at", sa.DateTime, primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("time", sa.DateTime, nullable=False, index=True),
        sa.Column("live", sa.JSON, nullable=False),
        sa.Column("shadow", sa.JSON, nullable=False),
    )

"""Used tokens, and finding new feedback."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "used_tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires", sa.DateTime, nullable=False),
    )
    op.create_index("ix_feedback_received", "feedback", ["received"])

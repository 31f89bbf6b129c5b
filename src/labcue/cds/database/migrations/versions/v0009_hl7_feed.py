"""Results that were filed late wait apart from the fresh ones."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("patients", sa.Column("waiting_late", sa.DateTime))

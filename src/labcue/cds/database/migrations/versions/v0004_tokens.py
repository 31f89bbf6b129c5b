"""Used tokens, finding new feedback, and alerts that name their own title and outcome."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

TITLES = {"sepsis": "Sepsis", "kidney": "AKI"}
OUTCOMES = {"sepsis": "Sepsis with medical ICU admission within 6 hours", "kidney": "Acute kidney injury"}


def upgrade() -> None:
    op.create_table(
        "used_tokens",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires", sa.DateTime, nullable=False),
    )
    op.create_index("ix_feedback_received", "feedback", ["received"])

    connection = op.get_bind()
    alerts = sa.table("alerts", sa.column("id", sa.Uuid), sa.column("service"), sa.column("body", sa.JSON))
    for id, service, body in connection.execute(sa.select(alerts)).all():
        named = body | {"title": TITLES[service], "outcome": OUTCOMES[service]}
        connection.execute(sa.update(alerts).where(alerts.c.id == id).values(body=named))
    outbox = sa.table("outbox", sa.column("id"), sa.column("payload", sa.JSON))
    for id, payload in connection.execute(sa.select(outbox)).all():
        named = payload | {"outcome": OUTCOMES[payload["service"]]}
        connection.execute(sa.update(outbox).where(outbox.c.id == id).values(payload=named))

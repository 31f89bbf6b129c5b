"""The tables as they are today. A change here needs a migration."""

from datetime import UTC, datetime

from sqlalchemy import JSON, Boolean, Column, DateTime, Dialect, ForeignKey, MetaData, Table, Text, TypeDecorator, Uuid


class Instant(TypeDecorator[datetime]):
    """Stored in UTC without a zone, which SQLite would drop."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = MetaData()

calls = Table(
    "calls",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("time", Instant, nullable=False, index=True),
    Column("service", Text, nullable=False),
    Column("hook", Text, nullable=False),
    Column("client", Text, nullable=False),
    Column("server", Text, nullable=False),
    Column("patient", Text, nullable=False, index=True),
    Column("clinician", Boolean, nullable=False),
    Column("context", JSON, nullable=False),
    # A JSON line of `labcue score`, with the model's version and inputs.
    Column("assessment", JSON, nullable=False),
)

cards = Table(
    "cards",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("call", Uuid, ForeignKey("calls.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("topic", Text, nullable=False),
    # shown, quieted or silent
    Column("state", Text, nullable=False),
    Column("course", Text, nullable=False),
    Column("grades", JSON, nullable=False),
    Column("body", JSON, nullable=False),
)

feedback = Table(
    "feedback",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("card", Uuid, ForeignKey("cards.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("outcome", Text, nullable=False),
    Column("time", Instant, nullable=False),
    Column("received", Instant, nullable=False),
    Column("detail", JSON, nullable=False),
)

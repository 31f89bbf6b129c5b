"""The tables as they are today. A change here needs a migration."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    Uuid,
    text,
)


class Instant(TypeDecorator[datetime]):
    """A time is stored in UTC without its zone, which SQLite would drop."""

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
    # Both of them, packed. The two columns above then hold null: only earlier releases filled them.
    Column("packed", LargeBinary),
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
    # The body, as in `calls`.
    Column("packed", LargeBinary),
)

feedback = Table(
    "feedback",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("card", Uuid, ForeignKey("cards.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("outcome", Text, nullable=False),
    Column("time", Instant, nullable=False),
    Column("received", Instant, nullable=False, index=True),
    Column("detail", JSON, nullable=False),
)

# Feedback on a card that is not recorded. It moves to `feedback` if the card's record comes later.
stray_feedback = Table(
    "stray_feedback",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("card", Uuid, nullable=False, index=True),
    Column("service", Text, nullable=False),
    Column("client", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("time", Instant, nullable=False),
    Column("received", Instant, nullable=False, index=True),
    Column("detail", JSON, nullable=False),
)

used_tokens = Table(
    "used_tokens",
    metadata,
    # A hash of the issuer and the token's id.
    Column("digest", Text, primary_key=True),
    Column("expires", Instant, nullable=False),
)

# A single row, with the state of the feed and the watcher that polls it.
feed = Table(
    "feed",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    # By the server's clock: from when results count, and up to when they have been read.
    Column("start", Instant),
    Column("cursor", Instant),
    Column("vitals_cursor", Instant),
    Column("reports_cursor", Instant),
    # These times, and all other tables', are by our own clock.
    Column("polled", Instant),
    Column("news", Instant),
    Column("error", Text),
    # What the pages need to know of the watcher's settings.
    Column("config", JSON),
    Column("holder", Text),
    Column("held_until", Instant),
    Column("prompted", Boolean, nullable=False),
    Column("swept", Instant),
    Column("sweep_error", Text),
)

# The results that have been handled, kept for as long as a poll may return them again.
seen = Table(
    "seen",
    metadata,
    Column("fingerprint", LargeBinary, primary_key=True),
    Column("patient", Text, nullable=False),
    Column("time", Instant, nullable=False, index=True),
    Index("ix_seen_patient_time", "patient", "time"),
)

# This table is also the queue of charts to read.
patients = Table(
    "patients",
    metadata,
    Column("id", Text, primary_key=True),
    Column("due", Instant, index=True),
    # Set while results wait to be assessed: since when they have waited, and the earliest time that can raise an alert.
    Column("waiting", Instant, index=True),
    Column("news_from", Instant),
    # The same as `waiting`, for results that were filed late and go behind the fresh ones.
    Column("waiting_late", Instant),
    # How often the patient was queued, and how often the chart was read.
    Column("queued", Integer, nullable=False),
    Column("reads", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("error", Text, index=True),
    Column("in_census", Instant, index=True),
    Column("touched", Instant, nullable=False, index=True),
    Column("label", JSON),
    # The id that replaced this one. It only says whose record to look at: the source's own links decide.
    Column("merged_into", Text, index=True),
)

# Each service's newest review of a patient, by a poll or by the sweep.
reviews = Table(
    "reviews",
    metadata,
    Column("patient", Text, ForeignKey("patients.id", ondelete="CASCADE"), primary_key=True),
    Column("service", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("time", Instant, nullable=False),
    # Above 0 if it belongs on a list; the most pressing is the highest.
    Column("rank", Float, nullable=False),
    Column("summary", Text),
    Column("body", JSON, nullable=False),
    Index("ix_reviews_list", "source", "rank"),
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Uuid, primary_key=True),
    Column("patient", Text, ForeignKey("patients.id"), nullable=False, index=True),
    Column("service", Text, nullable=False),
    Column("rule", Text, nullable=False, server_default=""),
    Column("status", Text, nullable=False, index=True),
    Column("rank", Integer, nullable=False),
    Column("silent", Boolean, nullable=False),
    # The first and the last draw above the threshold.
    Column("first", Instant, nullable=False),
    Column("last", Instant, nullable=False),
    Column("raised", Instant, nullable=False),
    Column("changed", Instant, nullable=False, index=True),
    # The level, the card and the evidence of the draw that it shows.
    Column("body", JSON, nullable=False),
    # The values and the time of the rule's newest draw, if that is not the one that it shows.
    Column("later", JSON),
    # It counts what has been added, so that an answer to an earlier state can be refused.
    Column("revision", Integer, nullable=False, server_default="0"),
    # When its page goes out again, unless someone has answered by then.
    Column("remind_at", Instant, index=True),
    # The last draw for which a reminder has asked for a repeat.
    Column("repeat_asked", Instant),
    # When it was closed because nobody answered it.
    Column("expired", Instant, index=True),
    # The open alerts are counted at each refresh, from this alone.
    Index("ix_alerts_count", "status", "silent", "service"),
)

events = Table(
    "alert_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert", Uuid, ForeignKey("alerts.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("time", Instant, nullable=False),
    Column("event", Text, nullable=False),
    Column("detail", JSON, nullable=False),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert", Uuid, ForeignKey("alerts.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("channel", Text, nullable=False),
    # The messages of one thread are delivered in order. Alerts that share a page share a thread.
    Column("thread", Uuid, index=True),
    Column("time", Instant, nullable=False),
    # Empty once it has been delivered.
    Column("due", Instant, index=True),
    Column("failures", Integer, nullable=False),
    Column("error", Text),
    Column("payload", JSON, nullable=False),
)

# The results by the hour in which the source stored them: how many were usual, outside the training range, or unread.
tallies = Table(
    "tallies",
    metadata,
    Column("hour", Instant, primary_key=True),
    Column("analyte", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("count", Integer, nullable=False),
)

# The same for the results whose code labcue does not read, as far as a poll or its sample showed them.
unknown_tests = Table(
    "unknown_tests",
    metadata,
    Column("hour", Instant, primary_key=True),
    Column("system", Text, primary_key=True),
    Column("code", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("unit", Text, primary_key=True),
    Column("count", Integer, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Instant, nullable=False, index=True),
    Column("action", Text, nullable=False),
    Column("detail", JSON, nullable=False),
)

# Every bundle that was ever promoted or put in shadow, so that each replica has it.
models = Table(
    "models",
    metadata,
    Column("checksum", Text, primary_key=True),
    Column("manifest", LargeBinary, nullable=False),
    Column("onnx", LargeBinary, nullable=False),
)

model_events = Table(
    "model_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", Instant, nullable=False),
    Column("service", Text, nullable=False),
    # promote, rollback, shadow, attach or detach
    Column("action", Text, nullable=False),
    Column("checksum", Text),
    Column("detail", JSON, nullable=False),
)

shadow_scores = Table(
    "shadow_scores",
    metadata,
    Column("checksum", Text, primary_key=True),
    Column("patient", Text, primary_key=True),
    Column("at", Instant, primary_key=True),
    # hook, poll or sweep
    Column("source", Text, primary_key=True),
    Column("time", Instant, nullable=False, index=True),
    Column("live", JSON, nullable=False),
    Column("shadow", JSON, nullable=False),
)

# What a model said in the watcher, for monitoring. A hook's answer is in `calls`.
scores = Table(
    "scores",
    metadata,
    Column("service", Text, primary_key=True),
    Column("patient", Text, primary_key=True),
    # When its newest input became known. Without an input, and in a sweep, the start of the day.
    Column("at", Instant, primary_key=True),
    Column("status", Text, primary_key=True),
    Column("time", Instant, nullable=False, index=True),
    Column("version", Text, nullable=False),
    Column("reason_code", Text),
    Column("risk", Float),
    Column("level", Text),
    Column("unit", Text),
    Column("silent", Boolean, nullable=False),
)

# Who is signed in to the pages.
sessions = Table(
    "sessions",
    metadata,
    # A hash of the cookie's value, which is also the key to `sealed`. So the database alone opens no session.
    Column("digest", Text, primary_key=True),
    Column("sealed", Text, nullable=False),
    Column("ends", Instant, nullable=False, index=True),
    # When a person last used it, and a hash of each patient that it was lately shown.
    Column("active", Instant, nullable=False),
    Column("viewed", Text),
)

_IS_WAITING = text("waiting_sender IS NOT NULL")

# What each HL7 v2 message said of each of its patients. The ids are in order of arrival.
hl7_news = Table(
    "hl7_news",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    # A repeat has the same.
    Column("digest", LargeBinary, nullable=False, unique=True),
    # The full id of its record number.
    Column("holder", Text, nullable=False),
    # When it was sent, or its newest draw.
    Column("time", Instant, nullable=False, index=True),
    Column("is_adt", Boolean, nullable=False),
    # Its tests' codes, each on a line.
    Column("codes", Text, nullable=False),
    Column("packed", LargeBinary, nullable=False),
    # Its sender, until its patient has been queued.
    Column("waiting_sender", Text),
    Index("ix_hl7_news_holder", "holder", "time"),
    Index("ix_hl7_news_waiting", "id", sqlite_where=_IS_WAITING, postgresql_where=_IS_WAITING),
)

# Each authority's record numbers, and the patient whose each is.
hl7_holders = Table(
    "hl7_holders",
    metadata,
    Column("id", Text, primary_key=True),
    Column("value", Text, nullable=False, index=True),
    Column("authority", Text, nullable=False),
    Column("oid", Text, nullable=False),
    Column("patient", Text, nullable=False, index=True),
    Column("is_on_server", Boolean, nullable=False),
    Column("is_replaced", Boolean, nullable=False),
    Column("born", Text, nullable=False),
)

hl7_senders = Table(
    "hl7_senders",
    metadata,
    Column("name", Text, primary_key=True),
    # When it last sent a message that could be read; one with a time in no known zone; and one with stray bytes.
    Column("heard", Instant, nullable=False),
    Column("lacked_zone", Instant),
    Column("garbled", Instant),
)

hl7_refusals = Table(
    "hl7_refusals",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Instant, nullable=False),
    Column("sender", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("message", LargeBinary, nullable=False),
    # The worklist counts them from this alone.
    Index("ix_hl7_refusals_time", "time", "reason"),
)

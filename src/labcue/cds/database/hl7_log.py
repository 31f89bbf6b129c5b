"""The queries on the HL7 v2 feed's senders, and on the messages that were refused."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, delete, func, select

from labcue.cds.database.schema import hl7_refusals, hl7_senders
from labcue.cds.database.store import inserter, upsert
from labcue.connectors.hl7.news import News, short_hash
from labcue.json_object import Json


def note_senders(connection: Connection, sent: Iterable[tuple[str, News]], now: datetime) -> None:
    rows: dict[str, Json] = {}
    for sender, news in sent:
        row = rows.setdefault(sender, {"name": sender, "heard": now, "lacked_zone": None, "garbled": None})
        row |= {name: now for name, is_so in (("lacked_zone", news.lacks_zone), ("garbled", news.is_garbled)) if is_so}
    insert = upsert(connection, hl7_senders)
    newer = {
        name: func.coalesce(insert.excluded[name], hl7_senders.c[name]) for name in ("heard", "lacked_zone", "garbled")
    }
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=newer), [*rows.values()])


def senders(connection: Connection) -> Sequence[Row[Any]]:
    return connection.execute(select(hl7_senders).order_by(hl7_senders.c.heard)).all()


def forget_sender(connection: Connection, name: str) -> bool:
    return connection.execute(delete(hl7_senders).where(hl7_senders.c.name == name)).rowcount > 0


def add_refusals(connection: Connection, refused: Iterable[tuple[str, str, bytes]], now: datetime) -> None:
    """Each is a sender, a reason and a message. One that comes again is kept once, with its last time."""
    rows = {
        (id := short_hash(reason, raw)): {"id": id, "time": now, "sender": sender, "reason": reason, "message": raw}
        for sender, reason, raw in refused
    }
    if rows:
        insert = inserter(connection.dialect.name, hl7_refusals, ("time",))
        connection.execute(insert, [rows[id] for id in sorted(rows)])


def refusal_counts(connection: Connection, since: datetime) -> dict[str, int]:
    """By reason, the most frequent first."""
    query = select(hl7_refusals.c.reason, func.count()).where(hl7_refusals.c.time >= since).group_by("reason")
    return {row[0]: row[1] for row in connection.execute(query.order_by(func.count().desc(), "reason"))}


def refusals(connection: Connection, limit: int) -> Sequence[Row[Any]]:
    query = select(*hl7_refusals.c["id", "time", "sender", "reason"]).order_by(hl7_refusals.c.time.desc())
    return connection.execute(query.limit(limit)).all()


def refused_message(connection: Connection, id: str) -> bytes | None:
    message: bytes | None = connection.scalar(select(hl7_refusals.c.message).where(hl7_refusals.c.id == id))
    return message

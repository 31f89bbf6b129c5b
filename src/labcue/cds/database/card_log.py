"""The queries on calls, cards and feedback."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from msgspec import Raw
from sqlalchemy import ColumnElement, Connection, Row, delete, exists, insert, select

from labcue.cds.database import model_log
from labcue.cds.database.model_log import Comparison
from labcue.cds.database.packing import pack, unpack
from labcue.cds.database.schema import calls, cards, feedback, stray_feedback
from labcue.cds.database.store import upsert
from labcue.json_object import Json
from labcue.services.registry import ALL

MOST_SHOWN = 50
# The calls of one opening of a chart are at most this far apart.
ONE_OPENING = timedelta(seconds=30)


class Audience(NamedTuple):
    """The scope of an override. Two EHRs may use one patient id, and a patient cannot quiet a clinician's card."""

    service: str
    client: str
    server: str
    patient: str
    clinician: bool

    def columns(self) -> Json:
        # PostgreSQL cannot store a NUL in text.
        return {name: v.replace("\0", "\ufffd") if isinstance(v, str) else v for name, v in self._asdict().items()}


class LoggedCard(NamedTuple):
    id: UUID
    topic: str
    state: str
    course: str
    grades: Mapping[str, float]
    body: Raw


class Call(NamedTuple):
    id: UUID
    time: datetime
    hook: str
    audience: Audience
    context: Json
    # Encoded straight away to save memory, since the call may wait long to be written.
    assessment: Raw
    cards: list[LoggedCard]
    comparisons: Sequence[Comparison] = ()


class Override(NamedTuple):
    topic: str
    shown: datetime
    course: str
    grades: Mapping[str, float]


class Reply(NamedTuple):
    card: UUID
    outcome: str
    time: datetime
    detail: Json


def add_calls(connection: Connection, batch: Sequence[Call], now: datetime) -> None:
    """Skips calls that are already stored: a commit may have gone through although its answer was lost."""
    stored = set(connection.scalars(select(calls.c.id).where(calls.c.id.in_([call.id for call in batch]))))
    new = [call for call in batch if call.id not in stored]
    rows = {
        calls: [_packed(call._asdict() | call.audience.columns(), "context", "assessment") for call in new],
        cards: [_packed(card._asdict() | {"call": call.id}, "body") for call in new for card in call.cards],
    }
    for table in filter(rows.get, rows):
        connection.execute(insert(table), rows[table])
    for call in new:
        model_log.add_comparisons(connection, call.comparisons, call.time)
    if rows[cards]:
        strays = delete(stray_feedback).where(stray_feedback.c.card.in_([card["id"] for card in rows[cards]]))
        for row in connection.execute(strays.returning(stray_feedback)).all():
            reply = Reply(row.card, row.outcome, row.time, row.detail)
            add_feedback(connection, row.service, row.client, [reply], now)


def _packed(row: Json, *names: str) -> Json:
    return row | dict.fromkeys(names) | {"packed": pack({name: row[name] for name in names})}


def unpacked(row: Row[Any]) -> Json:
    values = row._asdict()
    packed = values.pop("packed")
    return values | unpack(packed) if packed else values


def overridden(connection: Connection, since: datetime) -> set[str]:
    """Returns the patients for whom an override was received at or after `since`."""
    query = select(calls.c.patient).select_from(feedback.join(cards).join(calls)).distinct()
    return set(connection.scalars(query.where(feedback.c.outcome == "overridden", feedback.c.received >= since)))


def overrides(connection: Connection, audience: Audience, since: datetime) -> list[Override]:
    query = (
        select(cards.c.topic, calls.c.time, cards.c.course, cards.c.grades)
        .select_from(calls.join(cards).join(feedback))
        .where(*(calls.c[name] == value for name, value in audience.columns().items()))
        .where(calls.c.time >= since, feedback.c.outcome == "overridden")
    )
    return [Override(*row) for row in connection.execute(query)]


def add_feedback(connection: Connection, service: str, client: str, replies: list[Reply], now: datetime) -> int:
    """Stores each reply once, if this service showed its card to this client. Returns how many replies qualify."""
    query = select(cards.c.id).join(calls).where(cards.c.id.in_([reply.card for reply in replies]))
    ours = query.where(calls.c.client == client, cards.c.state == "shown")
    ours = ours if service == ALL else ours.where(calls.c.service == service)
    shown = set(connection.scalars(ours))
    recorded = set(connection.scalars(query))
    rows = [
        {"id": uuid5(r.card, json.dumps([r.outcome, r.time.timestamp(), r.detail])), "received": now, **r._asdict()}
        for r in replies
    ]
    known = [row for row in rows if row["card"] in shown]
    strays = [row | {"service": service, "client": client} for row in rows if row["card"] not in recorded]
    for table, its in ((feedback, known), (stray_feedback, strays)):
        if its:
            connection.execute(upsert(connection, table).on_conflict_do_nothing(), its)
    return len(known)


def strays_of(connection: Connection, card: UUID) -> list[Json]:
    rows = connection.execute(select(stray_feedback).where(stray_feedback.c.card == card))
    return [{"outcome": row.outcome, "time": row.time, **row.detail} for row in rows]


def history(
    connection: Connection, *, card: UUID | None, patient: str | None, service: str | None, every: bool, limit: int
) -> list[Json]:
    """Returns the newest calls with their cards and feedback. Calls without a card are left out unless `every`."""
    query = select(calls).order_by(calls.c.time.desc(), calls.c.id).limit(limit)
    if card:
        query = query.where(calls.c.id.in_(select(cards.c.call).where(cards.c.id == card)))
    elif not every:
        query = query.where(exists().where(cards.c.call == calls.c.id).correlate(calls))
    query = query.where(*(calls.c[n] == value for n, value in (("patient", patient), ("service", service)) if value))
    found = list(map(unpacked, connection.execute(query)))
    ids = select(query.subquery().c.id)
    answers, by_call = defaultdict(list), defaultdict(list)
    for row in connection.execute(select(feedback).join(cards).where(cards.c.call.in_(ids)).order_by(feedback.c.time)):
        answers[row.card].append({"outcome": row.outcome, "time": row.time, **row.detail})
    for row in connection.execute(select(cards).where(cards.c.call.in_(ids)).order_by(cards.c.topic)):
        by_call[row.call].append({"state": row.state, "card": unpacked(row)["body"], "feedback": answers[row.id]})
    return [call | {"cards": by_call[call["id"]]} for call in found]


def last_opening(connection: Connection, patient: str, servers: Collection[str]) -> list[Json]:
    """Each service's call from the last time that a clinician opened the chart, with its cards."""
    # An order hook shows only some of the cards.
    query = select(calls).where(_of_clinicians(patient, servers), ~calls.c.hook.startswith("order"))
    recent = connection.execute(query.order_by(calls.c.time.desc()).limit(MOST_SHOWN)).all()
    newest = {call.service: call for call in reversed(recent) if recent[0].time - call.time <= ONE_OPENING}
    its_cards = connection.execute(select(cards).where(cards.c.call.in_([call.id for call in newest.values()]))).all()
    bodies = [(card.call, unpacked(card)["body"]) for card in its_cards]
    return [unpacked(call) | {"cards": [body for id, body in bodies if id == call.id]} for call in newest.values()]


def newest_replies(connection: Connection, patient: str, servers: Collection[str]) -> list[Json]:
    """The newest feedback on a patient's cards."""
    query = select(feedback, cards.c.call).select_from(calls.join(cards).join(feedback))
    newest = query.where(_of_clinicians(patient, servers)).order_by(feedback.c.time.desc()).limit(MOST_SHOWN)
    found = [row._asdict() for row in connection.execute(newest)]
    for table, key, name in ((cards, "card", "body"), (calls, "call", "context")):
        rows = connection.execute(select(table).where(table.c.id.in_([reply[key] for reply in found])))
        values = {row.id: unpacked(row)[name] for row in rows}
        found = [reply | {name: values[reply[key]]} for reply in found]
    return found


def _of_clinicians(patient: str, servers: Collection[str]) -> ColumnElement[bool]:
    return (calls.c.patient == patient) & calls.c.server.in_(servers) & calls.c.clinician

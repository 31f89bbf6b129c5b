"""The queries on alerts. An alert, its history and its notifications change in one transaction."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

from sqlalchemy import ColumnElement, Connection, exists, insert, select, update

from labcue.cds.database import message_log
from labcue.cds.database.schema import alerts, audit, events, patients
from labcue.clinical.alerts import BEFORE_DEATH, LONGEST_EPISODE_GAP, OPEN, UNSEEN, Status
from labcue.json_object import Json
from labcue.services.record import instant

ANOTHER = "Another alert is unanswered."


def add(connection: Connection, now: datetime, **values: Any) -> UUID:
    id = uuid4()
    connection.execute(insert(alerts).values(id=id, raised=now, changed=now, **values))
    return id


def change(connection: Connection, id: object, *, only_from: Collection[Status] = (), **values: Any) -> bool:
    conditions = [alerts.c.id == id, *([alerts.c.status.in_(only_from)] if only_from else [])]
    return connection.execute(update(alerts).where(*conditions).values(values)).rowcount == 1


def close_at_death(connection: Connection, patient: str, now: datetime) -> None:
    for alert in connection.execute(select(alerts).where(alerts.c.patient == patient, alerts.c.status.in_(OPEN))).all():
        change(connection, alert.id, status=Status.CLOSED, body=alert.body | {BEFORE_DEATH: alert.status})
        announce(connection, alert.id, Status.CLOSED, now, reason="the patient has died")


def reopen_after_false_death(connection: Connection, patient: str) -> dict[UUID, Status]:
    """Gives each alert that the death closed its earlier status, and returns those."""
    reopened = {}
    for alert in connection.execute(select(alerts).where(alerts.c.patient == patient)).all():
        if status := (body := dict(alert.body)).pop(BEFORE_DEATH, None):
            change(connection, alert.id, status=status, body=body)
            reopened[alert.id] = Status(status)
    return reopened


def unsilence(connection: Connection, id: object) -> bool:
    return (
        connection.execute(update(alerts).where(alerts.c.id == id, alerts.c.silent).values(silent=False)).rowcount == 1
    )


def answer(
    connection: Connection,
    id: UUID,
    rank: int,
    status: Status,
    now: datetime,
    revision: int | None = None,
    **detail: Any,
) -> str | None:
    """Records a nurse's answer, if the alert is still as they saw it. Then it says whose alert it is."""
    may_follow = UNSEEN if status is Status.ACKNOWLEDGED else OPEN
    as_seen = [alerts.c.rank <= rank, *([] if revision is None else [alerts.c.revision == revision])]
    query = update(alerts).where(alerts.c.id == id, *as_seen, alerts.c.status.in_(may_follow), ~alerts.c.silent)
    patient: str | None = connection.scalar(query.values(status=status, remind_at=None).returning(alerts.c.patient))
    if patient:
        announce(connection, id, status, now, **detail)
    return patient


def last_event(connection: Connection, id: UUID) -> Json:
    row = connection.execute(select(events).where(events.c.alert == id).order_by(events.c.id.desc()).limit(1)).first()
    return {"event": row.event, **row.detail} if row else {}


def add_event(connection: Connection, id: object, event: str, now: datetime, **detail: Any) -> Json:
    """Adds an event to an alert's history, and returns the message that tells of it."""
    alert = connection.execute(update(alerts).where(alerts.c.id == id).values(changed=now).returning(alerts)).one()
    label = connection.scalar(select(patients.c.label).where(patients.c.id == alert.patient)) or {}
    # The patient will move on, and monitoring counts the alert where it was raised.
    stored = {"level": alert.body["level"], **({"unit": label.get("unit")} if event == Status.RAISED else {}), **detail}
    connection.execute(insert(events).values(alert=id, time=now, event=event, detail=stored))
    summary = alert.body["summary"]
    if event not in UNSEEN:
        # A pager may show nothing but the summary.
        subject = alert.service if alert.rule == alert.service else alert.body["title"]
        others = exists().where(alerts.c.patient == alert.patient, alerts.c.id != id, alerts.c.status.in_(UNSEEN))
        rest = f" {ANOTHER}" if connection.scalar(select(others.where(~alerts.c.silent))) else ""
        what = "Closed without an answer" if event == Status.CLOSED and alert.expired else event.capitalize()
        summary = f"{what}: the {subject} alert ({alert.body['level']}).{rest}"
    elif (days := (now - datetime.fromisoformat(alert.body["drawn"])).days) >= 2 and "days ago" not in summary:
        summary += f" Drawn {days} days ago."
    return {
        "id": str(uuid4()),
        "event": event,
        "time": instant(now),
        "alert": str(id),
        "patient": alert.patient,
        "mrn": label.get("mrn"),
        "unit": label.get("unit"),
        "service": alert.service,
        "rule": alert.rule,
        "status": alert.status,
        "drawn": instant(alert.last),
        **{key: alert.body[key] for key in ("level", "risk", "version", "sources", "outcome")},
        "summary": summary,
        "reason": detail.get("reason"),
        "also": [],
    }


def announce(connection: Connection, id: Any, event: str, now: datetime, **detail: Any) -> None:
    """Adds an event that calls for no attention, and sends it wherever a page of this alert has gone."""
    message = add_event(connection, id, event, now, **detail)
    for channel in message_log.threads(connection, id):
        message_log.queue(connection, channel, message, now)


def take_unanswered(connection: Connection, now: datetime) -> list[Any]:
    """Returns the alerts whose page is due to go out again. Each is returned once, also with several watchers."""
    query = update(alerts).where(alerts.c.remind_at <= now).values(remind_at=None)
    taken = connection.execute(query.returning(*alerts.c["id", "patient", "service", "status", "later"]))
    return [alert for alert in taken if alert.status in UNSEEN]


def ask_for_repeat(connection: Connection, id: object, drawn: datetime, quiet_since: datetime) -> bool:
    """Puts an open alert back among the unanswered, once for each draw, and not just after another of its events."""
    is_due = (alerts.c.repeat_asked.is_(None) | (alerts.c.repeat_asked < drawn)) & (alerts.c.changed <= quiet_since)
    query = update(alerts).where(alerts.c.id == id, is_open(), is_due)
    return connection.execute(query.values(repeat_asked=drawn, status=Status.ESCALATED)).rowcount == 1


def close_stale(connection: Connection, now: datetime) -> None:
    """Closes the alerts whose episodes must be over, whether or not their chart or their rule can still be read."""
    before, days = now - LONGEST_EPISODE_GAP, LONGEST_EPISODE_GAP.days
    stale = update(alerts).where(alerts.c.last < before).values(status=Status.CLOSED).returning(alerts.c.id)
    unanswered = stale.where(alerts.c.status.in_(UNSEEN), alerts.c.changed < before).values(expired=now)
    for query, reason in (
        (stale.where(alerts.c.status == Status.ACKNOWLEDGED), f"no result has reached its level for {days} days"),
        (unanswered, f"nobody answered it in {days} days, which is no all-clear"),
    ):
        for id in connection.scalars(query).all():
            announce(connection, id, Status.CLOSED, now, reason=reason)


def listed(connection: Connection, *conditions: ColumnElement[bool]) -> list[Json]:
    """The alerts, newest first, each with its patient's label and its history."""
    query = (
        select(alerts, patients.c.label).join(patients).where(*conditions).order_by(alerts.c.raised.desc(), alerts.c.id)
    )
    found = [row._asdict() for row in connection.execute(query)]
    return with_history(connection, found, *conditions)


def with_history(connection: Connection, found: list[Json], *conditions: ColumnElement[bool]) -> list[Json]:
    """The conditions hold for each of the alerts that were found."""
    history = defaultdict(list)
    for row in connection.execute(select(events).join(alerts).where(*conditions).order_by(events.c.id)):
        history[row.alert].append({"time": row.time, "event": row.event, **row.detail})
    return [alert | {"history": history[alert["id"]]} for alert in found]


def is_open() -> ColumnElement[bool]:
    return alerts.c.status.in_(OPEN) & ~alerts.c.silent


def add_audit(connection: Connection, now: datetime, action: str, **detail: Any) -> None:
    connection.execute(insert(audit).values(time=now, action=action, detail=detail))


def audit_trail(connection: Connection, limit: int) -> list[Json]:
    rows = connection.execute(select(audit).order_by(audit.c.id.desc()).limit(limit))
    return [{"time": row.time, "action": row.action, **row.detail} for row in rows]

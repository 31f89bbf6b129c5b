"""The queries on the feed: its row, its lease, the results seen, and the queue of charts to read."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, case, delete, exists, func, or_, select, update

from labcue.cds.database.schema import alerts, feed, hl7_holders, patients, reviews, seen
from labcue.cds.database.store import inserter, upsert
from labcue.clinical.alerts import BEFORE_DEATH, Alert, Status
from labcue.clinical.results import ALWAYS
from labcue.json_object import Json

# A result that is still missing from its chart after this long is assumed to have been deleted.
LONGEST_LAG = timedelta(hours=24)
CLOCKS_DIFFER = timedelta(minutes=1)
# An older result may still be the baseline of a result this recent, or stand behind an alert this old.
CURRENT, LONGEST_HISTORY = timedelta(days=7), timedelta(days=30)
NOT_WAITING = {"waiting": None, "waiting_late": None}


# These run for every chart, and building one costs more than running it.
_STATE, _IS_THE_PATIENT = select(feed), patients.c.id == bindparam("patient")
_LABEL = select(patients.c.label).where(_IS_THE_PATIENT)
_IF_UNREAD_SINCE = update(patients).where(_IS_THE_PATIENT, patients.c.reads == bindparam("reads_then"))
_IF_UNQUEUED_SINCE = update(patients).where(_IS_THE_PATIENT, patients.c.queued == bindparam("queued_then"))
_IDS = bindparam("ids", expanding=True, type_=patients.c.id.type)
_DUE = select(patients).where(patients.c.due <= bindparam("now"), patients.c.id.not_in(_IDS)).limit(bindparam("room"))
_DUE_WITH_NEWS = _DUE.where(patients.c.waiting >= ALWAYS).order_by(patients.c.waiting)
_DUE_AGAIN = _DUE.order_by(patients.c.failures == 0, patients.c.due)
_SEEN = select(seen).where(seen.c.patient.in_(_IDS), seen.c.time >= bindparam("since")).order_by(seen.c.time)
_MERGED = select(*patients.c["id", "merged_into"]).where(patients.c.merged_into.in_(_IDS))
_ALERTS = select(alerts).where(alerts.c.patient.in_(_IDS))


class QueuedPatient(NamedTuple):
    """A patient whose chart is to be read, with the state that was stored when they were taken from the queue."""

    id: str
    queued: int
    reads: int
    failures: int
    news_from: datetime | None
    # By service and rule.
    alerts: dict[tuple[str, str], list[Alert]]
    # Since when the patient's new results have waited, and their fingerprints, oldest first.
    waiting: datetime | None
    expected: list[bytes]
    # The ids that this one was merged with, as far as that has been seen.
    related: list[str]


def state(connection: Connection) -> Row[Any]:
    return connection.execute(_STATE).one()


def set_state(connection: Connection, **values: Any) -> None:
    connection.execute(update(feed).values(values))


def begin(connection: Connection, start: datetime, cursor: datetime) -> None:
    """The feed's start never moves forward, because the alerts before it would be withdrawn."""
    earliest = state(connection).start
    set_state(connection, start=min(earliest or start, start), cursor=cursor)


def hold_lease(connection: Connection, holder: str, now: datetime, until: datetime) -> bool:
    # A lease that ends too far ahead was taken before the clock stepped back.
    is_over = ~feed.c.held_until.between(now, until + CLOCKS_DIFFER)
    is_free = or_(feed.c.holder == holder, feed.c.held_until.is_(None), is_over)
    return connection.execute(update(feed).where(is_free).values(holder=holder, held_until=until)).rowcount == 1


def give_up_lease(connection: Connection, holder: str) -> None:
    connection.execute(update(feed).where(feed.c.holder == holder).values(held_until=None))


def take_prompt(connection: Connection) -> bool:
    return connection.execute(update(feed).where(feed.c.prompted).values(prompted=False)).rowcount == 1


def lock(connection: Connection) -> None:
    """Taken first by whoever queues results, so that two watchers cannot deadlock over the same ones."""
    connection.execute(select(feed.c.id).with_for_update())


def unseen(connection: Connection, fingerprints: dict[bytes, str], now: datetime) -> set[bytes]:
    """Stores the fingerprints with their patients, and returns those that are new."""
    lock(connection)
    known = set(connection.scalars(select(seen.c.fingerprint).where(seen.c.fingerprint.in_(fingerprints))))
    new = {key: patient for key, patient in fingerprints.items() if key not in known}
    if new:
        connection.execute(seen.insert(), [{"fingerprint": k, "patient": p, "time": now} for k, p in new.items()])
    return set(new)


def enqueue(connection: Connection, news_from: dict[str, datetime], now: datetime, *, is_fresh: bool = True) -> None:
    """Unless `is_fresh`, the charts are read only when no fresh result waits."""
    if not news_from:
        return
    insert, waiting = upsert(connection, patients), "waiting" if is_fresh else "waiting_late"
    earlier = patients.c.news_from < insert.excluded.news_from
    again = {
        "due": insert.excluded.due,
        "touched": insert.excluded.touched,
        waiting: func.coalesce(patients.c[waiting], insert.excluded[waiting]),
        "news_from": case((earlier, patients.c.news_from), else_=insert.excluded.news_from),
        "queued": patients.c.queued + 1,
    }
    fresh = {"due": now, waiting: now, "touched": now, "queued": 1, "reads": 0, "failures": 0}
    rows = [{"id": id, "news_from": since, **fresh} for id, since in sorted(news_from.items())]
    connection.execute(insert.on_conflict_do_update(index_elements=["id"], set_=again), rows)


def read_again(connection: Connection, ids: Collection[str], now: datetime) -> None:
    """Queues those of the patients who have had news lately or have a recent alert, behind all with new results."""
    has_alert = exists().where(alerts.c.patient == patients.c.id, alerts.c.changed >= now - LONGEST_HISTORY)
    is_current = (patients.c.touched >= now - CURRENT) | has_alert
    if ids:
        again = update(patients).where(patients.c.id.in_(ids), is_current)
        connection.execute(again.values(due=now, queued=patients.c.queued + 1))


def note_patients(connection: Connection, ids: Iterable[str], now: datetime, **values: Any) -> None:
    values = {"touched": now, **values}
    rows = [{"id": id, "queued": 0, "reads": 0, "failures": 0, **values} for id in sorted(ids)]
    connection.execute(inserter(connection.dialect.name, patients, tuple(values)), rows)


def update_label(connection: Connection, patient: str, label: Json) -> None:
    """A part that could not be read this time is missing from `label`, and keeps its stored value."""
    # PostgreSQL cannot search JSON that holds a NUL.
    label = {key: value.replace("\0", " ") if isinstance(value, str) else value for key, value in label.items()}
    stored = connection.scalar(_LABEL, {"patient": patient}) or {}
    if stored | label != stored:
        connection.execute(update(patients).where(patients.c.id == patient).values(label=stored | label))


def in_census_since(connection: Connection, since: datetime) -> list[str]:
    return list(connection.scalars(select(patients.c.id).where(patients.c.in_census >= since)))


def make_all_due(connection: Connection, now: datetime) -> None:
    connection.execute(update(patients).where(patients.c.due > now).values(due=now))


def hasten_news(connection: Connection, now: datetime) -> None:
    connection.execute(update(patients).where(patients.c.waiting > now).values(waiting=now, due=now))


def take_due(
    connection: Connection, now: datetime, busy: Collection[str], room: tuple[int, int]
) -> list[QueuedPatient]:
    """`room` is for so many charts with new results; or, if there is none, for so many that are only read again."""
    due = {"now": now, "ids": list(busy)}
    rows = (
        connection.execute(_DUE_WITH_NEWS, due | {"room": room[0]}).all()
        or connection.execute(_DUE_AGAIN, due | {"room": room[1]}).all()
    )
    found = {
        row.id: QueuedPatient(
            row.id,
            row.queued,
            row.reads,
            row.failures,
            row.news_from,
            {},
            min(filter(None, [row.waiting, row.waiting_late]), default=None),
            [],
            [row.merged_into] if row.merged_into else [],
        )
        for row in rows
    }
    if ids := list(found):
        for row in connection.execute(_SEEN, {"ids": ids, "since": now - LONGEST_LAG}):
            if (waiting := found[row.patient].waiting) and row.time >= waiting:
                found[row.patient].expected.append(row.fingerprint)
        for row in connection.execute(_MERGED, {"ids": ids}):
            found[row.merged_into].related.append(row.id)
        for row in connection.execute(_ALERTS, {"ids": ids}):
            shown = datetime.fromisoformat(row.body["drawn"]), tuple(row.body["sources"]), row.body.get("grades")
            alert = Alert(
                row.id,
                Status(row.status),
                row.rank,
                row.first,
                row.last,
                *shown,
                row.body.get("version"),
                row.changed,
                BEFORE_DEATH in row.body,
            )
            found[row.patient].alerts.setdefault((row.service, row.rule), []).append(alert)
    return list(found.values())


def finish(
    connection: Connection, patient: QueuedPatient, again: datetime | None, *, is_done: bool, **values: Any
) -> bool:
    """Takes the patient off the queue. Returns False if another watcher has read the chart in the meantime.

    Results that were queued in the meantime stay queued.
    """
    read = {"patient": patient.id, "reads_then": patient.reads, "reads": patient.reads + 1}
    if connection.execute(_IF_UNREAD_SINCE, read | values).rowcount == 0:
        return False
    rest = {"due": again} | (NOT_WAITING if is_done else {}) | ({} if again else {"news_from": None})
    connection.execute(_IF_UNQUEUED_SINCE, {"patient": patient.id, "queued_then": patient.queued} | rest)
    return True


def merge(connection: Connection, read: QueuedPatient, survivor: str, replaced: Collection[str], now: datetime) -> bool:
    """Moves the alerts of replaced ids to the survivor, so that one result is one alert.

    Returns whether the survivor's chart is queued in place of the one that was read, whose review no longer holds.
    """
    note_patients(connection, replaced, now, merged_into=survivor)
    connection.execute(update(hl7_holders).where(hl7_holders.c.patient.in_(replaced)).values(patient=survivor))
    if read.id == survivor and not connection.scalar(select(func.count()).where(alerts.c.patient.in_(replaced))):
        return False
    if finish(connection, read, None, is_done=True, failures=0, error=None):
        hand_over(connection, replaced, survivor, now, read.news_from)
    return True


def hand_over(
    connection: Connection, replaced: Collection[str], survivor: str, now: datetime, news_from: datetime | None = None
) -> None:
    """Gives the survivor the alerts of the replaced ids, and their place in the queue."""
    old = patients.c.id.in_(replaced)
    earliest = connection.scalar(select(func.min(patients.c.news_from)).where(old))
    connection.execute(update(patients).where(old).values(due=None, news_from=None, error=None, **NOT_WAITING))
    enqueue(connection, {survivor: min(filter(None, [earliest, news_from, now - LONGEST_LAG]))}, now)
    # A review that is under way did not see these alerts, and must not be saved.
    connection.execute(update(patients).where(old | (patients.c.id == survivor)).values(reads=patients.c.reads + 1))
    connection.execute(update(alerts).where(alerts.c.patient.in_(replaced)).values(patient=survivor))
    connection.execute(update(seen).where(seen.c.patient.in_(replaced)).values(patient=survivor))
    connection.execute(delete(reviews).where(reviews.c.patient.in_(replaced)))


def unreadable(connection: Connection) -> list[dict[str, Any]]:
    query = select(*patients.c["id", "label", "error", "waiting", "due", "failures"]).where(
        patients.c.error.is_not(None)
    )
    return [row._asdict() for row in connection.execute(query.order_by(patients.c.id))]


def find_patient(connection: Connection, id: str) -> Row[Any] | None:
    return connection.execute(select(patients).where(patients.c.id == id)).first()

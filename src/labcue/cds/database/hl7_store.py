"""The store that HL7 v2 fills: what each message said, and whose record number is whose."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import Any

import msgspec
from sqlalchemy import Connection, Row, bindparam, func, select, update
from sqlalchemy.dialects import postgresql, sqlite

from labcue.cds.database import feed_log
from labcue.cds.database.packing import FAST, pack, unpack
from labcue.cds.database.schema import hl7_holders, hl7_news, patients, reviews
from labcue.cds.database.store import Store, inserter
from labcue.connectors.hl7.feed_store import Renaming, StoredPatient, Window
from labcue.connectors.hl7.news import News, RecordNumber
from labcue.connectors.hl7.patient_index import Holder, PatientIndex
from labcue.connectors.site import Site
from labcue.json_object import Json

DAY = timedelta(days=1)

# These run for every chart, and building one costs more than running it.
_NUMBERS = select(hl7_holders.c.value).where(hl7_holders.c.patient.in_(bindparam("patients", expanding=True)))
_HOLDERS = select(hl7_holders).where(hl7_holders.c.value.in_(_NUMBERS)).order_by(*hl7_holders.c["is_replaced", "id"])
_NEWS = select(*hl7_news.c["id", "time", "is_adt", "codes", "packed"]).where(
    hl7_news.c.holder.in_(bindparam("holders", expanding=True))
)


def row_of(news: News, digest: bytes, waiting_sender: str | None) -> Json:
    """Without a sender, it is history and queues nobody."""
    return {
        "digest": digest,
        "holder": news.number.full_id,
        "time": datetime.fromtimestamp(news.latest, UTC),
        "is_adt": news.is_adt,
        "codes": "\n".join(sorted(news.codes)),
        "packed": pack(news, FAST),
        "waiting_sender": waiting_sender,
    }


def add(connection: Connection, rows: Sequence[Json]) -> None:
    """A row that is there already only queues its patient again: it may have been loaded as history."""
    if rows:
        connection.execute(_insert_news(connection.dialect.name), [*{row["digest"]: row for row in rows}.values()])


@cache
def _insert_news(dialect: str) -> Any:
    insert = (postgresql if dialect == "postgresql" else sqlite).insert(hl7_news)
    sender = func.coalesce(insert.excluded.waiting_sender, hl7_news.c.waiting_sender)
    return insert.on_conflict_do_update(index_elements=["digest"], set_={"waiting_sender": sender})


def unstored(connection: Connection, digests: Collection[bytes]) -> set[bytes]:
    return set(digests) - set(connection.scalars(select(hl7_news.c.digest).where(hl7_news.c.digest.in_(digests))))


def has_waiting(connection: Connection) -> bool:
    return connection.scalar(select(hl7_news.c.id).where(hl7_news.c.waiting_sender.is_not(None)).limit(1)) is not None


def take_waiting(connection: Connection, limit: int) -> list[tuple[str, News]]:
    """Returns the oldest news that has yet to queue its patient, with its sender. The caller must do so."""
    feed_log.lock(connection)
    waiting = select(*hl7_news.c["id", "waiting_sender", "packed"]).where(hl7_news.c.waiting_sender.is_not(None))
    rows = connection.execute(waiting.order_by(hl7_news.c.id).limit(limit)).all()
    connection.execute(update(hl7_news).where(hl7_news.c.id.in_([row.id for row in rows])).values(waiting_sender=None))
    return [(row.waiting_sender, _news(row)) for row in rows]


def register(connection: Connection, news: list[News], site: Site, now: datetime, *, has_server: bool) -> PatientIndex:
    """Gives each new record number its patient, and carries out the merges."""
    numbers = {number for one in news for number in (one.number, *one.replaces)}
    their_patients = select(hl7_holders.c.patient).where(hl7_holders.c.value.in_({number.value for number in numbers}))
    known = list(map(_holder, connection.execute(select(hl7_holders).where(hl7_holders.c.patient.in_(their_patients)))))
    before = {holder.number.full_id: replace(holder) for holder in known}
    wanted = {number.plain_id for number in numbers if number.full_id not in before}
    taken = connection.scalars(select(patients.c.id).where(patients.c.id.in_(wanted))) if wanted else ()
    index = PatientIndex(site, known, taken, has_server=has_server)
    for one in news:
        index.note(one)
    _save_index(connection, index, before, now)
    return index


def apply_settings(connection: Connection, site: Site, now: datetime) -> None:
    """Joins the numbers that the site's settings make one, and queues the patients who could not be assessed."""
    feed_log.lock(connection)
    shared = select(hl7_holders.c.value).group_by("value").having(func.count(hl7_holders.c.patient.distinct()) > 1)
    their_patients = select(hl7_holders.c.patient).where(hl7_holders.c.value.in_(shared))
    known = list(map(_holder, connection.execute(select(hl7_holders).where(hl7_holders.c.patient.in_(their_patients)))))
    before, index = {holder.number.full_id: replace(holder) for holder in known}, PatientIndex(site, known)
    for holder in known:
        index.join_twins(holder)
    _save_index(connection, index, before, now)
    listed = select(reviews.c.patient).where(
        reviews.c.source == "poll", reviews.c.rank > 0, reviews.c.time >= now - DAY
    )
    feed_log.enqueue(connection, dict.fromkeys(connection.scalars(listed), now - 2 * DAY), now, is_fresh=False)


def in_doubt(connection: Connection, since: datetime) -> tuple[Sequence[Row[Any]], set[str]]:
    """Of the patients with news since then: each whose number another has too, with both authorities; and the
    ids of those who have not been found on the server."""
    own, other = hl7_holders, hl7_holders.alias()
    recent = select(own.c.patient).join(patients, patients.c.id == own.c.patient).where(patients.c.touched >= since)
    shared = recent.join(other, (other.c.value == own.c.value) & (other.c.patient != own.c.patient))
    pairs = connection.execute(shared.add_columns(own.c.authority, other.c.authority)).all()
    return pairs, set(connection.scalars(recent.where(~own.c.is_on_server, patients.c.waiting.is_(None))))


def _save_index(connection: Connection, index: PatientIndex, before: dict[str, Holder], now: datetime) -> None:
    _save(connection, (holder for id, holder in index.holders.items() if before.get(id) != holder))
    for old, new, is_left_to_server in index.merges:
        if is_left_to_server:
            feed_log.read_again(connection, [old], now)
        elif feed_log.find_patient(connection, old):
            feed_log.hand_over(connection, [old], new, now)


class Hl7Store:
    """The store as a chart source reads it."""

    def __init__(self, store: Store, clock: Callable[[], datetime]) -> None:
        self._store, self._clock = store, clock

    async def read(self, patients: Collection[str], window: Window) -> StoredPatient:
        return await self._store.run(partial(_read, ids=list(patients), window=window), reads=True)

    async def unmatched(self, number: str) -> list[str]:
        query = select(hl7_holders.c.patient).where(hl7_holders.c.value == number, ~hl7_holders.c.is_on_server)
        return await self._store.run(lambda connection: list(connection.scalars(query.distinct())), reads=True)

    async def rename(self, old: str, renaming: Renaming, namesakes: set[str]) -> None:
        await self._store.run(lambda connection: _rename(connection, old, renaming, namesakes, self._clock()))


def _read(connection: Connection, ids: list[str], window: Window) -> StoredPatient:
    found = list(map(_holder, connection.execute(_HOLDERS, {"patients": ids})))
    holders, namesakes = [one for one in found if one.patient in ids], {one.patient for one in found} - set(ids)
    rows = sorted(connection.execute(_NEWS, {"holders": [one.number.full_id for one in holders]})) if holders else []
    # A row without a code cancels an order. The last row names the patient, however old it is.
    wanted = [
        row
        for row in rows
        if row.time >= window.since
        or row.is_adt
        or not row.codes
        or row is rows[-1]
        or not window.earlier_codes.isdisjoint(row.codes.split("\n"))
    ]
    return StoredPatient(holders, list(map(_news, wanted)), namesakes)


def _rename(connection: Connection, old: str, renaming: Renaming, namesakes: set[str], now: datetime) -> None:
    feed_log.lock(connection)
    if renaming.id in {row.patient for row in connection.execute(_HOLDERS, {"patients": [old]})} - namesakes - {old}:
        # Another authority's number has got that id in the meantime, so the match is made again.
        feed_log.hand_over(connection, [old], old, now)
        return
    moved = update(hl7_holders).where(hl7_holders.c.patient == old, ~hl7_holders.c.is_on_server)
    if not connection.execute(moved.values(patient=renaming.id, is_on_server=renaming.is_on_server)).rowcount:
        return
    news_from = connection.scalar(select(patients.c.news_from).where(patients.c.id == old))
    feed_log.hand_over(connection, [old], renaming.id, now)
    if renaming.was_anothers:
        feed_log.enqueue(connection, {old: news_from or now}, now)


def _save(connection: Connection, holders: Iterable[Holder]) -> None:
    changing = ("patient", "is_on_server", "is_replaced", "born")
    rows = [
        {"id": one.number.full_id, **msgspec.structs.asdict(one.number), **{n: getattr(one, n) for n in changing}}
        for one in holders
    ]
    if rows:
        connection.execute(inserter(connection.dialect.name, hl7_holders, changing), rows)


def _holder(row: Row[Any]) -> Holder:
    return Holder(
        RecordNumber(row.value, row.authority, row.oid), row.patient, row.is_on_server, row.is_replaced, row.born
    )


def _news(row: Row[Any]) -> News:
    news: News = unpack(row.packed, News)
    return news

"""The queries on the newest review of each patient."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, select

from labcue.cds.database.schema import reviews
from labcue.cds.database.store import inserter
from labcue.json_object import Json


class Review(NamedTuple):
    service: str
    # "poll" or "sweep"
    source: str
    rank: float
    summary: str | None
    body: Json


def save(connection: Connection, patient: str, found: list[Review], now: datetime) -> None:
    if rows := [{"patient": patient, "time": now, **review._asdict()} for review in found]:
        connection.execute(inserter(connection.dialect.name, reviews, ("time", "rank", "summary", "body")), rows)


def swept(connection: Connection, since: datetime, below: float) -> set[str]:
    """Returns the patients who have a sweep review at or after `since`, with a rank under `below`."""
    query = select(reviews.c.patient).where(reviews.c.source == "sweep", reviews.c.time >= since)
    return set(connection.scalars(query.where(reviews.c.rank < below)))


def keep_swept(connection: Connection, members: Collection[str]) -> None:
    is_swept = reviews.c.source == "sweep"
    for patient in set(connection.scalars(select(reviews.c.patient).where(is_swept))) - set(members):
        connection.execute(delete(reviews).where(is_swept, reviews.c.patient == patient))

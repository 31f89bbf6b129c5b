"""Deleting old rows in batches so short that no alert and no card waits for one."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from datetime import datetime
from functools import partial

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, select, tuple_

from labcue.cds.database import alert_log
from labcue.cds.database.schema import (
    alerts,
    audit,
    calls,
    hl7_holders,
    hl7_news,
    hl7_refusals,
    outbox,
    patients,
    scores,
    seen,
    shadow_scores,
    stray_feedback,
)
from labcue.clinical.alerts import LONGEST_EPISODE_GAP
from labcue.clinical.stays import LONGEST_STAY

# In seconds: how long a batch should take, and the pause after it, in which SQLite lets another process write.
BATCH_TAKES, PAUSE = 0.05, 0.12
FIRST_BATCH, LARGEST_BATCH = 20, 5000

OldRows = dict[Table, ColumnElement[bool]]


def old_calls(before: datetime) -> OldRows:
    return {table: table.c.time < before for table in (calls, shadow_scores)} | {
        stray_feedback: stray_feedback.c.received < before
    }


def old_fingerprints(before: datetime) -> OldRows:
    return {seen: seen.c.time < before}


def old_alerts(before: datetime, channels: Collection[str]) -> OldRows:
    """Keeps an alert that is open, has a message to send, or is so recent that its episode could raise it anew."""
    unsent = exists().where(outbox.c.alert == alerts.c.id, outbox.c.due.is_not(None), outbox.c.channel.in_(channels))
    is_over = alerts.c.last < before - LONGEST_EPISODE_GAP
    has_alert = exists().where(alerts.c.patient == patients.c.id)
    return {
        alerts: (alerts.c.changed < before) & ~alert_log.is_open() & ~unsent & is_over,
        patients: (patients.c.touched < before) & patients.c.waiting.is_(None) & ~has_alert,
        **{table: table.c.time < before for table in (scores, shadow_scores, audit)},
    }


def old_refusals(before: datetime) -> OldRows:
    return {hl7_refusals: hl7_refusals.c.time < before}


def old_messages(before: datetime) -> OldRows:
    """Keeps all that an open alert may rest on, and the admission of a patient who may still be in that stay."""
    news, holders, newer, kin = hl7_news, hl7_holders, hl7_news.alias(), hl7_holders.alias()
    has_alert = exists().where(
        holders.c.id == news.c.holder, alerts.c.patient == holders.c.patient, alert_log.is_open()
    )
    goes_on = exists().where(
        holders.c.id == news.c.holder,
        kin.c.patient == holders.c.patient,
        newer.c.holder == kin.c.id,
        newer.c.time >= before,
    )
    is_current_stay = news.c.is_adt & (news.c.time >= before - LONGEST_STAY) & goes_on.correlate(news)
    has_news = exists().where(kin.c.patient == holders.c.patient, newer.c.holder == kin.c.id)
    return {
        news: (news.c.time < before) & news.c.waiting_sender.is_(None) & ~has_alert.correlate(news) & ~is_current_stay,
        holders: ~has_news.correlate(holders) & ~exists().where(patients.c.id == holders.c.patient).correlate(holders),
    }


async def purge(run: Callable[[Callable[[Connection], int]], Awaitable[int]], old: OldRows) -> int:
    """`run` runs one transaction. Returns the number of rows that were deleted."""
    total = 0
    for table, is_old in old.items():
        size = FIRST_BATCH
        while True:
            began = time.perf_counter()
            total += (count := await run(partial(_delete, table, is_old, size)))
            if count < size:
                break
            size = min(2 * size, LARGEST_BATCH) if time.perf_counter() - began < BATCH_TAKES else max(size // 2, 5)
            await asyncio.sleep(PAUSE)
    return total


def _delete(table: Table, is_old: ColumnElement[bool], size: int, connection: Connection) -> int:
    some = select(*table.primary_key).where(is_old).limit(size).correlate(None)
    return connection.execute(delete(table).where(tuple_(*table.primary_key).in_(some), is_old)).rowcount

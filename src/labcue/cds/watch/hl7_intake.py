"""Taking in HL7 v2. A message is stored and then acknowledged, and its patient is queued with the next batch."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from math import inf

from sqlalchemy import Connection

from labcue.cds import failures
from labcue.cds.database import feed_log, hl7_log, hl7_store
from labcue.cds.database.store import Store
from labcue.cds.monitoring import metrics
from labcue.cds.settings import Settings
from labcue.cds.watch.poll import Poll
from labcue.cds.watch.reviewer import Reviewer
from labcue.clinical.results import SetAside
from labcue.connectors.fhir.feed import arrivals
from labcue.connectors.hl7 import acknowledgements
from labcue.connectors.hl7.mapping import digests, read_message, sender_of
from labcue.connectors.hl7.messages import Refused, header_of, split
from labcue.connectors.hl7.mllp import Frame
from labcue.connectors.hl7.news import News
from labcue.connectors.hl7.patient_index import PatientIndex
from labcue.connectors.hl7.source import document_of
from labcue.connectors.lab_names import suspected
from labcue.connectors.sizes import by_size
from labcue.errors import DatabaseError
from labcue.json_object import Json

log = logging.getLogger(__name__)

BATCH, MOST_IN_A_FRAME = 200, 20_000
# A byte of HL7 v2 costs about as much work as so many of JSON.
WEIGHT = 30
# In seconds. A sender whose messages follow one another this closely is emptying its queue.
BACK_TO_BACK = 0.003
# Meanwhile messages and charts take turns of these lengths, or each chart would be read again after each message.
MESSAGES_TURN, CHARTS_TURN = 5, 0.5
# The pause after patients were queued, in which the next batch builds up.
GATHER = 0.1
DAY = timedelta(days=1)


@dataclass
class _Read:
    """What one frame holds."""

    rows: list[Json] = field(default_factory=list)
    # Each with its sender and its reason.
    refused: list[tuple[str, str, bytes]] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)


class Hl7Intake:
    def __init__(
        self, settings: Settings, poll: Poll, reviewer: Reviewer, store: Store, clock: Callable[[], datetime]
    ) -> None:
        self._settings, self._poll, self._reviewer, self._store, self._clock = settings, poll, reviewer, store, clock
        self._begun = self._answered = 0
        self._charts_turn_ends = -inf
        self._has_start = False
        # Called when messages have been stored.
        self.on_stored: Callable[[], None] = lambda: None

    async def receive(self, frames: list[Frame]) -> list[bytes] | None:
        """Gives the answers once all is committed, and None if the database is down."""
        now, self._begun = self._clock(), self._begun + 1
        try:
            weight = WEIGHT * sum(len(frame.content) for frame in frames)
            read = await by_size(weight, lambda: [self._read(frame, now) for frame in frames])
            await self._store.run(partial(_save, read=read, now=now))
        except DatabaseError as error:
            log.error("an HL7 message was not acknowledged: %s", error)
            return None
        finally:
            self._answered += 1
        for reason in {reason for one in read for _, reason, _ in one.refused}:
            log.warning("an HL7 message was refused, as %s", reason)
        self.on_stored()
        return [
            acknowledgements.answer(one.answers, is_batch=frame.is_batch)
            for frame, one in zip(frames, read, strict=True)
        ]

    async def queue_patients(self) -> None:
        """Queues the patients of every message that is stored and has not done so, whichever watcher took it."""
        await self._wait_for_a_pause(CHARTS_TURN)
        if not self._has_start:
            # No chart is judged before the feed has a start.
            await self._poll.cursor()
            await self._store.run(partial(hl7_store.apply_settings, site=self._settings.site, now=self._clock()))
            self._has_start = True
        count, total = BATCH, 0
        while count == BATCH and await self._store.run(hl7_store.has_waiting, reads=True):
            total += (count := await self._store.run(self._queue_batch))
        if total:
            self._poll.on_news()
            await asyncio.sleep(GATHER)

    async def charts_turn(self) -> None:
        """Returns when charts may be read: at once, unless a backlog is coming in."""
        time = asyncio.get_running_loop().time
        if time() > self._charts_turn_ends and not await self._wait_for_a_pause(MESSAGES_TURN):
            self._charts_turn_ends = time() + CHARTS_TURN

    async def _wait_for_a_pause(self, longest: float) -> bool:
        """Waits until no message follows the last at once, for at most `longest` seconds. Returns whether none did."""
        time = asyncio.get_running_loop().time
        deadline = time() + longest
        while time() < deadline:
            answered = self._answered
            await asyncio.sleep(BACK_TO_BACK)
            if self._begun == answered:
                return True
        return False

    def _read(self, frame: Frame, now: datetime) -> _Read:
        read, messages, fault = _Read(), list(split(frame.content.splitlines())), frame.fault
        if not (messages or frame.is_batch):
            messages = [frame.content]
        if len(messages) > MOST_IN_A_FRAME:
            fault = fault or f"its frame holds over {MOST_IN_A_FRAME:,} messages"
        for raw in [b"\r".join(messages) or frame.content] if fault else messages:
            header, refusal = header_of(raw), Refused(fault) if fault else None
            try:
                found = [] if fault else read_message(raw, self._settings.site, now)
                read.rows += [
                    *map(partial(hl7_store.row_of, waiting_sender=sender_of(header)), found, digests(raw, len(found)))
                ]
            except Refused as error:
                refusal = error
            except Exception as error:  # noqa: BLE001
                refusal = Refused(f"it met a fault: {failures.log_unexpected(error)}")
            read.refused += [(sender_of(header), str(refusal), raw)] if refusal else []
            read.answers.append(acknowledgements.acknowledgement(header, refusal, now))
        return read

    def _queue_batch(self, connection: Connection) -> int:
        now, site, plan = self._clock(), self._settings.site, self._reviewer.plan
        if not (sent := hl7_store.take_waiting(connection, BATCH)):
            return 0
        news = [one for _, one in sent]
        index = hl7_store.register(connection, news, site, now, has_server=bool(self._settings.fhir.url))
        found = list(filter(plan.matters, arrivals(document_of(_results(news, index)), site, are_new=True)))
        self._poll.queue_patients(connection, found, now)
        # A test that may be one of ours gets "not assessed", and a merge joins two histories.
        doubtful = {a.patient for a in found if a.patient and a.unknown and suspected(a.unknown, site)}
        doubtful |= {index.patient_of(one.number) for one in news if one.replaces}
        feed_log.enqueue(connection, dict.fromkeys(doubtful, now - DAY), now)
        # A move, a death or a deletion can change an alert.
        changed = {index.patient_of(one.number) for one in news} - {a.patient for a in found if a.entries}
        feed_log.read_again(connection, {index.patient_of(one.number) for one in news if _revises(one)} & changed, now)
        hl7_log.note_senders(connection, sent, now)
        metrics.count_set_aside(entry for a in found for entry in a.entries if isinstance(entry, SetAside))
        return len(sent)


def _results(news: list[News], index: PatientIndex) -> list[Json]:
    found = []
    for one in news:
        shared = {
            "resourceType": "Observation",
            "subject": {"reference": f"Patient/{index.patient_of(one.number)}"},
            # A message that has waited for a watcher is still news.
            "meta": {"lastUpdated": datetime.fromtimestamp(one.received, UTC).isoformat()},
        }
        found += [report.observation | shared for report in one.reports if report.test]
    return found


def _save(connection: Connection, read: list[_Read], now: datetime) -> None:
    hl7_store.add(connection, [row for one in read for row in one.rows])
    hl7_log.add_refusals(connection, (refused for one in read for refused in one.refused), now)


def _revises(news: News) -> bool:
    return news.is_adt or bool(news.died_by) or any(report.is_revision for report in news.reports)

"""Working off the queue of charts. One that fails or hangs holds up no other."""

import asyncio
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from labcue.cds import failures
from labcue.cds.database import alert_log, feed_log, model_log, review_log
from labcue.cds.database.feed_log import Due
from labcue.cds.database.store import Store
from labcue.cds.output.records import Json
from labcue.cds.settings import Settings
from labcue.cds.watch.look import HISTORY, Look, Looker
from labcue.clinical.alerts import NOTIFIED_FROM, OPEN, Change, Status
from labcue.errors import FetchError

log = logging.getLogger(__name__)

REASONS: dict[str, str] = {
    Status.WITHDRAWN: "its result was retracted or corrected, or the chart now rules it out, which is no all-clear",
    Status.CLOSED: "72 hours below the threshold",
}
BATCH = 200
LAGS = "the server's search by patient lacks a result that the server has"
FIRST_RETRY, LAST_RETRY = timedelta(seconds=15), timedelta(minutes=10)
USUAL_LAG = timedelta(minutes=2)
# No feed shows a deletion, a death or a move, so a chart with an open alert is read again.
FRESH_ALERT, OFTEN, SELDOM = timedelta(days=3), timedelta(minutes=5), timedelta(hours=6)


class Work:
    def __init__(
        self, settings: Settings, looker: Looker, store: Store, clock: Callable[[], datetime], may_run: asyncio.Event
    ) -> None:
        self._settings, self._looker, self._store, self._clock = settings, looker, store, clock
        self._may_run = may_run
        self.read = self.failed = 0

    async def run(self) -> None:
        """Until nothing is due. What becomes due meanwhile is taken up too."""
        running: dict[asyncio.Task[None], str] = {}
        waiting: list[Due] = []
        try:
            while await self._may_run.wait():
                if not waiting:
                    start, waiting = await self._store.run(partial(self._take, busy=set(running.values())), reads=True)
                if not waiting and not running:
                    return
                # More charts than requests, so that those in a back-off keep no other waiting.
                while waiting and len(running) < 4 * self._settings.watch.concurrency:
                    due = waiting.pop(0)
                    running[asyncio.create_task(self._one(due, start))] = due.id
                done, _ = await asyncio.wait(running, timeout=1, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    del running[task]
                    task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _take(self, connection: Connection, busy: set[str]) -> tuple[datetime, list[Due]]:
        due = feed_log.take_due(connection, self._clock(), busy, BATCH)
        return feed_log.state(connection).start, due

    async def _one(self, due: Due, start: datetime) -> None:
        try:
            look = await self._looker.look(due, start)
        except Exception as error:  # noqa: BLE001
            reason = str(error) if isinstance(error, FetchError) else failures.logged(error)
            log.warning("a chart could not be read, and will be tried again: %s", reason)
            await self._store.run(partial(self._retry, due=due, reason=reason, is_done=False))
            self.failed += 1
        else:
            await self._store.run(partial(self._apply, due=due, look=look))
            self.read += 1
            self.failed += look.failure is not None

    def _retry(self, connection: Connection, due: Due, reason: str, is_done: bool, **values: object) -> bool:
        again = self._clock() + min(FIRST_RETRY * 2 ** min(due.failures, 10), LAST_RETRY)
        return feed_log.finish(
            connection, due, again, is_done=is_done, failures=due.failures + 1, error=reason, **values
        )

    def _apply(self, connection: Connection, due: Due, look: Look) -> None:
        now = self._clock()
        if look.failure:
            is_ours = self._retry(
                connection, due, f"assessed without its diagnoses or stays: {look.failure}", True, label=look.label
            )
        elif look.lags and not (due.waiting and now - due.waiting < USUAL_LAG):
            is_ours = self._retry(connection, due, LAGS, False, label=look.label)
        else:
            wait, sound = _next_look(look), {"failures": 0, "error": None, "label": look.label}
            is_ours = feed_log.finish(connection, due, now + wait if wait else None, is_done=not look.lags, **sound)
        if not is_ours:
            return
        model_log.add_comparisons(connection, look.comparisons, now)
        review_log.save(connection, due.id, look.reviews, now)
        for service, changes in look.changes.items():
            for change, body in changes:
                self._change(connection, due.id, service, change, body, look)
        for id in alert_log.close_all(connection, due.id) if look.has_died else ():
            alert_log.announce(connection, id, Status.CLOSED, now, reason="the patient has died")

    def _change(
        self, connection: Connection, patient: str, service: str, change: Change, body: Json | None, look: Look
    ) -> None:
        (alert, episode, event), now = change, self._clock()
        if episode is None:
            if alert and event and alert_log.change(connection, alert.id, status=event):
                alert_log.announce(connection, alert.id, event, now, reason=REASONS[event])
            return
        silent, rank = self._settings.is_silent(service), episode.peak.rank
        is_loud = (rank >= NOTIFIED_FROM or self._settings.notify.all_levels) and not (
            silent or look.in_hospice or look.has_died
        )
        channels = self._settings.notify.channels if is_loud else []
        if alert is None:
            status = Status.ESCALATED if episode.signals[0].rank < rank else Status.RAISED
            span = {"first": episode.first, "last": episode.last}
            id = alert_log.add(
                connection,
                now,
                patient=patient,
                service=service,
                status=status,
                rank=rank,
                silent=silent,
                body=body,
                **span,
            )
            alert_log.announce(connection, id, Status.RAISED, now, channels)
            return
        # The peak of a long episode may have left the timeline. A dismissed alert keeps the values that were seen.
        is_same = rank == alert.rank and alert.status is not Status.DISMISSED
        peak: Json = {"rank": rank, "body": body} if event in (Status.ESCALATED, "lowered") or is_same else {}
        first = episode.first if alert.first >= look.now - HISTORY else alert.first
        # Without the stays, two encounters look like one episode.
        moved: Json = {} if look.is_partial else {"first": first, "last": episode.last}
        alert_log.change(connection, alert.id, **moved, **peak)
        # One that began in silent mode and goes on after it must not stay hidden.
        goes_on = episode.last > alert.last or event == Status.ESCALATED
        if not silent and goes_on and alert_log.unsilence(connection, alert.id):
            alert_log.announce(connection, alert.id, Status.RAISED, now, () if event == Status.ESCALATED else channels)
        if event == Status.ESCALATED:
            alert_log.change(connection, alert.id, status=Status.ESCALATED)
            alert_log.announce(connection, alert.id, event, now, channels)
        elif event == "lowered":
            alert_log.announce(connection, alert.id, event, now, reason=REASONS[Status.WITHDRAWN])
        elif event and alert_log.change(connection, alert.id, only_from=[Status.ACKNOWLEDGED], status=Status.CLOSED):
            alert_log.announce(connection, alert.id, event, now, reason=REASONS[Status.CLOSED])


def _next_look(look: Look) -> timedelta | None:
    if look.lags:
        return FIRST_RETRY
    changes = [] if look.has_died else [change for its in look.changes.values() for change, _ in its]
    live = [c.episode.last for c in changes if c.episode and (c.event or c.alert is None or c.alert.status in OPEN)]
    if live:
        return OFTEN if look.now - max(live) < FRESH_ALERT else SELDOM
    return None

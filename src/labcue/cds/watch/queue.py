"""Processing the queue of charts. A chart that fails or hangs holds up no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from labcue.cds import failures
from labcue.cds.database import alert_log, feed_log, model_log, monitoring_log, review_log
from labcue.cds.database.feed_log import QueuedPatient
from labcue.cds.database.store import Store
from labcue.cds.settings import Settings
from labcue.cds.watch.alert_writer import AlertWriter
from labcue.cds.watch.reviewer import PatientReview, Reviewer
from labcue.clinical.alerts import OPEN
from labcue.connectors.retries import back_off
from labcue.errors import FetchError

log = logging.getLogger(__name__)

LAGS = "the server's search by patient lacks a result that the server has"
# In seconds.
FIRST_RETRY, LAST_RETRY = 15, 600
USUAL_LAG = timedelta(minutes=2)
# No feed shows a deletion, a death or a move, so a chart with an open alert is read again: after this share of the
# alert's age, but within the limits for a fresh and for an older one.
OF_AGE, FRESH_ALERT = 0.25, timedelta(days=3)
SOONEST, HOURLY, SELDOM = timedelta(minutes=5), timedelta(hours=1), timedelta(hours=6)


class ChartQueue:
    def __init__(
        self,
        settings: Settings,
        reviewer: Reviewer,
        store: Store,
        clock: Callable[[], datetime],
        turn: Callable[[], Awaitable[None]],
    ) -> None:
        """`turn` returns when more charts may be begun."""
        self._settings, self._reviewer, self._store, self._clock = settings, reviewer, store, clock
        self._turn, self._has_room = turn, asyncio.Event()
        self.read = self.failed = 0

    async def run(self) -> None:
        """Works until nothing is due. What becomes due meanwhile is taken up too."""
        running: dict[asyncio.Task[None], str] = {}
        # More charts run than there are request slots, so that those waiting to retry hold up no others.
        most, most_again = 4 * self._settings.watch.concurrency, max(1, self._settings.watch.concurrency // 2)

        def refill_when_half_done(_: object) -> None:
            if sum(not task.done() for task in running) <= most // 2:
                self.wake()

        try:
            while True:
                await self._turn()
                self._has_room.clear()
                room = most - len(running), max(0, most_again - len(running))
                start, due = await self._store.run(partial(self._take, busy={*running.values()}, room=room), reads=True)
                for queued in due:
                    running[task := asyncio.create_task(self._review(queued, start))] = queued.id
                    task.add_done_callback(refill_when_half_done)
                if not running:
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_room.wait(), 1)
                for task in [task for task in running if task.done()]:
                    del running[task]
                    task.result()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def wake(self) -> None:
        """Has a run that is under way look at the queue again."""
        self._has_room.set()

    def _take(
        self, connection: Connection, busy: set[str], room: tuple[int, int]
    ) -> tuple[datetime, list[QueuedPatient]]:
        return feed_log.state(connection).start, feed_log.take_due(connection, self._clock(), busy, room)

    async def _review(self, queued: QueuedPatient, start: datetime) -> None:
        try:
            review = await self._reviewer.review(queued, start)
        except Exception as error:  # noqa: BLE001
            reason = str(error) if isinstance(error, FetchError) else failures.log_unexpected(error)
            log.warning("a chart could not be read, and will be tried again: %s", reason)
            await self._store.run(partial(self._save_failure, queued=queued, reason=reason))
            self.failed += 1
        else:
            await self._store.run(partial(self._save, queued=queued, review=review))
            self.read += 1
            self.failed += bool(review.unread or review.failed_services)

    def _save_failure(self, connection: Connection, queued: QueuedPatient, reason: str) -> None:
        self._retry(connection, queued, reason, is_done=False)
        now = self._clock()
        monitoring_log.add_scores(connection, queued.id, self._reviewer.failed_scores(now), None, now)

    def _save(self, connection: Connection, queued: QueuedPatient, review: PatientReview) -> None:
        now = self._clock()
        if review.replaced and feed_log.merge(connection, queued, review.survivor, review.replaced, now):
            return
        was_dead = any(alert.was_closed_by_death for its in queued.alerts.values() for alert in its)
        if was_dead and not (review.patient.has_died or review.unread):
            # The patient stays in the queue, and is judged again with these alerts open.
            AlertWriter(connection, self._settings, review, now).reopen_after_false_death()
            return
        if not self._requeue(connection, queued, review):
            return
        feed_log.update_label(connection, queued.id, review.label)
        review_log.save(connection, queued.id, [outcome.review for outcome in review.outcomes.values()], now)
        for service, outcome in review.outcomes.items():
            model_log.add_comparisons(connection, outcome.comparisons if review.is_whole(service) else (), now)
        scores = [outcome.score for id, outcome in review.outcomes.items() if outcome.score and review.is_whole(id)]
        if review.failed_services:
            scores += [one for one in self._reviewer.failed_scores(now) if one["service"] in review.failed_services]
        monitoring_log.add_scores(connection, queued.id, scores, review.label.get("unit"), now)
        AlertWriter(connection, self._settings, review, now).write()
        if review.patient.has_died:
            alert_log.close_at_death(connection, queued.id, now)

    def _requeue(self, connection: Connection, queued: QueuedPatient, review: PatientReview) -> bool:
        """Sets when the chart is read next. Returns False if another watcher has read it in the meantime."""
        now, retry = self._clock(), partial(self._retry, connection, queued)
        if review.failed_services:
            return retry("; ".join(f"{id} not assessed: {why}" for id, why in review.failed_services.items()), False)
        if review.unread:
            return retry(f"assessed without part of its chart: {review.unread}", True)
        if review.lags and not (queued.waiting and now - queued.waiting < USUAL_LAG):
            return retry(LAGS, False)
        again = now + wait if (wait := _next_review(review, queued)) else None
        return feed_log.finish(connection, queued, again, is_done=not review.lags, failures=0, error=None)

    def _retry(self, connection: Connection, queued: QueuedPatient, reason: str, is_done: bool) -> bool:
        again = self._clock() + timedelta(seconds=back_off(FIRST_RETRY, queued.failures, LAST_RETRY))
        return feed_log.finish(connection, queued, again, is_done=is_done, failures=queued.failures + 1, error=reason)


def _next_review(review: PatientReview, queued: QueuedPatient) -> timedelta | None:
    if review.lags:
        return timedelta(seconds=FIRST_RETRY)
    changes = [found.change for outcome in review.outcomes.values() for found in outcome.changes]
    live = [c.episode.last for c in changes if c.episode and (c.event or c.alert is None or c.alert.status in OPEN)]
    # An alert whose rule is no longer in use has no episode, and a death must still close it.
    judged = {change.alert.id for change in changes if change.alert}
    live += [a.last for its in queued.alerts.values() for a in its if a.status in OPEN and a.id not in judged]
    if review.patient.has_died or not live:
        return None
    now = review.patient.at
    wait = min(OF_AGE * (now - max(live)), HOURLY if now - max(live) < FRESH_ALERT else SELDOM)
    # A reminder to repeat a test goes out at a review.
    found = [one for outcome in review.outcomes.values() for one in outcome.changes]
    repeats = [one.newest.drawn + span - now for one in found if one.newest and (span := one.rule.timing.repeat_within)]
    return max(SOONEST, min([wait, *(left for left in repeats if left > timedelta(0))]))

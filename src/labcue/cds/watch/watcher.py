"""The watcher's jobs and their schedule.

Every job is safe to run twice at once, and to kill at any point. The lease only spares the server a second poller.
"""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from math import inf
from uuid import uuid4

import httpx2
from sqlalchemy import Connection

from labcue.cds import failures, jobs
from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log, feed_log, message_log, purging, tally_log
from labcue.cds.database.schema import tallies, unknown_tests
from labcue.cds.database.store import Store
from labcue.cds.jobs import Job
from labcue.cds.monitoring import blind_spots
from labcue.cds.monitoring.hl7_status import hl7_config, identity_doubts
from labcue.cds.settings import Settings
from labcue.cds.source import chart_source, fhir_source
from labcue.cds.watch import paging
from labcue.cds.watch.channels import channels_of
from labcue.cds.watch.hl7_intake import Hl7Intake
from labcue.cds.watch.outbox import Outbox
from labcue.cds.watch.poll import Poll
from labcue.cds.watch.queue import ChartQueue
from labcue.cds.watch.reviewer import Reviewer
from labcue.cds.watch.sweep import Sweep
from labcue.clinical.analytes import ANALYTES, LABORATORY
from labcue.clinical.results import ALWAYS
from labcue.connectors.hl7 import mllp
from labcue.connectors.retries import back_off
from labcue.errors import DatabaseError, FetchError, SettingsError

log = logging.getLogger(__name__)

# A result is remembered for longer than any window shows it, so that none is handled twice.
REMEMBER = timedelta(days=5)
REFUSALS_KEPT_DAYS = 30
# The hourly counts of results, from which monitoring tells drift.
COUNTS_KEPT = timedelta(days=400)
# How often the counts are searched for blind spots.
LOOK_EVERY = timedelta(minutes=5)
# Work that was queued further ahead than this would wait for the clock to get there again.
CLOCK_STEP = timedelta(seconds=5)
# In seconds.
LONGEST_BACK_OFF, REMIND_EVERY, TIDY_EVERY = 120, 5, 3600


class Watcher:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        http: httpx2.AsyncClient,
        clock: Callable[[], datetime],
        pages_url: str | None,
    ) -> None:
        self._settings, self._catalog, self._clock, self.store = settings, catalog, clock, Store(settings.database)
        self._name, self._lease = uuid4().hex, timedelta(seconds=settings.watch.lease_seconds)
        server = fhir_source(settings, http, clock)
        if (source := chart_source(settings, server, self.store, clock)) is None:
            raise SettingsError("there is nothing to watch: set fhir.url (or LABCUE_FHIR__URL), hl7.port, or both")
        self._source = source
        self._reviewer = Reviewer(settings, catalog, source)
        self._poll = Poll(source, catalog, self.store, clock)
        self.queue = ChartQueue(settings, self._reviewer, self.store, clock, self._charts_turn)
        self.sweep = Sweep(settings, catalog, source, self.store, clock)
        channels = channels_of(settings, server.client if server else None, http, clock, pages_url)
        self._outboxes = [
            Outbox(name, channel, self.store, clock, 2 * self._lease) for name, channel in channels.items()
        ]

        self._tick_seconds = min(1, self._lease.total_seconds() / 5)
        self._poll_job = Job("poll", self._poll_and_wake, self._seconds_to_next_poll)
        self._queue_job = Job("reading charts", self.queue.run, self._tick_seconds)
        self._poll.on_news = self._wake_queue
        self.intake = Hl7Intake(settings, self._poll, self._reviewer, self.store, clock)
        self._intake_job = Job("queueing HL7 messages", self.intake.queue_patients, 1)
        self.intake.on_stored = self._intake_job.wake
        # Holds the jobs that run only while this watcher has the lease.
        self._leading = AsyncExitStack()
        self._leads, self._failed_polls, self._ticked = False, 0, ALWAYS
        self._looked, self._blind_spots, self._identity_doubts = ALWAYS, list[blind_spots.BlindSpot](), list[str]()
        # Whether the last write failed.
        self.is_down = False

    async def once(self) -> list[str]:
        """Runs one poll and all that follows from it, whoever holds the lease. Returns the problems that it met."""
        now, problems = self._clock(), []
        await self.store.run(self._catalog.read, reads=True)
        for hasten in (feed_log.make_all_due, message_log.retry_failed):
            await self.store.run(partial(hasten, now=now))
        try:
            await self.poll()
        except FetchError as error:
            problems.append(f"the feed failed: {error}")
        if self._settings.hl7.is_on:
            await self.intake.queue_patients()
        await self.queue.run()
        await self._remind()
        await self._tidy()
        await self.store.run(partial(feed_log.set_state, config=self._config()))
        if self.queue.failed:
            problems.append(f"charts that could not be read whole, and stay queued: {self.queue.failed}")
        if undelivered := sum(await asyncio.gather(*(outbox.run() for outbox in self._outboxes))):
            problems.append(f"notifications that failed, and stay queued: {undelivered}")
        return [*problems, *self._catalog.problems.values()]

    async def poll(self) -> None:
        watch = self._settings.watch
        try:
            count = await self._poll.run(self._reviewer.plan)
        except DatabaseError:
            raise
        except Exception as error:  # noqa: BLE001
            reason = str(error) if isinstance(error, FetchError) else failures.log_unexpected(error)
            is_refused = isinstance(error, FetchError) and error.status in (400, 403)
            if is_refused and not (watch.census or watch.census_file):
                reason += " (if it refuses a search without a patient, set watch.census)"
            await self.store.run(partial(feed_log.set_state, error=reason, config=self._config()))
            raise FetchError(reason) from None
        await self._find_blind_spots()
        await self.store.run(partial(feed_log.set_state, error=None, polled=self._clock(), config=self._config()))
        if count:
            log.info("%d new results", count)

    async def _find_blind_spots(self) -> None:
        if not self._looked <= (now := self._clock()) < self._looked + LOOK_EVERY:
            labs = [name for name in self._reviewer.plan.polled if ANALYTES[name].category == LABORATORY]
            find = partial(blind_spots.blind_spots, site=self._settings.site, watched=labs, now=now)
            self._looked, self._blind_spots = now, await self.store.run(find, reads=True)
            if self._settings.hl7.is_on:
                doubts = partial(identity_doubts, has_server=bool(self._settings.fhir.url), now=now)
                self._identity_doubts = await self.store.run(doubts, reads=True)

    def _config(self) -> dict[str, object]:
        """Returns what the pages, which may run in another process, need to know about this watcher."""
        return {
            "poll_seconds": self._settings.watch.poll_seconds,
            "quiet_minutes": self._settings.watch.quiet_minutes,
            "sweeps": bool(self.sweep.group),
            "silent": self._reviewer.silent,
            "channels": self._settings.notify.channels,
            "refusals": [*self._reviewer.refusals, *paging.unrouted(self._settings)],
            "unknown_patients": self._source.unknown_patients,
            "blind_spots": self._blind_spots,
            "hl7": hl7_config(self._settings, self._identity_doubts),
        }

    @asynccontextmanager
    async def running(self, hl7_socket: socket.socket | None = None) -> AsyncIterator[None]:
        """Every watcher takes HL7 messages, whether or not it holds the lease."""
        hl7, lease = self._settings.hl7, Job("renewing the lease", self._tick, self._tick_seconds)
        try:
            async with self._leading, jobs.running(lease), AsyncExitStack() as stack:
                if hl7_socket:
                    limits = mllp.Limits(int(hl7.largest_mb * 2**20), hl7.idle_seconds, hl7.senders)
                    await stack.enter_async_context(mllp.listening(hl7_socket, self.intake.receive, limits, hl7.tls()))
                yield
        finally:
            with suppress(DatabaseError):
                await self.store.run(partial(feed_log.give_up_lease, holder=self._name), seconds=5)
            self.store.close(wait=False)

    async def _tick(self) -> None:
        """Renews the lease or takes it, and starts or stops the other jobs accordingly."""

        def renew(connection: Connection) -> tuple[bool, bool]:
            # No chart is judged before the promotions are known.
            self._catalog.read(connection)
            now = self._clock()
            leads = feed_log.hold_lease(connection, self._name, now, now + self._lease)
            state = feed_log.state(connection)
            if leads and max(filter(None, [now, state.polled, state.news, self._ticked])) - now > CLOCK_STEP:
                log.warning("the clock has stepped back")
                feed_log.hasten_news(connection, now)
                message_log.hasten(connection, now)
                feed_log.set_state(
                    connection, polled=state.polled and min(state.polled, now), news=state.news and min(state.news, now)
                )
            self._ticked = now
            return leads, leads and feed_log.take_prompt(connection)

        try:
            led, (self._leads, is_prompted) = self._leads, await self.store.run(renew)
        except DatabaseError:
            self.is_down = True
            raise
        self.is_down = False
        if self._leads and not led:
            log.info("this watcher polls")
            await self._leading.enter_async_context(jobs.running(*self._leaders_jobs()))
        elif led and not self._leads:
            log.info("another watcher has taken over")
            await self._leading.aclose()
        if is_prompted and not self._failed_polls:
            self._poll_job.wake()

    def _leaders_jobs(self) -> list[Job]:
        return [
            self._poll_job,
            self._queue_job,
            *([self._intake_job] if self._settings.hl7.is_on else []),
            Job("sweep", self.sweep.run, self.sweep.seconds_to_next),
            Job("reminding", self._remind, REMIND_EVERY),
            Job("tidying", self._tidy, TIDY_EVERY),
            *(Job(outbox.name, outbox.run, self._tick_seconds) for outbox in self._outboxes),
        ]

    async def _poll_and_wake(self) -> None:
        try:
            await self.poll()
        except FetchError:
            self._failed_polls += 1
            raise
        self._failed_polls = 0
        self._wake_queue()

    async def _charts_turn(self) -> None:
        await self._poll.caught_up.wait()
        if self._settings.hl7.is_on:
            await self.intake.charts_turn()

    def _wake_queue(self) -> None:
        self._queue_job.wake()
        self.queue.wake()

    def _seconds_to_next_poll(self) -> float:
        usual = self._settings.watch.poll_seconds
        return back_off(usual, max(self._failed_polls - 1, 0), usual + LONGEST_BACK_OFF)

    async def _remind(self) -> None:
        await self.store.run(partial(paging.remind_of_unanswered, settings=self._settings, now=self._clock()))

    async def _tidy(self) -> None:
        now = self._clock()
        await self.store.run(partial(alert_log.close_stale, now=now))
        await purging.purge(self.store.run, purging.old_fingerprints(now - REMEMBER))
        for table, kept in ((tallies, COUNTS_KEPT), (unknown_tests, blind_spots.HISTORY)):
            await self.store.run(partial(tally_log.forget, table=table, before=now - kept))
        days = self._settings.database.retention_days
        await purging.purge(self.store.run, purging.old_refusals(now - timedelta(min(days or inf, REFUSALS_KEPT_DAYS))))
        if days:
            before, channels = now - timedelta(days=days), self._settings.notify.channels
            await purging.purge(self.store.run, purging.old_alerts(before, channels) | purging.old_messages(before))

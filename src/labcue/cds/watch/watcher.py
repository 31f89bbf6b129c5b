"""The watcher's jobs and their schedule.

Every job is safe to run twice at once, and to kill at any point. The lease only spares the server a second poller.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import uuid4

import httpx
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from sqlalchemy import Connection

from labcue.cds import failures
from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log, feed_log
from labcue.cds.database.store import Store
from labcue.cds.settings import Settings
from labcue.cds.watch.channels import channels_of
from labcue.cds.watch.drift import Drift
from labcue.cds.watch.look import Looker
from labcue.cds.watch.outbox import Outbox
from labcue.cds.watch.poll import Poll
from labcue.cds.watch.source import Source
from labcue.cds.watch.sweep import Sweep
from labcue.cds.watch.work import Work
from labcue.errors import DatabaseError, FetchError, LabcueError

log = logging.getLogger(__name__)

# Longer than any window, so that no result is handled twice.
REMEMBER = timedelta(days=5)
LONGEST_BACK_OFF = timedelta(minutes=2)


class Watcher:
    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        http: httpx.AsyncClient,
        clock: Callable[[], datetime],
        pages_url: str | None,
    ) -> None:
        self._settings, self._clock, self.store = settings, clock, Store(settings.database)
        self._lease = timedelta(seconds=settings.watch.lease_seconds)
        source = Source(settings, http, clock)
        self._silent = [service for service in settings.watched if settings.is_silent(service)]
        self._looker = looker = Looker(catalog, source, settings.watched, self._silent)
        self._poll = Poll(
            settings.watch,
            source,
            self.store,
            lambda: looker.analytes,
            Drift(b.manifest for b in catalog.bundles.values()),
        )
        self.work = Work(settings, looker, self.store, clock, self._poll.caught_up)
        self.sweep = Sweep(settings, catalog, source, self.store)
        channels = channels_of(settings, source, http, pages_url)
        self._outboxes = [
            Outbox(name, channel, self.store, clock, 2 * self._lease) for name, channel in channels.items()
        ]
        self._catalog, self._name, self._leads = catalog, uuid4().hex, False
        self._failed_polls, self._next_poll = 0, clock()
        self._running: dict[str, asyncio.Task[None]] = {}
        self._wanted: set[str] = set()
        # Whether the last write failed.
        self.is_down = False

    async def once(self) -> list[str]:
        """One poll and all that follows from it, whoever holds the lease. Says what failed."""
        now, problems = self._clock(), []
        await self.store.run(self._catalog.read, reads=True)
        for hasten in (feed_log.make_all_due, alert_log.retry_failed_messages):
            await self.store.run(partial(hasten, now=now))
        try:
            await self.poll()
        except FetchError as error:
            problems.append(f"the feed failed: {error}")
        await self.work.run()
        await self.store.run(partial(feed_log.set_state, config=self._config()))
        if self.work.failed:
            problems.append(f"charts that could not be read whole, and stay queued: {self.work.failed}")
        if undelivered := sum(await asyncio.gather(*(outbox.run() for outbox in self._outboxes))):
            problems.append(f"notifications that failed, and stay queued: {undelivered}")
        await self._tidy()
        return problems

    async def poll(self) -> None:
        watch = self._settings.watch
        try:
            count = await self._poll.run()
        except DatabaseError:
            raise
        except Exception as error:  # noqa: BLE001
            reason = str(error) if isinstance(error, FetchError) else failures.logged(error)
            if reason.endswith(("400", "403")) and not (watch.census or watch.census_file):
                reason += " (if it refuses a search without a patient, set watch.census)"
            await self.store.run(partial(feed_log.set_state, error=reason, config=self._config()))
            raise FetchError(reason) from None
        await self.store.run(partial(feed_log.set_state, error=None, polled=self._clock(), config=self._config()))
        if count:
            log.info("%d new results", count)

    def _config(self) -> dict[str, object]:
        """What the pages of any process must know of this one."""
        return {
            "poll_seconds": self._settings.watch.poll_seconds,
            "quiet_minutes": self._settings.watch.quiet_minutes,
            "sweeps": bool(self.sweep.group),
            "silent": self._silent,
            "channels": self._settings.notify.channels,
            "refused": self._looker.refused,
            "strangers": self._poll.strangers,
        }

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        zone, night = self._settings.site.timezone or UTC, self._settings.sweep.at
        scheduler = AsyncIOScheduler(timezone=zone, job_defaults={"coalesce": True, "misfire_grace_time": None})
        every = partial(scheduler.add_job, self._start, "interval")
        every(["tick"], seconds=min(1, self._lease.total_seconds() / 5))
        every(["poll"], seconds=self._settings.watch.poll_seconds)
        every(["sweep"], hours=1)
        every(["tidy"], hours=1)
        scheduler.add_job(self._start, "cron", ["sweep"], hour=night.hour, minute=night.minute, second=night.second)
        scheduler.start()
        await self._start("tick")
        try:
            yield
        finally:
            scheduler.shutdown(wait=False)
            self._leads = False
            await self._stop_jobs(keep=None)
            with suppress(DatabaseError):
                await self.store.run(partial(feed_log.give_up_lease, holder=self._name), seconds=5)
            self.store.close(wait=False)

    async def _start(self, name: str) -> None:
        """A job that is asked for while it runs, runs once more afterwards."""
        if self._leads or name == "tick":
            self._wanted.add(name)
            if name not in self._running:
                self._running[name] = asyncio.create_task(self._keep_running(name))

    async def _keep_running(self, name: str) -> None:
        jobs: dict[str, Callable[[], Awaitable[object]]] = {
            "tick": self._tick,
            "poll": self._poll_unless_backing_off,
            "work": self.work.run,
            "sweep": self.sweep.run,
            "tidy": self._tidy,
            **{f"outbox {n}": outbox.run for n, outbox in enumerate(self._outboxes)},
        }
        try:
            while name in self._wanted:
                self._wanted.discard(name)
                try:
                    await jobs[name]()
                except LabcueError as error:
                    log.error("%s failed: %s", name, error)
                except Exception as error:  # noqa: BLE001
                    failures.logged(error)
        finally:
            del self._running[name]

    async def _stop_jobs(self, keep: str | None) -> None:
        tasks = [task for name, task in self._running.items() if name != keep]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._running = {name: task for name, task in self._running.items() if name == keep}

    async def _tick(self) -> None:
        def renew(connection: Connection) -> tuple[bool, bool]:
            # No chart is judged before the promotions are known.
            self._catalog.read(connection)
            now = self._clock()
            leads = feed_log.hold_lease(connection, self._name, now, now + self._lease)
            return leads, leads and feed_log.take_prompt(connection)

        try:
            led, (self._leads, prompted) = self._leads, await self.store.run(renew)
        except DatabaseError:
            self.is_down = True
            raise
        self.is_down = False
        if self._leads != led:
            log.info("this watcher polls" if self._leads else "another watcher has taken over")
        if not self._leads:
            await self._stop_jobs(keep="tick")
        for name in (*(["poll", "sweep", "tidy"] if not led else ["poll"] if prompted else []), "work"):
            await self._start(name)
        for n in range(len(self._outboxes)):
            await self._start(f"outbox {n}")

    async def _poll_unless_backing_off(self) -> None:
        if self._clock() < self._next_poll and self._failed_polls:
            return
        try:
            await self.poll()
            self._failed_polls = 0
        except FetchError:
            pause = timedelta(seconds=self._settings.watch.poll_seconds) * (2 ** min(self._failed_polls, 10) - 1)
            self._failed_polls, self._next_poll = self._failed_polls + 1, self._clock() + min(pause, LONGEST_BACK_OFF)
            raise
        await self._start("work")

    async def _tidy(self) -> None:
        now = self._clock()
        await self.store.run(partial(feed_log.forget, before=now - REMEMBER))
        if days := self._settings.database.retention_days:
            before, channels = now - timedelta(days=days), self._settings.notify.channels
            await self.store.run(partial(alert_log.purge, before=before, channels=channels))

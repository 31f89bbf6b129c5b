"""A watcher that polls when a test says so. Each poll is a new process's: only the database is kept."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log, feed_log
from labcue.cds.database.store import Store
from labcue.cds.monitoring.status import feed_status
from labcue.cds.settings import Settings
from labcue.cds.source import site_client
from labcue.cds.watch.watcher import Watcher
from labcue.connectors.hl7.mllp import Frame
from tests.support.resources import NOW, SEPTIC, count, lab, patient
from tests.support.scoring import default_bundles

OLDER = patient(74, "male")
ELEVATED = {"wbc": 15}
PAGES = "https://labcue.example"


class Watching:
    def __init__(self, server):
        self.server, self.options, self.skew = server, {}, timedelta(0)
        self._stores = {}

    @property
    def settings(self):
        return Settings(**self.options | {"fhir": {"url": self.server.url} | self.options.get("fhir", {})})

    @property
    def catalog(self):
        return Catalog(self.settings, default_bundles(self.settings))

    def clock(self):
        return self.server.clock() + self.skew

    def wait(self, **span):
        self.server.now += timedelta(**span)

    def draw(self, values=SEPTIC, subject="p1", late=timedelta(0), **changes):
        """A count of ten minutes ago, which reaches the server now."""
        results = count(values, hours=(NOW - self.server.now) / timedelta(hours=1) + 1 / 6, subject=subject, **changes)
        self.server.put(results, late=late)
        return results

    def send(self, name, value, late=timedelta(0), **fields):
        """A result that was drawn ten minutes and `late` ago, and is issued now."""
        drawn, now = self.server.now - late - timedelta(minutes=10), self.server.now
        self.server.put(
            result := lab(name, value, effectiveDateTime=drawn.isoformat(), issued=now.isoformat(), **fields)
        )
        return result

    def receive(self, *messages):
        """Hands HL7 v2 messages to a watcher, which then stops."""

        async def receive(watcher):
            return await watcher.intake.receive([Frame(message.encode()) for message in messages])

        assert all(b"MSA|AA" in answer for answer in self.run(receive))

    def run(self, job):
        async def run():
            async with site_client(self.settings) as http:
                watcher = Watcher(self.settings, self.catalog, http, self.clock, PAGES)
                try:
                    return await job(watcher)
                finally:
                    watcher.store.close()

        # Playwright keeps a loop running in the test's own thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, run()).result()

    def once(self):
        return self.run(Watcher.once)

    def poll(self):
        """Every alert after a poll that went well, oldest first, as (level, status)."""
        assert self.once() == []
        return [(alert["body"]["level"], alert["status"]) for alert in self.alerts]

    def query(self, work):
        database = self.settings.database
        if database.url not in self._stores:
            self._stores[database.url] = Store(database)
        return self._stores[database.url].transact(work)

    def close(self):
        while self._stores:
            self._stores.popitem()[1].close()

    def answer(self, status, **detail):
        alert = self.alerts[-1]
        assert self.query(lambda db: alert_log.answer(db, alert["id"], alert["rank"], status, self.clock(), **detail))

    @property
    def alerts(self):
        return sorted(self.query(alert_log.listed), key=lambda alert: (alert["raised"], alert["first"]))

    @property
    def state(self):
        return self.query(feed_log.state)

    @property
    def status(self):
        self.query((catalog := self.catalog).read)
        return self.query(lambda db: feed_status(db, catalog, self.clock()))

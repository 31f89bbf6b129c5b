"""Taking a source's new results. A poll only queues their patients, in the transaction that marks them as seen."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from labcue.cds.catalog import Catalog
from labcue.cds.database import feed_log, tally_log
from labcue.cds.database.schema import tallies, unknown_tests
from labcue.cds.database.store import Store
from labcue.cds.monitoring import metrics
from labcue.cds.monitoring.drift import Drift
from labcue.cds.watch.reading_plan import ReadingPlan
from labcue.clinical.analytes import ANALYTES, LABORATORY
from labcue.clinical.results import UNDATED, Result, SetAside
from labcue.connectors.chart_source import Arrival, ChartSource, SideFeed

FIRST_LOOK_BACK = DAY = timedelta(hours=24)
LONGEST_CATCH_UP = timedelta(days=30)
# A cursor that lies further ahead than this was set by a clock that was wrong, and would skip all until then.
MAX_AHEAD = timedelta(hours=2)
LONGEST_NAME = 150


class Poll:
    """The inbox to which a chart source hands its new results."""

    def __init__(self, source: ChartSource, catalog: Catalog, store: Store, clock: Callable[[], datetime]) -> None:
        self._source, self._catalog, self._store, self._clock = source, catalog, store, clock
        self._new_results = 0
        # Charts wait while a backlog is read: each window would queue the same ones again, and the newest come last.
        self.caught_up = asyncio.Event()
        self.caught_up.set()
        # Called when patients have been queued.
        self.on_news: Callable[[], None] = lambda: None

    async def run(self, plan: ReadingPlan) -> int:
        """Returns the number of new results. Raises FetchError if the feed could not be read completely."""
        self._new_results, self._plan = 0, plan
        try:
            await self._source.poll(plan.polled, self)
        finally:
            self.caught_up.set()
        return self._new_results

    def set_catching_up(self, is_catching_up: bool) -> None:
        (self.caught_up.clear if is_catching_up else self.caught_up.set)()

    async def cursor(self) -> datetime:
        stored: datetime | None = (await self._store.run(feed_log.state, reads=True)).cursor
        now = self._source.own_time
        if stored is None or stored > now + MAX_AHEAD:
            start = now - FIRST_LOOK_BACK
            await self._store.run(partial(feed_log.begin, start=start, cursor=start))
            return start
        return max(min(stored, now), now - LONGEST_CATCH_UP)

    async def advance(self, cursor: datetime, unread_patients: Collection[str] = ()) -> None:
        def move(connection: Connection) -> None:
            if unread_patients:
                # The queue reads their whole chart, tries again, and shows it if that fails too.
                news_from = max(feed_log.state(connection).cursor, cursor - LONGEST_CATCH_UP) - DAY
                feed_log.enqueue(connection, dict.fromkeys(unread_patients, news_from), self._clock())
            feed_log.set_state(connection, cursor=cursor)

        await self._store.run(move)

    async def side_cursor(self, feed: SideFeed) -> datetime | None:
        cursor: datetime | None = getattr(await self._store.run(feed_log.state, reads=True), f"{feed}_cursor")
        return cursor

    async def advance_side(self, feed: SideFeed, cursor: datetime) -> None:
        await self._store.run(lambda connection: feed_log.set_state(connection, **{f"{feed}_cursor": cursor}))

    async def recent_census(self, patients: set[str]) -> list[str]:
        def note(connection: Connection) -> list[str]:
            feed_log.note_patients(connection, patients, now := self._clock(), in_census=now)
            return feed_log.in_census_since(connection, now - DAY)

        return await self._store.run(note)

    async def receive(self, arrivals: list[Arrival], cursor: datetime) -> set[bytes]:
        if not (arrivals := list(filter(self._plan.matters, arrivals))):
            return set()
        new = await self._store.run(partial(self._queue, arrivals=arrivals, cursor=cursor))
        if new:
            self.on_news()
        entries = [entry for arrival in arrivals if arrival.fingerprint in new for entry in arrival.entries]
        metrics.count_set_aside(entry for entry in entries if isinstance(entry, SetAside))
        self._new_results += sum(arrival.fingerprint in new for arrival in arrivals if arrival.entries)
        return new

    def _queue(self, connection: Connection, arrivals: list[Arrival], cursor: datetime) -> set[bytes]:
        now = self._clock()
        # Only a recent result can be expected in its patient's chart.
        recent = self._source.now - LONGEST_CATCH_UP
        labs = filter(_is_of_the_lab, arrivals)
        owners = {a.fingerprint: a.patient for a in labs if any(e.time and e.time > recent for e in a.entries)}
        new = feed_log.unseen(connection, {a.fingerprint: owners.get(a.fingerprint) or "" for a in arrivals}, now)
        self.queue_patients(connection, [arrival for arrival in arrivals if arrival.fingerprint in new], cursor)
        return new

    def queue_patients(self, connection: Connection, fresh: list[Arrival], cursor: datetime) -> None:
        """Queues the patients of results that have not been seen before, and counts the results."""
        now, recent = self._clock(), self._source.now - LONGEST_CATCH_UP
        # A result that was fresh when it reached the source goes first, and one that was filed late behind it. One
        # that is older than any timeline can only be a baseline.
        news_from, late, with_history = dict[str, datetime](), dict[str, datetime](), set[str]()
        for patient, _, updated, entries, _ in fresh:
            since = min(updated or cursor, self._source.own_time) - DAY
            if patient and any(_is_undated(entry) or (entry.time or since) >= recent for entry in entries):
                queue = news_from if any(_is_undated(entry) or entry.known >= since for entry in entries) else late
                queue[patient] = min(since, queue.get(patient, since))
            elif patient and entries:
                with_history.add(patient)
        feed_log.enqueue(connection, late, now, is_fresh=False)
        feed_log.enqueue(connection, news_from, now)
        feed_log.read_again(connection, with_history, now)
        # Vital signs that go on arriving must not hide a laboratory that has stopped.
        if fresh_labs := list(filter(_is_of_the_lab, fresh)):
            drift = Drift.of(self._catalog)
            kinds = Counter((self._hour(arrival), *kind) for arrival in fresh_labs for kind in drift.kinds(arrival))
            tally_log.add(connection, tallies, kinds)
            feed_log.set_state(connection, news=now)
        unknown = Counter((self._hour(a), *map(_storable, a.unknown)) for a in fresh if a.unknown)
        tally_log.add(connection, unknown_tests, unknown)

    def _hour(self, arrival: Arrival) -> datetime:
        """The hour by our clock in which the source stored it, so that a backlog is not counted as one hour's."""
        age = max(self._source.own_time - arrival.updated, timedelta(0)) if arrival.updated else timedelta(0)
        return (self._clock() - age).astimezone(UTC).replace(minute=0, second=0, microsecond=0)


def _is_of_the_lab(arrival: Arrival) -> bool:
    return any(ANALYTES[entry.analyte].category == LABORATORY for entry in arrival.entries if entry.analyte)


def _is_undated(entry: Result | SetAside) -> bool:
    return entry.time is None or (isinstance(entry, SetAside) and entry.fault in UNDATED)


def _storable(text: str) -> str:
    return "".join(filter(str.isprintable, text[:LONGEST_NAME]))

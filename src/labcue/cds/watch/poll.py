"""Finding new results. A poll only queues their patients, in the transaction that marks the results as seen."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from labcue.cds import metrics
from labcue.cds.charts import queries
from labcue.cds.database import feed_log
from labcue.cds.database.store import Store
from labcue.cds.watch.drift import Drift
from labcue.cds.watch.settings import Watch
from labcue.cds.watch.source import Source
from labcue.clinical.results import SetAside
from labcue.connectors.census import members
from labcue.connectors.feed import Arrival, arrivals
from labcue.connectors.fhir.bundles import Document
from labcue.errors import FetchError, GoneError

FIRST_LOOK_BACK = DAY = timedelta(hours=24)
LONGEST_CATCH_UP = timedelta(days=30)
# A backlog is read in windows of this length, so that a failure loses one at most, and no search grows without end.
SLICE = timedelta(hours=2)
MOST_PASSES = 3
PAGE = 1000


class Poll:
    def __init__(
        self, settings: Watch, source: Source, store: Store, analytes: Callable[[], tuple[str, ...]], drift: Drift
    ) -> None:
        self._settings, self._source, self._store, self._drift = settings, source, store, drift
        self._analytes = analytes
        # Charts wait while a backlog is read: each window would queue the same ones again, and the newest come last.
        self.caught_up = asyncio.Event()
        self.caught_up.set()
        self.strangers, self._confirmed = 0, set[str]()

    @property
    def _search(self) -> str:
        return f"Observation?category=laboratory&code={queries.codes(self._analytes(), self._source.site)}"

    async def run(self) -> int:
        """Says how many results were new. Raises FetchError if the feed could not be read whole."""
        state = await self._store.run(feed_log.state, reads=True)
        if census := self._settings.census or self._settings.census_file:
            ids = await members(census, self._source.client)
            if self._settings.census_file:
                await self._find_strangers(ids)
            return await self._by_patient(ids, await self._cursor(state.cursor))
        if state.cursor is None or self._source.client.server_time is None:
            # Only to learn the server's clock.
            await anext(self._source.client.pages(self._window(self._source.server_time, None, 1)))
        try:
            return await self._whole_server(await self._cursor(state.cursor))
        finally:
            self.caught_up.set()

    async def _find_strangers(self, ids: set[str]) -> None:
        """A search by an id that does not exist is merely empty, as when a spreadsheet has dropped its zeros."""

        async def confirm(id: str) -> None:
            with suppress(FetchError):
                try:
                    await self._source.client.read(f"Patient/{id}")
                except GoneError:
                    self.strangers += 1
                else:
                    self._confirmed.add(id)

        self.strangers, self._confirmed = 0, self._confirmed & ids
        await asyncio.gather(*map(confirm, ids - self._confirmed))

    async def _cursor(self, stored: datetime | None) -> datetime:
        now = self._source.server_time
        # A cursor that lies ahead was set by a clock that was wrong, and would skip all until then.
        if stored is None or stored > now + SLICE:
            start = now - FIRST_LOOK_BACK
            await self._store.run(partial(feed_log.begin, start=start, cursor=start))
            return start
        return max(min(stored, now), now - LONGEST_CATCH_UP)

    async def _whole_server(self, cursor: datetime) -> int:
        count, overlap = 0, self._settings.overlap
        while True:
            now = self._source.server_time
            end = cursor + SLICE if now - cursor > 2 * SLICE + overlap else None
            (self.caught_up.clear if end else self.caught_up.set)()
            newest = cursor
            for _ in range(MOST_PASSES):
                found, pages = await self._read(self._window(cursor - overlap, end, PAGE), cursor)
                count += sum(is_new for _, is_new in found)
                newest = max([newest, *(time for time, _ in found if time)])
                # A result that is edited while we page moves the others, and one can slip between two pages. The
                # next poll's overlap finds a recent one; an older one needs another pass.
                if pages == 1 or not any(is_new and time and time < now - overlap for time, is_new in found):
                    break
            cursor = end or min(newest, max(now, cursor))
            await self._store.run(partial(feed_log.set_state, cursor=cursor))
            if end is None:
                return count

    def _window(self, start: datetime, end: datetime | None, count: int) -> str:
        ends = [
            f"&_lastUpdated={op}{t.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for op, t in (("ge", start), ("lt", end)) if t
        ]
        return f"{self._search}{''.join(ends)}&_count={count}"

    async def _by_patient(self, ids: set[str], cursor: datetime) -> int:
        """By the day of the draw, which every server can search by. A result may come after its patient has left."""
        began, now = self._source.server_time, self._source.clock()

        def with_recent(connection: Connection) -> list[str]:
            feed_log.note_patients(connection, ids, now, in_census=now)
            return feed_log.in_census_since(connection, now - DAY)

        async def read(patient: str) -> int | FetchError:
            search = (
                f"{self._search}&patient={patient}&date=ge{min(cursor, began) - 2 * DAY:%Y-%m-%d}&_count={queries.PAGE}"
            )
            try:
                found, _ = await self._read(search, cursor, by_draw=True)
            except FetchError as error:
                return error
            return sum(is_new for _, is_new in found)

        everyone = await self._store.run(with_recent)
        answers = dict(zip(everyone, await asyncio.gather(*map(read, everyone)), strict=True))
        failed = {patient: answer for patient, answer in answers.items() if isinstance(answer, FetchError)}
        if len(failed) == len(answers):
            raise next(iter(failed.values()))

        def advance(connection: Connection) -> None:
            # The queue reads their whole chart, tries again, and shows it if that fails too.
            feed_log.enqueue(connection, dict.fromkeys(failed, cursor - DAY), now)
            feed_log.set_state(connection, cursor=began)

        await self._store.run(advance)
        return sum(answer for answer in answers.values() if isinstance(answer, int))

    async def _read(
        self, search: str, cursor: datetime, *, by_draw: bool = False
    ) -> tuple[list[tuple[datetime | None, bool]], int]:
        """Each result's stamp and whether it was new; and the number of pages."""
        found, pages = [], 0
        async for page in self._source.client.pages(search):
            pages += 1
            its = list(self._arrivals(page, by_draw))
            new = await self._store.run(partial(self._ingest, found=its, cursor=cursor)) if its else set()
            found += [(arrival.updated, arrival.fingerprint in new) for arrival in its]
            entries = [entry for arrival in its if arrival.fingerprint in new for entry in arrival.entries]
            metrics.count_set_aside(entry for entry in entries if isinstance(entry, SetAside))
        return found, pages

    def _arrivals(self, page: Document, by_draw: bool) -> Iterator[Arrival]:
        for arrival in arrivals(page, self._source.site):
            # A newcomer's older results are no news, whenever they were stamped.
            yield arrival._replace(updated=None) if by_draw else arrival

    def _ingest(self, connection: Connection, found: list[Arrival], cursor: datetime) -> set[bytes]:
        now = self._source.clock()
        # Only a recent result can be expected in its patient's chart.
        recent = self._source.now - LONGEST_CATCH_UP
        owners = {a.fingerprint: a.patient for a in found if any(e.time and e.time > recent for e in a.entries)}
        new = feed_log.unseen(connection, {a.fingerprint: owners.get(a.fingerprint) or "" for a in found}, now)
        fresh = [arrival for arrival in found if arrival.fingerprint in new]
        # A result is news if it was fresh when it reached the server: an import of old ones raises nothing.
        news_from: dict[str, datetime] = {}
        for patient, _, updated, _ in fresh:
            if patient:
                since = min(updated or cursor, self._source.server_time) - DAY
                news_from[patient] = min(since, news_from.get(patient, since))
        feed_log.enqueue(connection, news_from, now)
        feed_log.add_tallies(connection, self._drift.tally(fresh), now)
        if fresh:
            feed_log.set_state(connection, news=now)
        return new

"""The two ways to find new results on a FHIR server: across the whole server, or patient by patient."""

import asyncio
import random
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from math import inf
from typing import Literal, NamedTuple

from labcue.connectors.chart_source import Arrival, Inbox, SideFeed
from labcue.connectors.fhir import queries, views
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.fhir.contained import may_lack_time
from labcue.connectors.fhir.feed import arrivals
from labcue.connectors.fhir.habits import Habit, Habits
from labcue.connectors.fhir.outcomes import withheld
from labcue.connectors.fhir.references import PATIENT_ID, is_identifier
from labcue.connectors.fhir.rounds import Rounds, changed_since, sharing
from labcue.connectors.site import Site
from labcue.errors import FetchError, TransientError

# A backlog is read in windows of this length, so that a failure loses one at most, and no search grows without end.
WINDOW = timedelta(hours=2)
MAX_PASSES = 3
PAGE = 1000
# A search by patient uses the day of the draw, and a result may be reported up to this long afterwards.
LONGEST_TURNAROUND = timedelta(days=2)
# How far a side feed catches up. No rule reads an older vital sign.
OLDEST: dict[SideFeed, timedelta] = {"vitals": timedelta(hours=24), "reports": timedelta(days=30)}
# The sample is a search for lab results of any code.
SAMPLED_PAGES, SAMPLED_PATIENTS = 2, 20

SideSearch = Literal["vitals", "reports", "sample"]


class _Seen(NamedTuple):
    """What one search showed."""

    pages: int
    # Each result's time of storage, and whether it was new.
    stamps: list[tuple[datetime, bool]]


class FhirPoll:
    """One poll of a FHIR server for new results."""

    def __init__(
        self,
        client: FhirClient,
        site: Site,
        habits: Habits,
        analytes: Collection[str],
        sides: Collection[SideSearch],
        inbox: Inbox,
        server_time: Callable[[], datetime],
    ) -> None:
        """`sides` are the searches that this poll makes beside the one for lab results."""
        self._client, self._site, self._inbox, self._server_time = client, site, inbox, server_time
        self._habits = habits
        self._labs, vitals = (
            f"Observation?code={queries.codes(names, site)}&" if names else ""
            for names in queries.labs_and_vitals(analytes)
        )
        searches = {"vitals": vitals, "reports": "DiagnosticReport?", "sample": f"{queries.SAMPLE}&"}
        self._sides = {side: searches[side] for side in sides if searches[side]}
        self._with_results: set[str] = set()
        self._ids: dict[str, str | None] = {}
        self.failures: dict[SideSearch, FetchError] = {}

    async def whole_server(self, overlap: timedelta, sampled: datetime | None) -> None:
        """Searches by `_lastUpdated`. Each window reaches back into the last by `overlap`, for late commits.

        `sampled` is when the last sample was taken.
        """
        if self._client.server_time is None:
            # This request only learns the server's clock.
            await anext(self._client.pages(self._labs + _window(self._server_time(), None, 1)))
        first = cursor = await self._inbox.cursor()
        while True:
            now = self._server_time()
            end = cursor + WINDOW if now - cursor > 2 * WINDOW + overlap else None
            self._inbox.set_catching_up(end is not None)
            newest, window = cursor, _window(cursor - overlap, end, PAGE)
            for _ in range(MAX_PASSES):
                pages, stamps = await self._read(self._labs + window, cursor)
                newest = max([newest, *(time for time, _ in stamps)])
                # A result that is edited while we page moves the others, and one can slip between two pages. The
                # next poll's overlap finds a recent one; an older one needs another pass.
                if pages == 1 or not any(is_new and time < now - overlap for time, is_new in stamps):
                    break
            cursor = end or min(newest, max(now, cursor))
            await self._inbox.advance(cursor)
            if end is None:
                break
        for feed in (feed for feed in OLDEST if feed in self._sides):
            since = max(await self._inbox.side_cursor(feed) or first, now - OLDEST[feed])
            await self._read_side(feed, _window(min(since, now) - overlap, None, PAGE), since)
            if feed not in self.failures:
                await self._inbox.advance_side(feed, now)
        await self._read_side("sample", _window(min(sampled or first, now) - overlap, None, PAGE), first)

    async def by_patient(self, census: set[str], overlap: timedelta, rounds: Rounds, at_once: int) -> None:
        """Fails only if every patient's search does."""
        cursor, began = await self._inbox.cursor(), self._server_time()
        patients = await self._inbox.recent_census(census)
        sampled = set(random.sample(patients, min(SAMPLED_PATIENTS, len(patients))))
        dated = f"&date=ge{min(cursor, began) - LONGEST_TURNAROUND:%Y-%m-%d}"
        changed = changed_since(min(cursor, began) - overlap, dated, self._site.quirks, self._habits)
        left, failed = rounds.searches(patients, self._habits), dict[str, FetchError]()

        async def search_some() -> None:
            while left:
                ids, is_whole = left.pop()
                try:
                    await self._search_for(ids, dated, dated if is_whole else changed or dated, sampled, cursor)
                except FetchError as error:
                    if len(ids) > 1 and not isinstance(error, TransientError):
                        left.extend(([id], True) for id in ids)
                    else:
                        failed.update(dict.fromkeys(ids, error))

        # No search of ours waits for a request slot, so a chart's read is next in line.
        await asyncio.gather(*(search_some() for _ in range(at_once)))
        if len(failed) == len(patients):
            raise next(iter(failed.values()))
        await self._inbox.advance(began, failed)
        rounds.finish(set(patients) - set(failed))
        await self._try_sharing(patients, dated, rounds)

    async def _search_for(self, ids: list[str], dated: str, bound: str, sampled: set[str], cursor: datetime) -> None:
        """`dated` bounds a search by the day of the draw, which every server supports. `bound` may be narrower."""
        own = f"patient={','.join(ids)}&_count={queries.PAGE}"
        try:
            await self._read(self._labs + own + bound, cursor, by_draw=True)
        except FetchError as error:
            if bound == dated or error.status != 400:
                raise
            await self._read(self._labs + own + dated, cursor, by_draw=True)
            self._habits.shown.add(Habit.NO_SEARCH_BY_STAMP)
        is_sampled = not sampled.isdisjoint(ids) and "sample" in self._sides
        for side in (side for side in self._sides if side != "sample" or is_sampled):
            if side == "reports":
                await self._search_reports(ids, dated, cursor)
            else:
                await self._read_side(side, own + dated, cursor, by_draw=True)
        if Habit.NO_TIME_OF_DRAW in self._habits.shown or is_sampled:
            await self._try_undated(self._labs + own, cursor)

    async def _search_reports(self, ids: list[str], dated: str, cursor: datetime) -> None:
        """Only Observations are known to take a list of patients. So one serves here only to find the first result."""
        scope, has_results = f"&_count={queries.PAGE}", Habit.RESULTS_IN_REPORTS in self._habits.shown
        if len(ids) > 1 and not has_results:
            with suppress(FetchError):
                await self._read(f"DiagnosticReport?patient={','.join(ids)}{scope}{dated}", cursor, by_draw=True)
                return
        for id in ids:
            await self._read_side("reports", f"patient={id}{scope}{dated}", cursor, by_draw=True)
            if Habit.RESULTS_IN_REPORTS in self._habits.shown:
                await self._try_undated(f"DiagnosticReport?patient={id}{scope}", cursor)

    async def _try_sharing(self, patients: list[str], dated: str, rounds: Rounds) -> None:
        """A server may take only one id of a list. So the trial has a patient with known results at each end.

        While searches are shared, a short trial follows every round, since an upgrade can change a server's ways.
        """
        is_shared = Habit.SHARED_SEARCH in self._habits.shown
        if len(known := [id for id in patients if id in self._with_results][:2]) == 2 or not is_shared:
            rounds.witnesses = known
        if len(known := rounds.witnesses) < 2 or Habit.NO_SHARED_SEARCH in self._habits.shown:
            return
        between = [] if is_shared else [id for id in patients if id not in known][: max(0, sharing(patients) - 2)]
        ids = [known[0], *between, known[1]]
        found: set[str | None] = set()
        try:
            async for page in self._client.pages(f"{self._labs}patient={','.join(ids)}&_count={queries.PAGE}{dated}"):
                found |= {arrival.patient for arrival in arrivals(page, self._site)}
                if not found <= {*ids}:
                    break
        except TransientError:
            return
        except FetchError:
            found.clear()
        if self._with_results.intersection(ids).union(known) <= found <= {*ids}:
            self._habits.shown.add(Habit.SHARED_SEARCH)
        elif is_shared:
            # The next round reads each patient whole and alone, and then makes the first trial again.
            self._habits.shown.remove(Habit.SHARED_SEARCH)
            rounds.known.clear()
        else:
            self._habits.shown.add(Habit.NO_SHARED_SEARCH)

    async def _try_undated(self, search: str, cursor: datetime) -> None:
        """A server that does not know `date:missing` refuses it, or gives its dated results, which are passed over."""
        with suppress(FetchError):
            async for page in self._client.pages(search + queries.UNDATED):
                if not (page.contained_results or any(may_lack_time(item.resource) for item in page.items)):
                    return
                await self._take(page, search, cursor, by_draw=True)

    async def _read_side(self, side: SideSearch, scope: str, cursor: datetime, *, by_draw: bool = False) -> None:
        try:
            if side in self._sides and side not in self.failures:
                most_pages = SAMPLED_PAGES if side == "sample" else inf
                await self._read(self._sides[side] + scope, cursor, by_draw=by_draw, most_pages=most_pages)
        except FetchError as error:
            self.failures[side] = error

    async def _read(self, search: str, cursor: datetime, *, by_draw: bool = False, most_pages: float = inf) -> _Seen:
        pages, stamps = 0, []
        async for page in self._client.pages(search):
            stamps += await self._take(page, search, cursor, by_draw=by_draw)
            if (pages := pages + 1) >= most_pages:
                break
        return _Seen(pages, stamps)

    async def _take(
        self, page: Document, search: str, cursor: datetime, *, by_draw: bool
    ) -> list[tuple[datetime, bool]]:
        found = [await self._with_id(arrival) for arrival in arrivals(page, self._site)]
        if any(arrival.entries for arrival in found):
            self._note_habits(page, search)
        if search.startswith(self._labs):
            self._habits.withheld.update(withheld(page, "labs", self._site.withheld_is_empty))
            self._with_results.update(a.patient for a in found if a.patient and "date=ge" in search)
        if by_draw:
            # A newcomer's older results are no news, whenever they were stamped.
            found = [arrival._replace(updated=None) for arrival in found]
        new = await self._inbox.receive(found, cursor) if found else set()
        return [(arrival.updated, arrival.fingerprint in new) for arrival in found if arrival.updated]

    def _note_habits(self, page: Document, search: str) -> None:
        self._habits.note(Habit.NO_TIME_OF_DRAW, any(may_lack_time(item.resource) for item in page.items))
        results = [item.resource for item in page.items if isinstance(item.resource, views.Observation)]
        self._habits.note(Habit.STAMPS, all(result.meta and result.meta.lastUpdated for result in results))
        self._habits.note(Habit.RESULTS_IN_REPORTS, search.startswith("DiagnosticReport"))

    async def _with_id(self, arrival: Arrival) -> Arrival:
        if not (arrival.entries and (token := arrival.patient) and is_identifier(token)):
            return arrival
        if token not in self._ids:
            self._ids[token] = await self._holder_of(token)
            self._habits.note(Habit.SUBJECT_BY_IDENTIFIER, self._ids[token])
        return arrival._replace(patient=self._ids[token])

    async def _holder_of(self, token: str) -> str | None:
        """The one Patient who has the identifier. A server may ignore the filter, so the answer is checked."""
        try:
            page = await self._client.read(f"Patient?identifier={queries.as_token(token)}")
        except TransientError:
            raise
        except FetchError:
            return None
        collector = Collector(self._site)
        collector.add(page)
        collector.identities.note_subject(token)
        collector.match_identifiers(collector.records)
        holder = collector.identities.survivor(token)
        return holder if PATIENT_ID.fullmatch(holder) else None


def _window(start: datetime, end: datetime | None, count: int) -> str:
    ends = [f"_lastUpdated={op}{t.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}&" for op, t in (("ge", start), ("lt", end)) if t]
    return f"{''.join(ends)}_count={count}"

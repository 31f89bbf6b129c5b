"""A FHIR server as a chart source."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from labcue.clinical.chart import ENCOUNTERS, LOCATIONS, REPORTS
from labcue.clinical.needs import Needs
from labcue.clinical.results import ALWAYS, Result
from labcue.connectors.chart_source import FetchedChart, Inbox
from labcue.connectors.fhir import census, feed, views
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.chart_fetcher import ChartFetcher
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.contained import MARK, source_of
from labcue.connectors.fhir.habits import Habit, Habits
from labcue.connectors.fhir.polling import FhirPoll, SideSearch
from labcue.connectors.fhir.queries import PATIENT_QUERY, labs_and_vitals, queries_for
from labcue.connectors.fhir.rounds import Rounds
from labcue.connectors.site import Site
from labcue.errors import FetchError, GoneError
from labcue.json_object import Json

CHART_SECONDS = 120
# So many polls within the overlap go back by all of it, and the others by this much.
DEEP_POLLS, SHALLOW = 4, timedelta(seconds=30)
# How often a side search is made where it is not made at every poll.
EVERY: dict[SideSearch, timedelta] = {
    "vitals": timedelta(minutes=5),
    "reports": timedelta(minutes=5),
    "sample": timedelta(minutes=15),
}
WITHOUT: dict[SideSearch, str] = {
    "vitals": "Vital signs cannot be polled, so only a lab result prompts a review",
    "sample": "Lab results cannot be searched by category, so an unknown code would go unnoticed",
}
# Analytes that are read further back than this get a search of their own, so that the others' years are not fetched.
LONG_HISTORY = timedelta(days=180)


@dataclass
class FhirSource:
    client: FhirClient
    site: Site
    clock: Callable[[], datetime]
    overlap: timedelta
    # The patients to poll one by one. With None, the whole server is polled.
    census: str | Path | None
    concurrency: int = 8
    unknown_patients: int = 0
    habits: Habits = field(default_factory=Habits)
    # When each side search was last made, by the server's clock, and why that failed.
    _searched: dict[SideSearch, datetime] = field(default_factory=dict)
    _failures: dict[SideSearch, FetchError | None] = field(default_factory=dict)
    _rounds: Rounds = field(default_factory=Rounds)
    # When the last poll began that went back by the whole overlap.
    _overlapped: datetime = ALWAYS
    _known_patients: set[str] = field(default_factory=set)

    @property
    def own_time(self) -> datetime:
        """The server's clock as of its last answer. A time that is too early only makes a window wider."""
        return self.client.server_time or self.clock()

    @property
    def now(self) -> datetime:
        return max(self.clock(), self.own_time)

    @property
    def warnings(self) -> list[str]:
        refused = [
            f"{kind} cannot be searched, so what is kept there is not read: {why}. Allow it, or if the server has no "
            "use for it, name it in site.skip_searches."
            for kind, why in sorted(self.habits.refusals.items())
        ]
        refused += [
            f"The server withholds {part}, so that part of each chart is unknown. Allow it, or if it holds nothing, "
            "name it in site.withheld_is_empty."
            for part in sorted(self.habits.withheld)
        ]
        return [f"{WITHOUT[side]}: {why}." for side in WITHOUT if (why := self._failures.get(side))] + refused

    async def poll(self, analytes: Collection[str], inbox: Inbox) -> None:
        sides, began = list(filter(self._is_due, EVERY)), self.own_time
        poll = FhirPoll(self.client, self.site, self.habits, analytes, sides, inbox, lambda: self.own_time)
        if self.census is None:
            # Most polls go back only a little, so that a result is not downloaded at each poll of the overlap.
            every = self.overlap / DEEP_POLLS
            is_deep = not self._overlapped <= began < self._overlapped + every
            await poll.whole_server(
                self.overlap + every if is_deep else min(every, SHALLOW), self._searched.get("sample")
            )
            self._overlapped = began if is_deep else self._overlapped
        else:
            patients = await self.members(self.census)
            if isinstance(self.census, Path):
                await self._count_unknown(patients)
            await poll.by_patient(patients, self.overlap, self._rounds, self.concurrency)
        self._searched |= dict.fromkeys(sides, began)
        self._failures |= {side: poll.failures.get(side) for side in sides}
        if "reports" in sides:
            self.habits.note_refusal("DiagnosticReport", poll.failures.get("reports"))

    def _is_due(self, side: SideSearch) -> bool:
        """Over a census each search is one for each patient, so vital signs are asked for less often."""
        if side == "reports" and "DiagnosticReport" in self.site.skip_searches:
            return False
        always = {"vitals": self.census is None, "reports": Habit.RESULTS_IN_REPORTS in self.habits.shown}
        last = self._searched.get(side, ALWAYS)
        return always.get(side, False) or not last <= self.own_time < last + EVERY[side]

    async def members(self, group: str | Path) -> set[str]:
        return await census.members(group, self.client)

    def reader(self, patient: str, related: Collection[str] = ()) -> "FhirChartReader":
        self.habits.charts_read += 1
        return FhirChartReader(self, self.fetcher(patient), related)

    def fetcher(self, patient: str) -> ChartFetcher:
        return ChartFetcher(patient, None, self.client, self.site, self.now, CHART_SECONDS, self.habits)

    async def _count_unknown(self, patients: set[str]) -> None:
        """Counts ids that are no patient, as when a spreadsheet has dropped zeros. Their searches are just empty."""

        slots = asyncio.Semaphore(self.concurrency)

        async def confirm(id: str) -> None:
            with suppress(FetchError):
                try:
                    async with slots:
                        await self.client.read(f"Patient/{id}")
                except GoneError:
                    self.unknown_patients += 1
                else:
                    self._known_patients.add(id)

        self.unknown_patients, self._known_patients = 0, self._known_patients & patients
        await asyncio.gather(*map(confirm, patients - self._known_patients))


def _as_one_search(needs: Needs) -> Needs:
    """A chart that fails is read again, so optional labs need no search of their own beside the essential ones."""
    labs, _ = labs_and_vitals(needs.analytes)
    return needs if needs.essential.isdisjoint(labs) else needs | needs.only(labs).as_essential()


class FhirChartReader:
    def __init__(self, source: FhirSource, fetcher: ChartFetcher, related: Collection[str]) -> None:
        self._source, self._fetcher, self._related = source, fetcher, related
        self._read: Needs | None = None
        self._unit: Json = {}

    async def read(self, needs: Needs) -> FetchedChart:
        fetcher, site, read = self._fetcher, self._source.site, self._read or Needs()
        new = {name for name in needs.parts if not read.covers(needs.only([name]))}
        long = {name for name in needs.only(new).analytes if needs.parts[name] > LONG_HISTORY}
        queries = [q for part in (new - long, long) for q in queries_for(_as_one_search(needs.only(part)), site)]
        # Reports hold every analyte, so only the search that goes back furthest is needed.
        reports = [query for query in queries if query.key == REPORTS]
        queries = [query for query in queries if query not in reports] + reports[-1:]
        wards = needs.parts[LOCATIONS] if LOCATIONS in new else None
        await fetcher.read_patients(() if self._read else self._related)
        await fetcher.fetch(queries if self._read else [PATIENT_QUERY, *queries], wards=wards)
        self._read, fetcher.now = read | needs, self._source.now
        if ENCOUNTERS in new:
            self._unit = await fetcher.read_unit()
        return self._fetched()

    async def with_more(self, page: Document) -> FetchedChart:
        """The chart that was read, and these resources from elsewhere."""
        await self._fetcher.add(page)
        if any(page.of_type(views.Encounter)):
            self._unit = await self._fetcher.read_unit()
        return self._fetched()

    def _fetched(self) -> FetchedChart:
        fetcher = self._fetcher
        label, identities = fetcher.label() | self._unit, fetcher.collector.identities
        survivor = identities.survivor(fetcher.patient)
        replaced = frozenset(identities.ids_of(survivor) - {survivor})
        return FetchedChart(fetcher.chart(), fetcher.now, label, dict(fetcher.failures), survivor, replaced)

    async def lags(self, expected: Sequence[bytes], doubted: Collection[str]) -> bool:
        """A search by patient can be behind its own server, as an index or a replica is. A read by id is not."""
        found = [item for page in self._fetcher.pages for item in page.items]
        held = {feed.fingerprint(item.resource) for item in found if isinstance(item.resource, views.Observation)}
        if feed.lags(expected, held):
            return True
        for source in sorted(set(doubted) - {source_of(item.id) for item in found}):
            kind, _, id = source.partition(MARK)[0].partition("/")
            with suppress(GoneError):
                page = await self._source.client.read(f"{kind}/{quote(id, safe='')}")
                for arrival in feed.arrivals(page, self._source.site):
                    is_there = any(isinstance(entry, Result) and entry.source == source for entry in arrival.entries)
                    if is_there and arrival.patient == self._fetcher.patient:
                        return True
        return False

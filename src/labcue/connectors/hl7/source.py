"""The store that HL7 v2 fills as a chart source, alone or beside a FHIR server."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
from msgspec import structs

from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, PREGNANCY, SERVER
from labcue.clinical.needs import Needs
from labcue.clinical.results import ALWAYS
from labcue.connectors.chart_source import FetchedChart, Inbox, UnknownTest
from labcue.connectors.fhir import census
from labcue.connectors.fhir.bundles import Document, read_own_bundle
from labcue.connectors.fhir.chart_fetcher import ChartFetcher
from labcue.connectors.fhir.pregnancy import PREGNANCY_CODES, is_named_hcg
from labcue.connectors.fhir.source import LONG_HISTORY, FhirChartReader, FhirSource
from labcue.connectors.fhir.twins import is_of_the_store
from labcue.connectors.hl7.feed_store import FeedStore, StoredPatient, Window
from labcue.connectors.hl7.news import Report
from labcue.connectors.hl7.resources import resources
from labcue.connectors.hl7.server_match import ServerMatch
from labcue.connectors.hl7.times import seconds
from labcue.connectors.lab_names import suspected
from labcue.connectors.site import Site
from labcue.errors import FetchError, TransientError
from labcue.json_object import Json

T = TypeVar("T")

# No message lists all of these.
NOT_IN_A_FEED = frozenset({DIAGNOSES, Kind.DRUG, Kind.ALLERGY, Kind.ORDER})
# So long a result of the feed waits for the server. Then it is judged without, and again later.
SERVER_SECONDS = 10
DAY = timedelta(days=1)


# Only the watcher matches the feed's patients with the server's, since that moves their alerts. After a launch from
# the EHR, the feed only adds to a chart that the server has let the user read.
Role = Literal["watch", "page", "launch"]


@dataclass
class FeedSource:
    store: FeedStore
    site: Site
    clock: Callable[[], datetime]
    server: FhirSource | None
    # Whether the server is polled too.
    polls: bool
    role: Role

    @property
    def unknown_patients(self) -> int:
        return self.server.unknown_patients if self.server else 0

    @property
    def warnings(self) -> list[str]:
        return self.server.warnings if self.server else []

    @property
    def own_time(self) -> datetime:
        return self.server.own_time if self.server and self.polls else self.clock()

    @property
    def now(self) -> datetime:
        return self.server.now if self.server else self.clock()

    async def poll(self, analytes: Collection[str], inbox: Inbox) -> None:
        """A message queues its patient as it comes, so only a server has to be asked."""
        if self.server and self.polls:
            await self.server.poll(analytes, inbox)
        else:
            await inbox.advance(max(await inbox.cursor(), self.own_time))

    async def members(self, group: str | Path) -> set[str]:
        return await self.server.members(group) if self.server else census.from_file(Path(group))

    def reader(self, patient: str, related: Collection[str] = ()) -> "FeedChartReader":
        return FeedChartReader(self, patient, related)


class FeedChartReader:
    def __init__(self, source: FeedSource, patient: str, related: Collection[str]) -> None:
        self._source, self._patient, self._related = source, patient, related
        self._on_server: FhirChartReader | None = None
        # A server that has failed once is not waited for again in the same review.
        self._failure: FetchError | None = None
        self._reads = 0

    async def read(self, needs: Needs) -> FetchedChart:
        source, window = self._source, _window(needs, self._source.site, self._source.now)
        stored, self._reads = await source.store.read([self._patient], window), self._reads + 1
        if source.server and (source.role == "launch" or not stored.holders):
            return await self._with_server(source.server, stored, needs, window)
        if not stored.holders:
            raise FetchError("the HL7 feed has nothing on this patient")
        if source.server and not self._failure:
            try:
                if any(holder.is_on_server for holder in stored.holders):
                    return await _in_time(self._with_server(source.server, stored, needs, window))
                if (
                    source.role == "watch"
                    and self._reads == 1
                    and await self._match(source.server, self._patient, stored)
                ):
                    # The chart is queued anew, and what is judged of it here is not saved.
                    return await self._alone(self._resources(stored, Needs())[:1])
            except FetchError as error:
                self._failure = TransientError(f"only the HL7 feed was read, and not the FHIR server: {error}")
        return await self._alone(self._resources(stored, needs))

    async def lags(self, expected: Sequence[bytes], doubted: Collection[str]) -> bool:
        if self._failure or not self._on_server:
            return False
        return await self._on_server.lags(expected, [source for source in doubted if not is_of_the_store(source)])

    async def _match(self, server: FhirSource, patient: str, stored: StoredPatient) -> bool:
        """Looks for a patient of the feed on the server. Returns whether that has given them another id."""
        match = ServerMatch(server.client, self._source.site, patient, stored.holders, stored.namesakes)
        if renaming := await _in_time(match.better_id(self._resources(stored, Needs())[0])):
            await self._source.store.rename(patient, renaming, stored.namesakes)
        return renaming is not None

    async def _match_by_number(self, server: FhirSource, number: str, window: Window) -> None:
        """The feed may have had this patient before the server did, and have raised their alert already."""
        for patient in await self._source.store.unmatched(number):
            if (stored := await self._source.store.read([patient], window)).holders:
                await self._match(server, patient, stored)

    async def _with_server(
        self, server: FhirSource, stored: StoredPatient, needs: Needs, window: Window
    ) -> FetchedChart:
        self._on_server = self._on_server or server.reader(self._patient, self._related)
        fetched = await self._on_server.read(needs)
        if self._source.role == "watch" and self._reads == 1 and not stored.holders and fetched.label.get("mrn"):
            await self._match_by_number(server, fetched.label["mrn"], window)
        if fetched.replaced:
            stored = await self._source.store.read([fetched.survivor, *fetched.replaced], window)
        if not any(holder.is_on_server for holder in stored.holders):
            return fetched
        # The server knows the patient best. Of the feed's stays, only one that it has yet to hear of counts.
        last_stay = max((stay.end for stay in fetched.chart.stays), default=ALWAYS).timestamp()
        has_stays, zone = (
            ENCOUNTERS in needs.parts and ENCOUNTERS not in fetched.chart.unknown,
            self._source.site.timezone,
        )

        def is_new(resource: Json) -> bool:
            if resource["resourceType"] == "Encounter":
                return has_stays and seconds(resource["period"]["start"], zone) > last_stay
            return resource["resourceType"] in ("Observation", "Location")

        return await self._on_server.with_more(document_of(list(filter(is_new, self._resources(stored, needs)))))

    async def _alone(self, found: list[Json]) -> FetchedChart:
        source = self._source
        fetcher = ChartFetcher(self._patient, None, "there is no server", source.site, source.now, 0)
        await fetcher.add(document_of(found))
        has_visit = any(resource["resourceType"] == "Encounter" for resource in found)
        chart, label = fetcher.chart(), fetcher.label() | await fetcher.read_unit()
        chart = replace(chart, unknown=chart.unknown | NOT_IN_A_FEED | (set() if has_visit else {ENCOUNTERS}))
        if self._failure and not has_visit:
            # The ward that the server last gave stays.
            label = fetcher.label()
        return FetchedChart(chart, fetcher.now, label, {SERVER: self._failure} if self._failure else {}, self._patient)

    def _resources(self, stored: StoredPatient, needs: Needs) -> list[Json]:
        """The Patient comes first. Each read's resources replace those of the read before."""
        replaced = {holder.number.full_id for holder in stored.holders if holder.is_replaced}
        meta = {"meta": {"versionId": str(self._reads)}}
        site, needed = self._source.site, set[str]()

        def matters(report: Report) -> bool:
            """No rule reads most of what a laboratory sends. A deletion may name its test less well than its result."""
            if report.test and report.test not in needed and _is_needed(report, needs, site):
                needed.add(report.test)
            return report.test in needed or report.is_revision

        news = [structs.replace(one, reports=list(filter(matters, one.reports))) for one in stored.news]
        return [one | meta for one in resources(self._patient, news, replaced, site)]


async def _in_time(work: Awaitable[T]) -> T:
    try:
        return await asyncio.wait_for(work, SERVER_SECONDS)
    except TimeoutError:
        raise TransientError(f"it did not answer within {SERVER_SECONDS} s") from None


def document_of(found: list[Json]) -> Document:
    entries = [{"resource": resource} for resource in found]
    return read_own_bundle(msgspec.json.encode({"resourceType": "Bundle", "entry": entries}))


def _is_needed(report: Report, needs: Needs, site: Site) -> bool:
    code, unit = report.observation["code"], report.observation.get("valueQuantity", {}).get("unit") or ""
    for coding in code["coding"] or [{"system": "", "code": "", "display": None}]:
        test = UnknownTest(coding["system"], coding["code"], coding["display"] or code["text"] or "", unit)
        if mapped := site.mapped(test.system, test.code):
            if mapped.analyte.name in needs.parts:
                return True
        elif test.code in PREGNANCY_CODES or is_named_hcg(test.name) or suspected(test, site):
            return True
    return False


def _window(needs: Needs, site: Site, now: datetime) -> Window:
    long = frozenset(name for name in needs.analytes if needs.parts[name] > LONG_HISTORY)
    short = max((needs.parts[name] for name in needs.analytes if name not in long), default=DAY)
    codes = {code for (_, code), mapped in site.code_map.items() if mapped.analyte.name in long} if long else ()
    return Window(now - short - DAY, frozenset(codes).union(PREGNANCY_CODES if PREGNANCY in needs.parts else ()))

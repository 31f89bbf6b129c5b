"""Fetching one patient's chart: its queries, the same for a merged record, and what their answers refer to."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from urllib.parse import quote

import msgspec

from labcue.clinical.care import Kind
from labcue.clinical.chart import ENCOUNTERS, LOCATIONS, MERGED, REPORTS, WITHHELD, Chart
from labcue.clinical.results import ALWAYS
from labcue.connectors.fhir import encounters, views
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.fhir.habits import Habit, Habits
from labcue.connectors.fhir.outcomes import withheld
from labcue.connectors.fhir.patients import read_label
from labcue.connectors.fhir.queries import ANY_LABS, LAB_KEYS, PAGE, PATIENT, PATIENT_QUERY, Query
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.connectors.fhir.searches import Answer, Prefetch, Searches, from_prefetch
from labcue.connectors.site import Site
from labcue.connectors.sizes import by_size
from labcue.errors import FetchError, GoneError, TransientError
from labcue.json_object import Json

log = logging.getLogger(__name__)

# The most that one chart may ask for by id.
MAX_LOCATIONS, MAX_MEDICATIONS, MAX_SPECIMENS, MAX_IDS = 60, 50, 50, 10
# For more Specimens than this, one search costs less than a read of each.
FEW_SPECIMENS = 5
LOCATIONS_LAST = timedelta(hours=6)
SPECIMENS = Query("specimens", "Specimen", f"Specimen?patient={PATIENT}&_count={PAGE}")


@dataclass
class ChartFetcher:
    patient: str
    # None outside a hook call.
    prefetch: Prefetch | None
    # A client, or the reason why this call may not fetch.
    client: FhirClient | str
    site: Site
    now: datetime
    timeout: float
    habits: Habits = field(default_factory=Habits)

    def __post_init__(self) -> None:
        self._searches = Searches(self.client, self.timeout, self.habits)
        server = None if isinstance(self.client, str) else str(self.client.base)
        self.collector = Collector(self.site, keeps_pages=True, server=server)
        self.pages: list[Document] = []
        # For each optional part of the chart that could not be fetched, why.
        self.failures: dict[str, FetchError] = {}
        self._unknown: set[str] = set()
        # How much work the chart is, in bytes, for `by_size`.
        self.weight = 0

    def chart(self) -> Chart:
        return self.collector.live_chart(self.patient, self.now, frozenset(self._unknown))

    def label(self) -> Json:
        """The name and record number by which a nurse finds the patient."""
        people = [item.resource for page in self.pages for item in page.others if item.id == self.patient]
        patient = next((person for person in people if isinstance(person, views.Patient)), views.Patient())
        return dict(read_label(patient, self.site))

    def known_unit(self) -> str | None:
        """The ward, as far as what has been read shows it."""
        return self.collector.unit(self.collector.identities.survivor(self.patient), self.now)

    async def read_unit(self) -> Json:
        """Where the patient is, for the label. It is empty after a failure, so that the last known ward stays."""
        if ENCOUNTERS in self._unknown:
            return {}
        wards, visits = self.collector.wards, self.collector.record_of(self.patient).visits
        places = encounters.current_places(visits, self.now)
        ids = [place.location for place in places]
        ids += [id for visit in visits if visit.stay.start <= self.now <= visit.stay.end for id in visit.reserved]
        try:
            await self._read_locations(lambda: {*filter(None, map(wards.unread_towards_ward, ids))})
        except TransientError:
            return {}
        except FetchError as error:
            log.warning("a ward could not be read: %s", error)
        unit, bed = wards.unit(places), wards.bed(places)
        stays = (visit.stay for visit in visits if visit.stay.setting or visit.stay.is_unplaced)
        is_outpatient = not any(stay.start <= self.now <= stay.end for stay in stays)
        names = "|".join(name[:100].casefold() for name in filter(None, [unit, *wards.all_around(ids)]))
        place = {"unit": unit and unit[:100], "bed": bed and bed[:100], "wards": f"|{names}|"}
        return place | {"is_outpatient": is_outpatient, "has_no_visit": not any(visits)}

    async def read_patients(self, ids: Collection[str]) -> None:
        """Reads other Patients for their links, since a merge may be recorded on either side alone."""
        for id in sorted(ids)[:MAX_IDS]:
            with suppress(GoneError):
                await self._read("Patient", id)

    async def add(self, page: Document) -> None:
        """Adds resources that have come another way."""
        await self._add([Answer(PATIENT_QUERY, [page], is_whole=True)])

    async def add_drafts(self, drafts: Document, selections: Collection[str] | None) -> None:
        self.weight += drafts.weight
        await by_size(drafts.weight, lambda: self.collector.add_drafts(drafts, self.patient, selections))

    async def fetch(self, queries: list[Query], *, wards: timedelta | None = None) -> None:
        """Raises FetchError when a required input may be incomplete. A further call adds to the chart.

        `wards` is how far back an ICU stay must be recognised.
        """
        if not self.habits.may_have(Habit.RESULTS_IN_REPORTS):
            queries = [query for query in queries if query.key != REPORTS]
        given = self.prefetch or {}
        size = sum(len(raw) for raw in given.values() if isinstance(raw, msgspec.Raw))
        answers = await by_size(size, lambda: [from_prefetch(given, q, self.patient, self.now) for q in queries])
        short = await self._complete([answer for answer in answers if not answer.is_whole], self.patient)
        await self._add([*(answer for answer in answers if answer.is_whole), *short])
        searches = [query for query in queries if query.resource_type != "Patient"]
        await self._fetch_merged_records(searches)
        if Habit.SUBJECT_BY_IDENTIFIER in self.habits.shown:
            tokens = sorted(self.collector.record_of(self.patient).identifiers)[:MAX_IDS]
            results = [query for query in searches if query.resource_type == "Observation"]
            await self._add(await self._run([q.by_identifier(t) for q in results for t in tokens], self.patient))
        if wards and not await self._read_wards(self.now - wards) and not self.site.icu_locations:
            self._unknown.add(LOCATIONS)
        await self._read_specimens()
        # A drug whose Medication cannot be read stays unidentified, unless its reference has a name.
        await self._read_each("Medication", self.collector.unread_medications(self.patient, self.now)[:MAX_MEDICATIONS])

    async def _run(self, queries: Iterable[Query], patient: str) -> list[Answer]:
        return await self._complete(list(map(Answer, queries)), patient)

    async def _complete(self, answers: list[Answer], patient: str) -> list[Answer]:
        """A search for labs by date finds none that states no time of draw, so those get an answer of their own."""
        labs = [answer.query for answer in answers if answer.query.key in LAB_KEYS and not answer.pages]
        undated = labs if self.habits.may_have(Habit.NO_TIME_OF_DRAW) else []
        jobs = [self._searches.complete(answer, patient, self.now) for answer in answers]
        jobs += [self._undated(query, patient) for query in undated]
        # A hook has no watcher beside it to notice an unknown code, so it looks at the patient's newest labs itself.
        jobs += [self._searches.sample(ANY_LABS, patient, self.now)] if labs and self.prefetch is not None else []
        return await asyncio.gather(*jobs) if jobs else []

    async def _undated(self, query: Query, patient: str) -> Answer:
        """A server that fails this search, and is known to have such results, is asked for all that it has."""
        answer = await self._searches.undated_results(query, patient, self.now)
        self.habits.note(Habit.NO_TIME_OF_DRAW, answer.pages)
        if answer.failure and Habit.NO_TIME_OF_DRAW in self.habits.shown:
            return await self._searches.complete(Answer(replace(query, history=None)), patient, self.now)
        return answer if answer.pages else Answer(query)

    async def _fetch_merged_records(self, searches: list[Query]) -> None:
        """A server may leave a replaced record's results where they were. The old Patient itself may be gone."""
        asked = {self.patient}
        while others := self.collector.identities.ids_of(self.patient) - asked:
            if len(asked := asked | others) > MAX_IDS or not all(map(PATIENT_ID.fullmatch, others)):
                return self._give_up([MERGED], FetchError("the patient's merged records cannot all be asked for"))
            for id in sorted(others):
                answers = await self._run([PATIENT_QUERY, *searches], id)
                for answer in answers:
                    if answer.failure and not (isinstance(answer.failure, GoneError) or _is_refused_extra(answer)):
                        self._give_up([MERGED], answer.failure)
                await self._add([answer for answer in answers if not answer.failure])
        return None

    async def _add(self, answers: list[Answer]) -> None:
        self.weight += sum(page.weight for answer in answers for page in answer.pages)
        await by_size(self.weight, lambda: self._take(answers))

    def _take(self, answers: list[Answer]) -> None:
        for answer in answers:
            query = answer.query
            if query.is_extra and not answer.is_whole:
                self.habits.note_refusal(query.resource_type, answer.failure if _is_refused_extra(answer) else None)
            if answer.failure and not query.covers:
                what = f"prefetch key {query.key!r} is absent, failed or incomplete, and"
                raise FetchError(
                    f"{f'{query.key}:' if self.prefetch is None else what} {answer.failure}", answer.failure.status
                )
            if answer.failure and not _is_refused_extra(answer):
                log.warning("going on without %s: %s", query.key, answer.failure)
                self._give_up(query.covers, answer.failure)
            self.pages += answer.pages
            for page in answer.pages:
                if page.others and (parts := withheld(page, query.key, self.site.withheld_is_empty)):
                    self.habits.withheld.update(parts)
                    self._unknown.update([WITHHELD] if query.key in LAB_KEYS else [])
                    self._give_up(query.parts, FetchError(f"the server withholds {parts[0]}"))
                # An entry that cannot be read at all could be the one drug or allergy that matters.
                if query.covers and query.covers[0] in tuple(Kind) and any(i.resource is None for i in page.items):
                    self._unknown.update(query.covers)
                self.collector.add(page, about=self.patient)
                self.habits.note(Habit.RESULTS_IN_REPORTS, query.key == REPORTS and page.contained_results)

    def _give_up(self, parts: Collection[str], failure: FetchError) -> None:
        self._unknown.update(parts)
        self.failures |= dict.fromkeys(parts, failure)

    async def _read_specimens(self) -> None:
        """A result whose Specimen cannot be read is dated by its issue, or else set aside."""
        if len(unread := self.collector.unread_specimens(self.patient)) > FEW_SPECIMENS:
            await self._add([answer for answer in await self._run([SPECIMENS], self.patient) if not answer.failure])
            unread = self.collector.unread_specimens(self.patient)
        await self._read_each("Specimen", sorted(unread)[-MAX_SPECIMENS:])

    async def _read_wards(self, since: datetime) -> bool:
        """Reads the Locations of the stays since then, from bed up to unit. Returns whether all could be read."""
        visits = self.collector.record_of(self.patient).visits
        try:
            return await self._read_locations(lambda: self.collector.wards.unread_since(visits, since))
        except FetchError as error:
            self.failures[LOCATIONS] = error
            return False

    async def _read_locations(self, find_unread: Callable[[], set[str]]) -> bool:
        """Reads Locations until none is wanted any more, and says whether it got that far."""
        asked: set[str] = set()
        while unread := find_unread():
            if unread & asked or len(asked := asked | unread) > MAX_LOCATIONS:
                return False
            for id in sorted(unread):
                await self._read_location(id)
        return True

    async def _read_location(self, id: str) -> None:
        read, page = self.habits.locations.get(id, (ALWAYS, None))
        if page and read <= self.now < read + LOCATIONS_LAST:
            self.collector.add(page, about=self.patient)
        else:
            self.habits.locations[id] = self.now, await self._read("Location", id)

    async def _read_each(self, kind: str, ids: list[str]) -> None:
        async def read(id: str) -> None:
            with suppress(FetchError):
                await self._read(kind, id)

        if ids:
            await asyncio.gather(*map(read, ids))

    async def _read(self, kind: str, id: str) -> Document:
        async with self._searches.server() as client:
            page = await client.read(f"{kind}/{quote(id, safe='')}")
        self.collector.add(page, about=self.patient)
        return page


def _is_refused_extra(answer: Answer) -> bool:
    is_refused = answer.failure is not None and not isinstance(answer.failure, TransientError)
    return answer.query.is_extra and is_refused and not answer.pages

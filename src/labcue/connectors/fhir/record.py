"""One patient's resources as they are gathered, and the Chart that they make."""

import dataclasses
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace

from labcue.clinical.care import CareEntry, Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, Chart, Diagnosis, build_chart
from labcue.clinical.drugs import Tags
from labcue.clinical.person import Person
from labcue.clinical.results import ALWAYS, Result, SetAside
from labcue.connectors.fhir import times, views
from labcue.connectors.fhir.care import CareNote
from labcue.connectors.fhir.contained import MARK
from labcue.connectors.fhir.diagnoses import read_condition
from labcue.connectors.fhir.draw_times import UndatedResult
from labcue.connectors.fhir.encounters import Visit, Wards
from labcue.connectors.fhir.observations import ObservationReader
from labcue.connectors.fhir.twins import joined
from labcue.connectors.site import Site
from labcue.errors import InputError

T = TypeVar("T")


# The number comes first: on Azure, version 1 can carry a later time than version 2. Between copies with no meta to
# order them, a withdrawal wins.
def _version(meta: views.Meta | None, withdrawn: bool) -> tuple[int, datetime, bool]:
    number, updated = (meta.versionId or "", times.parse(meta.lastUpdated, UTC)) if meta else ("", None)
    is_number = number.isascii() and number.isdigit() and len(number) < 30
    return int(number) if is_number else 0, updated.first if updated else ALWAYS, withdrawn


_LAST = views.Meta("9" * 29, "8999-12-31")


class LatestVersions(Generic[T]):
    """The newest version of each resource, by its `Type/id`, in whatever order its copies arrive."""

    def __init__(self) -> None:
        self._versions: dict[object, tuple[views.Meta | None, bool, list[T]]] = {}

    def add(self, id: str | None, meta: views.Meta | None, items: list[T], *, withdrawn: bool = False) -> None:
        new = meta, withdrawn, items
        if (held := self._versions.setdefault(id or object(), new)) is not new:
            version, before = _version(meta, withdrawn), _version(*held[:2])
            if version > before:
                self._versions[id] = new
            elif version == before:
                held[2].extend(items)

    def revise(self, id: str | None, meta: views.Meta | None, items: list[T]) -> None:
        """Replaces what was read from this version, unless a later one has come."""
        if id in self._versions and _version(meta, False) >= _version(*self._versions[id][:2]):
            self._versions[id] = meta, False, items

    def absorb(self, other: "LatestVersions[T]") -> None:
        for key, (meta, withdrawn, items) in other._versions.items():
            self.add(key if isinstance(key, str) else None, meta, items, withdrawn=withdrawn)

    def drop(self, id: str) -> None:
        """Drops the resource, and any copy of it that has yet to arrive."""
        self._versions[id] = (_LAST, True, [])

    def delete(self, deleted: Container[str]) -> list[T]:
        """Removes the resources that are among the deleted, or lie inside one that is. Returns their items."""
        ids = [id for id in self._versions if isinstance(id, str) and id.partition(MARK)[0] in deleted]
        return [item for id in ids for item in self._versions.pop(id)[2]]

    def get(self, id: str | None) -> list[T]:
        return self._versions[id][2] if id in self._versions else []

    def __iter__(self) -> Iterator[T]:
        return iter([item for _, _, items in self._versions.values() for item in items])


class UndatedCondition(NamedTuple):
    """A Condition, which cannot be dated until its Encounter has been read."""

    condition: views.Condition
    source: str
    encounter: str | None
    is_malformed: bool = False


@dataclass
class Record:
    people: LatestVersions[Person] = field(default_factory=LatestVersions)
    results: LatestVersions[Result | SetAside] = field(default_factory=LatestVersions)
    conditions: LatestVersions[UndatedCondition] = field(default_factory=LatestVersions)
    visits: LatestVersions[Visit] = field(default_factory=LatestVersions)
    care: LatestVersions[CareNote] = field(default_factory=LatestVersions)
    procedures: LatestVersions[Diagnosis] = field(default_factory=LatestVersions)
    set_aside: list[SetAside] = field(default_factory=list)
    # Results without a time of draw, and the times that Specimens and reports give.
    undated: list[UndatedResult] = field(default_factory=list)
    draw_times: dict[str, str] = field(default_factory=dict)
    # As `system|value`.
    identifiers: set[str] = field(default_factory=set)
    record_number: str | None = None
    # Who the patient is by a record that was merged into this one.
    former: Person | None = None
    # The parts of the chart that the record is known to lack.
    unknown: set[str] = field(default_factory=set)
    # It came in a Bundle file, which counts as the patient's whole record.
    whole: bool = False

    def absorb(self, other: "Record") -> None:
        for name in ("people", "results", "conditions", "visits", "care", "procedures"):
            getattr(self, name).absorb(getattr(other, name))
        self.set_aside += other.set_aside
        self.undated += other.undated
        self.draw_times |= other.draw_times
        self.identifiers |= other.identifiers
        self.unknown |= other.unknown
        self.record_number = self.record_number or other.record_number
        self.former = self.former or other.former
        self.whole |= other.whole

    def merge(self, replaced: "Record") -> None:
        """Takes over the record of another id or identifier. Where their Patients differ, this one's counts."""
        self.absorb(dataclasses.replace(replaced, people=LatestVersions(), former=next(iter(replaced.people), None)))

    def delete(self, deleted: Container[str]) -> list[Result | SetAside]:
        """Removes the resources that are among the deleted, by `Type/id`. Returns the results that went."""
        for part in (self.conditions, self.visits, self.care, self.procedures):
            part.delete(deleted)
        return self.results.delete(deleted)

    def date_results(self, reader: ObservationReader, other_times: dict[str, str]) -> None:
        """Reads again each result whose time of draw has turned up."""
        times = ChainMap(self.draw_times, other_times)
        for result in self.undated:
            if dated := result.dated(times):
                self.results.revise(result.key, dated.meta, reader.read(dated, result.source))

    @property
    def bears_on_drugs(self) -> bool:
        return (
            any(self.conditions) or any(self.procedures) or any(note.entry.kind is not Kind.ORDER for note in self.care)
        )

    def chart(
        self,
        patient: str,
        site: Site,
        wards: Wards,
        medications: Mapping[str, Tags],
        *,
        now: datetime | None,
        unknown: frozenset[str],
        live: bool = False,
    ) -> Chart:
        people = set(self.people)
        if len(people) > 1:
            raise InputError(f"Patient/{patient} appears twice, with another birth date, sex or death")
        diagnoses, unreadable, any_read = self._diagnoses(site)
        diagnoses += self.procedures
        stays = [stay for visit in self.visits for stay in visit.stays(wards)]
        # A section of which nothing could be read is unknown, not empty.
        lost = {entry.source.partition("/")[0] for entry in (*unreadable, *self.set_aside)}
        if "Condition" in lost and not any_read:
            unknown |= {DIAGNOSES}
        unknown |= self.unknown
        if "Encounter" in lost and not any(self.visits):
            unknown |= {ENCOUNTERS}
        hospice = [visit.stay for visit in self.visits if visit.is_hospice]
        diagnoses += [Diagnosis(frozenset({"hospice"}), "Encounter", s.start, s.start, s.end) for s in hospice]
        diagnoses += [
            Diagnosis(frozenset(), "Encounter", v.stay.start, v.stay.start, hints=v.hints)
            for v in self.visits
            if v.hints
        ]
        seen = [CareEntry(Kind.ORDER, v.fulfils, "Encounter", known=v.stay.start) for v in self.visits if v.fulfils]
        return build_chart(
            patient,
            people.pop() if people else self.former or Person(),
            [*joined(list(self.results)), *self.set_aside, *unreadable],
            diagnoses=diagnoses,
            stays=stays,
            visits=[visit.stay for visit in self.visits],
            care=[*(note.resolved(medications) for note in self.care), *seen],
            unknown=unknown,
            now=now,
            live=live,
        )

    def _diagnoses(self, site: Site) -> tuple[list[Diagnosis], list[SetAside], bool]:
        """Returns the diagnoses, the Conditions with unreadable codes, and whether any Condition could be read."""
        diagnoses, unreadable, any_read = [], [], False
        for condition, source, encounter, is_malformed in self.conditions:
            stay = max(
                (visit.stay for visit in self.visits.get(f"Encounter/{encounter}")), key=lambda s: s.end, default=None
            )
            entry, fault = read_condition(condition, source, stay, site)
            if is_malformed:
                entry = replace(entry, conditions=frozenset(), unmapped=False, hints=entry.hints | entry.conditions)
            elif fault:
                unreadable.append(fault)
            else:
                any_read |= source.startswith("Condition/")
            diagnoses.append(entry)
        return diagnoses, unreadable, any_read

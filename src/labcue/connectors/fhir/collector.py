"""Sorting resources by patient."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import datetime
from uuid import uuid4

from msgspec.structs import replace

from labcue.clinical import drugs
from labcue.clinical.care import OF_ANOTHER_PATIENT, Kind, State
from labcue.clinical.chart import MERGED, OWNERSHIP, Chart, future_from
from labcue.clinical.drugs import Tags
from labcue.clinical.results import ALWAYS, NEVER, Fault, Result, SetAside
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.fhir import (
    care,
    contained,
    diagnoses,
    draw_times,
    encounters,
    pregnancy,
    references,
    sections,
    views,
)
from labcue.connectors.fhir.bundles import Document, Item
from labcue.connectors.fhir.draw_times import UndatedResult
from labcue.connectors.fhir.identities import Identities
from labcue.connectors.fhir.medications import medication_tags
from labcue.connectors.fhir.observations import STANDINGS, ObservationReader, is_unmapped, note_unread, unknown_test
from labcue.connectors.fhir.patients import read_identifiers, read_patient, record_number
from labcue.connectors.fhir.procedures import DID_NOT_HAPPEN, read_procedure
from labcue.connectors.fhir.record import LatestVersions, Record, T, UndatedCondition
from labcue.connectors.lab_names import suspected
from labcue.connectors.site import Site


class Collector:
    def __init__(
        self,
        site: Site,
        analytes: Collection[str] | None = None,
        *,
        keeps_pages: bool = False,
        server: str | None = None,
    ) -> None:
        """`skips` skips the Observations of any test that is not among `analytes`."""
        self.site, self._analytes = site, analytes
        self._observations = ObservationReader(site, keeps_pages=keeps_pages)
        self.wards = encounters.Wards(site)
        self.medications: dict[str, Tags] = {}
        self.identities = Identities(server)
        # Those of Specimens and reports that name no patient.
        self._draw_times: dict[str, str] = {}
        self.records: dict[str, Record] = defaultdict(Record)
        # The ledger also lists the entries whose patient cannot be identified.
        self.ledger = Ledger()
        self._loose_types: set[str] = set()
        # An export lists these in files of their own, as `Type/id`.
        self._deleted: set[str] = set()
        # For a subject that a one-patient Bundle names without holding it: that Bundle's patients.
        self.hosts: dict[str, set[str]] = defaultdict(set)

    def add(self, document: Document, *, about: str | None = None) -> None:
        """`about` is the patient for whom the document was asked. Without it, a Bundle is a whole record."""
        if not document.items:
            self._deleted |= document.deleted
        patients = {item.id for item in document.of_type(views.Patient) if item.id}
        host = about or (next(iter(patients)) if len(patients) == 1 else None)
        previous = None
        for item in document.items:
            if isinstance(item.resource, views.Observation):
                subject = self._add_observation(item.resource, item, document, host)
            else:
                subject = self._add_item(item, document, host)
            if subject is None or (about and subject == previous):
                continue
            self.identities.note_subject(previous := subject)
            if about:
                continue
            if document.bundle is None:
                self._loose_types.add(type(item.resource).__name__)
            else:
                self.records[subject].whole = True
                if host and subject != host:
                    self.hosts[subject].add(host)

    def skips(self, resource: object) -> bool:
        """Returns whether this is a well-formed Observation of an unwanted test, as most lines of an export are.

        Such an Observation is accounted for here, and need not be added.
        """
        if not isinstance(resource, views.Observation):
            return False
        if resource.component or resource.valueCodeableConcept or resource.contained:
            return False
        if (
            resource.status not in STANDINGS
            or not resource.code
            or len(resource.code.coding) != 1
            or not resource.subject
        ):
            return False
        [coding] = resource.code.coding
        if mapped := self.site.mapped(coding.system, coding.code):
            if self._analytes is None or mapped.analyte.name in self._analytes:
                return False
            # The patient is listed, whichever model is asked.
            if (subject := references.target(resource.subject, "Patient", {})) and subject not in self.records:
                self.records[subject] = Record()
        elif pregnancy.pregnancy_code(resource) or suspected(unknown_test(resource), self.site):
            return False
        else:
            note_unread(self.ledger, resource)
        self._loose_types.add("Observation")
        return True

    def absorb_context(self, other: "Collector") -> None:
        self.wards.absorb(other.wards)
        self.medications |= other.medications
        self.identities.absorb(other.identities)
        self._draw_times |= other._draw_times
        self._loose_types |= other._loose_types
        self._deleted |= other._deleted
        for subject, hosts in other.hosts.items():
            self.hosts[subject] |= hosts

    def absorb_records(self, records: Mapping[str, Record]) -> None:
        for patient, record in records.items():
            if (own := self.records.setdefault(patient, record)) is not record:
                own.absorb(record)

    def add_drafts(self, document: Document, patient: str, selections: Collection[str] | None) -> None:
        """Adds the orders that a clinician is writing. `selections` are those just picked; by default, all are."""
        picked = {"/".join(document.full_urls.get(url, url).split("/")[-2:]) for url in selections or ()}
        # A selection that names none of the drafts must not leave them all unchecked.
        is_all = picked.isdisjoint(f"{type(item.resource).__name__}/{item.id}" for item in document.items)
        for item in document.others:
            if not isinstance(resource := item.resource, views.MedicationRequest | views.ServiceRequest):
                continue
            source = f"{type(resource).__name__}/{item.id}"
            note = care.read_care(resource, source, document, self.site)
            if note is None or note.entry.state is State.FORBIDDEN or note.entry.ended != NEVER:
                # This draft stops an order instead of starting one.
                self.records[patient].care.drop(source)
                continue
            entry = replace(
                note.entry, state=State.SELECTED if is_all or source in picked else State.DRAFTED, known=ALWAYS
            )
            is_theirs = references.target(resource.subject, "Patient", document.full_urls) in (None, patient)
            if care.needs_contrast(resource):
                entry = replace(entry, kind=Kind.DRUG, names=drugs.of_class("contrast"))
            draft = note._replace(entry=entry) if is_theirs else care.CareNote(replace(entry, names=OF_ANOTHER_PATIENT))
            self.records[patient].care.add(None, None, [draft])

    def charts(self, now: datetime) -> Iterator[Chart]:
        """Yields every patient's chart, in order of id."""
        self._merge_records()
        for subject, hosts in self.hosts.items():
            if subject in self.records and not any(self.records[subject].people):
                stray = self.records.pop(subject)
                for host in set(map(self.identities.survivor, hosts)) & self.records.keys():
                    _set_stray_aside(subject, stray, self.records[host])
        self.hosts.clear()
        not_exported = set(sections.FILLED_BY.values()) - set(map(sections.FILLED_BY.get, self._loose_types))
        for patient in sorted(id for id in self.records if f"Patient/{id}" not in self._deleted):
            record = self.records[patient]
            record.date_results(self._observations, self._draw_times)
            if self._deleted:
                record.set_aside += _as_fault(record.delete(self._deleted), Fault.RETRACTED)
            unknown = frozenset(() if record.whole else not_exported)
            limit = future_from((entry.time for entry in record.results), now)
            yield record.chart(patient, self.site, self.wards, self.medications, now=limit, unknown=unknown)

    def live_chart(self, patient: str, now: datetime, unknown: frozenset[str]) -> Chart:
        """The chart that a server has just given. A server may ignore a filter, so others' results are set aside."""
        record = self.record_of(patient)
        record.date_results(self._observations, self._draw_times)
        for subject, other in self.records.items():
            if other is not record:
                _set_stray_aside(subject, other, record)
        return record.chart(patient, self.site, self.wards, self.medications, now=now, unknown=unknown, live=True)

    def record_of(self, patient: str) -> Record:
        """All that has come for the patient so far, under any of their ids and identifiers."""
        self._merge_records()
        return self.records[self.identities.survivor(patient)]

    def match_identifiers(self, records: Mapping[str, Record]) -> None:
        for id, record in records.items():
            self.identities.add_identifiers(id, record.identifiers)

    def unread_specimens(self, patient: str) -> set[str]:
        record = self.record_of(patient)
        named = {result.specimen for result in record.undated if result.specimen}
        return {id for id in named if f"Specimen/{id}" not in ChainMap(record.draw_times, self._draw_times)}

    def unread_medications(self, patient: str, since: datetime) -> list[str]:
        """The Medications still to read for the drugs that have held since then, those that last longest first."""
        notes = sorted(self.record_of(patient).care, key=lambda note: note.entry.ended, reverse=True)
        wanted = [note.medication for note in notes if note.entry.ended >= since or note.entry.is_stopped]
        return [id for id in dict.fromkeys(wanted) if id and id not in self.medications]

    def unit(self, patient: str, now: datetime) -> str | None:
        return self.wards.unit(encounters.current_places(self.records[patient].visits, now))

    def _merge_records(self) -> None:
        if self.identities.uses_identifiers:
            self.match_identifiers(self.records)
        for alias, survivor in self.identities.aliases.items():
            if alias in self.records:
                self.records[survivor].merge(self.records.pop(alias))

    def _add_observation(
        self, observation: views.Observation, item: Item, document: Document, host: str | None
    ) -> str | None:
        """Returns the patient whose Observation it is."""
        id, source = item.id, contained.source_of(item.id)
        subject = references.subject(observation.subject, document.full_urls)
        is_deleted = source.partition(contained.MARK)[0] in document.deleted if document.deleted else False
        entries = self._observations.read(observation, source, item.problem)
        if (
            entries
            and type(entries[0]) is Result
            and subject
            and id
            and observation.effectiveDateTime
            and not is_deleted
        ):
            # Nearly every Observation ends here.
            self.records[subject].results.add(source, observation.meta, entries)
            return subject
        is_withdrawn = is_deleted or observation.status in ("entered-in-error", "cancelled")
        if (not entries or not entries[0].analyte) and subject and (code := pregnancy.pregnancy_code(observation)):
            found = None if is_withdrawn else pregnancy.as_condition(observation, code)
            condition = UndatedCondition(found, source, None) if found else None
            _keep(self.records[subject].conditions, id and source, observation.meta, condition)
            if not entries:
                return subject
        if is_unmapped(entries):
            note_unread(self.ledger, observation)
        if is_deleted:
            entries = [*_as_fault(entries, Fault.RETRACTED)]
        if subject is None:
            self._add_without_patient(
                _only_set_aside(entries) if item.problem else _as_fault(entries, Fault.NO_PATIENT), host
            )
        elif entries:
            # One without an id can be no other's copy, but needs a key if it is to be dated later.
            is_undated = not (observation.effectiveDateTime or observation.effective or is_withdrawn or item.problem)
            key = source if id else f"{source}{contained.MARK}{uuid4()}" if is_undated else None
            self.records[subject].results.add(key, observation.meta, entries, withdrawn=is_withdrawn)
            if key and is_undated:
                specimen = references.target(observation.specimen, "Specimen", document.full_urls)
                self.records[subject].undated.append(UndatedResult(observation, source, key, specimen))
        return subject

    def _add_item(self, item: Item, document: Document, host: str | None) -> str | None:
        """Returns the patient whose resource it is."""
        resource, id, problem = item.resource, item.id, item.problem
        kind = type(resource).__name__ if resource else "entry"
        source = f"{kind}/{id or '(no id)'}"
        if isinstance(resource, views.Location) and id:
            self.wards.add(resource, id, document.full_urls)
        if isinstance(resource, views.Medication) and id:
            self.medications[id] = medication_tags(resource, self.site, document)
        if isinstance(resource, views.Location | views.Medication | views.OperationOutcome | views.Group):
            return None

        named = references.subject(getattr(resource, "subject", None), document.full_urls)
        subject, deleted = id if isinstance(resource, views.Patient) else named, source in document.deleted
        if isinstance(resource, views.Specimen | views.DiagnosticReport):
            times = self.records[subject].draw_times if subject else self._draw_times
            times.update(draw_times.times_in(resource, id, document.full_urls))
            return subject
        if isinstance(resource, views.Composition | views.List):
            if (owner := subject or host) and (lacking := sections.unavailable(resource, document)):
                self.records[owner].unknown |= lacking
            return None
        if isinstance(resource, views.Procedure):
            if owner := subject or host:
                shown = [] if deleted else list(read_procedure(resource, source, self.site))
                if shown and not any(entry.conditions for entry in shown):
                    self.records[owner].set_aside.append(
                        SetAside(source, Fault.UNCLEAR_PROCEDURE, known=shown[0].known)
                    )
                if shown or deleted or resource.status in DID_NOT_HAPPEN:
                    self.records[owner].procedures.add(id and source, resource.meta, shown, withdrawn=not shown)
            return subject

        if isinstance(resource, views.CareResource):
            # It is safer to assign a drug or an allergy that names no patient to this patient than to lose it.
            if owner := subject or host:
                note = None if deleted else care.read_care(resource, source, document, self.site)
                if note and problem and not note.entry.names - drugs.WAYS:
                    note = note._replace(entry=replace(note.entry, names=drugs.UNKNOWN))
                _keep(self.records[owner].care, id and source, resource.meta, note)
            return subject
        fault = SetAside(source, Fault.MALFORMED, problem) if problem else SetAside(source, Fault.NO_PATIENT)
        if subject is None:
            if host and isinstance(resource, views.Condition):
                self.records[host].unknown.add(OWNERSHIP)
            self._add_without_patient(
                [fault if resource else SetAside(source, Fault.UNIDENTIFIED, problem or "")], host
            )
            return None

        record = self.records[subject]
        if problem:
            record.set_aside.append(fault)
        if isinstance(resource, views.Patient):
            record.people.add(source, resource.meta, [read_patient(resource, self.site)])
            record.identifiers.update(filter(None, map(references.token_of, identifiers := read_identifiers(resource))))
            record.record_number = record_number(identifiers, self.site)
            if not self.identities.add_links(resource, subject, document.full_urls):
                record.unknown.add(MERGED)
        elif isinstance(resource, views.Condition):
            encounter = references.target(resource.encounter, "Encounter", document.full_urls)
            void = deleted or diagnoses.is_void(resource)
            _keep(
                record.conditions,
                id and source,
                resource.meta,
                None if void else UndatedCondition(resource, source, encounter, bool(problem)),
            )
        elif isinstance(resource, views.Encounter) and not problem:
            void = deleted or resource.status in encounters.DID_NOT_HAPPEN
            visit = None if void else encounters.read_encounter(resource, self.site, document.full_urls)
            if visit or void:
                _keep(record.visits, id and source, resource.meta, visit)
            else:
                record.set_aside.append(SetAside(source, Fault.NO_TIME))
        return subject

    def _add_without_patient(self, entries: list[SetAside], host: str | None) -> None:
        if host:
            self.records[host].set_aside += entries
        else:
            self.ledger.add_set_aside(entries)


def _keep(newest: LatestVersions[T], id: str | None, meta: views.Meta | None, item: T | None) -> None:
    newest.add(id, meta, [] if item is None else [item], withdrawn=item is None)


def _only_set_aside(entries: Iterable[Result | SetAside]) -> list[SetAside]:
    return [entry for entry in entries if isinstance(entry, SetAside)]


def _as_fault(entries: Iterable[Result | SetAside], fault: Fault) -> list[SetAside]:
    return [SetAside(entry.source, fault, "", entry.analyte, entry.time, entry.known) for entry in entries]


def _set_stray_aside(subject: str, stray: Record, host: Record) -> None:
    """A result under another id is another patient's. One under an identifier that nobody holds may be this one's."""
    fault = Fault.NO_PATIENT if references.is_identifier(subject) else Fault.OTHER_PATIENT
    host.set_aside += _as_fault(stray.results, fault)
    host.unknown.update([OWNERSHIP] if stray.bears_on_drugs else [])

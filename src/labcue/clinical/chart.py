"""The Chart: one patient's results, diagnoses and stays, with what was set aside."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from labcue.clinical.care import CareEntry
from labcue.clinical.corrections import reconcile_all
from labcue.clinical.derived import Series, by_time, with_derived
from labcue.clinical.panels import common_times
from labcue.clinical.person import Person
from labcue.clinical.results import ALWAYS, NEVER, Fault, Result, SetAside, Standing
from labcue.clinical.stays import Stay, Whereabouts, closed
from labcue.clinical.timeline import Timeline

E = TypeVar("E", Result, SetAside)

# A lab's clock may run a little ahead of ours.
CLOCK_SKEW = timedelta(minutes=5)
# De-identified exports move a whole chart by decades.
SHIFTED = timedelta(days=365)

# Among the unknown parts, it says that the source withholds some results. Those that it gave still count.
WITHHELD = "withheld_results"
# The sections of a chart that can be unknown.
DIAGNOSES, ENCOUNTERS, LOCATIONS, PREGNANCY = "diagnoses", "encounters", "locations", "pregnancy_status"
PROCEDURES, REPORTS = "procedures", "reports"
# Diagnoses, drugs or allergies came under another patient's id.
OWNERSHIP = "ownership"
# The patient has another record, from before a merge, which could not be read.
MERGED = "merged_record"
# The chart is only what the HL7 v2 feed has, since the FHIR server could not be read.
SERVER = "all that the FHIR server has"


class Diagnosis(Struct, frozen=True, gc=False):
    conditions: frozenset[str]
    source: str
    known: datetime = ALWAYS
    onset: datetime | None = None
    ended: datetime = NEVER
    # A suspected diagnosis can forbid something, and establishes nothing.
    confirmed: bool = True
    # Its only codes are SNOMED CT concepts that we do not list, so it may be one of our conditions all the same.
    unmapped: bool = False
    # What its text or code only suggests, or what is left of a malformed entry. That only ever counts against a drug.
    hints: frozenset[str] = frozenset()
    # It has no code that we can read and no text, so it could be anything.
    is_unreadable: bool = False
    # When its Encounter began.
    encounter: datetime | None = None
    # It is said to have resolved. An encounter's diagnosis that has merely turned inactive is not.
    is_resolved: bool = False


class Stated(NamedTuple):
    """The conditions and counts that a table states directly. Any that it lacks are unknown."""

    # The conditions for which the table has a yes or a no.
    conditions: frozenset[str]
    # Admissions and visits, each from a time on, oldest first.
    counts: Sequence[tuple[str, datetime, int]]

    def count_of(self, name: str, at: datetime) -> int | None:
        return next((n for its, since, n in reversed(self.counts) if its == name and since <= at), None)


@dataclasses.dataclass(frozen=True)
class Chart:
    patient: str
    person: Person
    # Measured and derived, each list in order of draw time.
    results: Series
    set_aside: list[SetAside]
    diagnoses: Sequence[Diagnosis]
    # Every stretch of time in hospital; and every Encounter, also those at home.
    stays: Sequence[Stay]
    visits: Sequence[Stay]
    care: Sequence[CareEntry]
    # Sections and analytes that were not fetched, or only in part. That differs from "none found".
    unknown: frozenset[str]
    stated: Stated | None = None

    @cached_property
    def remembered(self) -> dict[object, Any]:
        """A cache for values that several Snapshots of this chart would otherwise each compute."""
        return {}

    def timeline(self, analyte: str, *, at_home: bool = False) -> Timeline:
        key = analyte, at_home and bool(self.stays)
        if key not in self._timelines:
            drawn = self.results.get(analyte, [])
            self._timelines[key] = Timeline([r for r in drawn if not self.whereabouts.at(r.time)] if key[1] else drawn)
        return self._timelines[key]

    def with_statements(self, diagnoses: Sequence[Diagnosis], stated: Stated, unknown: frozenset[str]) -> "Chart":
        """Returns the chart with another row's statements. What was worked out from results and stays is shared."""
        chart = dataclasses.replace(self, diagnoses=diagnoses, stated=stated, unknown=unknown)
        vars(chart).update({name: getattr(self, name) for name in ("_timelines", "whereabouts", "rivals")})
        return chart

    @cached_property
    def _timelines(self) -> dict[tuple[str, bool], Timeline]:
        return {}

    @cached_property
    def whereabouts(self) -> Whereabouts:
        return Whereabouts(self.stays)

    @cached_property
    def unmapped_since(self) -> list[datetime]:
        """The times at which diagnoses became known whose codes we cannot map. Each may be one of our conditions."""
        unreadable = [entry.known for entry in self.set_aside if entry.fault is Fault.UNREADABLE_CODE]
        return sorted([*unreadable, *(entry.known for entry in self.diagnoses if entry.unmapped)])

    @cached_property
    def rivals(self) -> dict[str | None, list[SetAside]]:
        """By analyte, the results that gave way to another of their draw, or conflict with one."""
        found = defaultdict(list)
        for entry in self.set_aside:
            if entry.fault in (Fault.CONFLICTING_VALUES, Fault.SECOND_VALUE, Fault.REPLACED):
                found[entry.analyte].append(entry)
        return dict(found)

    @cached_property
    def by_condition(self) -> dict[str, list[Diagnosis]]:
        found = defaultdict(list)
        for entry in self.diagnoses:
            for condition in entry.conditions:
                found[condition].append(entry)
        return dict(found)


def future_from(times: Iterable[datetime | None], now: datetime) -> datetime | None:
    """Returns `now`, after which a result's time is an error, or None if the whole chart was date-shifted."""
    return None if all(time is None or time > now + SHIFTED for time in times) else now


def _at_common_times(entries: list[E], moved: Mapping[tuple[str | None, datetime | None], datetime]) -> list[E]:
    return [replace(e, time=time) if (time := moved.get((e.analyte, e.time))) else e for e in entries]


def build_chart(
    patient: str,
    person: Person,
    entries: Iterable[Result | SetAside],
    *,
    diagnoses: Sequence[Diagnosis] = (),
    stays: Sequence[Stay] = (),
    visits: Sequence[Stay] = (),
    care: Sequence[CareEntry] = (),
    unknown: frozenset[str] = frozenset(),
    stated: Stated | None = None,
    now: datetime | None = None,
    live: bool = False,
) -> Chart:
    """Builds a chart that does not depend on the order of its entries.

    A result drawn after `now` is set aside. A `live` chart was handed over at `now`, so all that it holds
    is known by then: today's bare date, the diagnosis of a stay that has not ended.
    """
    drawn: dict[str, list[Result]] = defaultdict(list)
    corrections: dict[str | None, list[SetAside]] = defaultdict(list)
    set_aside: set[SetAside] = set()
    newest, known_by = now + CLOCK_SKEW if now else NEVER, now if now and live else NEVER
    for entry in entries:
        if entry.time and entry.time > newest:
            if isinstance(entry, Result):
                entry = entry.set_aside(Fault.FUTURE_TIME, entry.known)
            entry = replace(entry, known=ALWAYS)
        elif entry.known > known_by:
            entry = replace(entry, known=known_by)
        if isinstance(entry, Result):
            drawn[entry.analyte].append(entry)
        else:
            set_aside.add(entry)
            if entry.standing is Standing.CORRECTED:
                corrections[entry.analyte].append(entry)

    if moved := common_times(drawn):
        drawn = {name: _at_common_times(its, moved) for name, its in drawn.items()}
        set_aside = set(_at_common_times(list(set_aside), moved))
        corrections |= {name: _at_common_times(its, moved) for name, its in corrections.items()}
    measured = {}
    # If an analyte was fetched only in part, its newest result may be missing, so none of its results is used.
    for name in sorted(drawn.keys() if WITHHELD in unknown else drawn.keys() - unknown):
        results = sorted(drawn[name], key=by_time)
        if name in corrections or len(set(map(by_time, results))) < len(results):
            standing = list(reconcile_all(results, corrections[name]))
            set_aside.update(entry for entry in standing if isinstance(entry, SetAside))
            results = [entry for entry in standing if isinstance(entry, Result)]
        if results:
            measured[name] = results

    if now and live:
        diagnoses = [replace(entry, known=min(entry.known, now)) for entry in diagnoses]
        care = [replace(entry, known=min(entry.known, now)) for entry in care]
        person = replace(person, died=person.died and min(person.died, now))
    listed = sorted(set_aside, key=lambda entry: (entry.known, entry.source, entry.analyte or "", entry.reason))
    series = with_derived(measured, person)
    stays, visits = closed(stays, visits or stays), closed(visits, visits)
    return Chart(patient, person, series, listed, diagnoses, stays, visits, care, unknown, stated)

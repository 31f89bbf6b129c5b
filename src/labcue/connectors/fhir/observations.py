"""An Observation as results, or as entries set aside."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from labcue.clinical.analytes import BY_LOINC
from labcue.clinical.derived import STAND_INS
from labcue.clinical.results import ALWAYS, UNMAPPED, Fault, NoValue, Result, SetAside, Standing
from labcue.connectors.chart_source import UnknownTest
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.fhir import times
from labcue.connectors.fhir.remarks import RawReport, copied_report
from labcue.connectors.fhir.values import canonical_quantity, canonical_value
from labcue.connectors.fhir.views import CodeableConcept, Coding, Observation, Quantity
from labcue.connectors.lab_names import suspected
from labcue.connectors.site import LOINC, Mapped, Site, standard

STANDINGS = {
    "final": Standing.FINAL,
    "corrected": Standing.CORRECTED,
    "amended": Standing.CORRECTED,
    "preliminary": Standing.PRELIMINARY,
    "unknown": Standing.PRELIMINARY,
}
LONGEST_DAY = timedelta(hours=25)
VOID_STATUSES = {"entered-in-error": Fault.RETRACTED, "cancelled": Fault.CANCELLED, "registered": Fault.PENDING}

NOT_BLOOD_WORDS = re.compile(
    r"\b(urine?|csf|cerebrospinal|liquor|pleural|peritoneal|ascit\w+|synovial|dialysate|stool)\b", re.I
)
_OF_URINE = re.compile("urine|uacr|upcr|dipstick")


class _Test(Struct, gc=False):
    """What a concept's codes stand for."""

    name: str
    mapped: Mapped
    # Set if they name two different tests.
    conflict: NoValue | None


class ObservationReader:
    """Codes and times repeat from one Observation to the next, so each is worked out once."""

    def __init__(self, site: Site, *, keeps_pages: bool = False) -> None:
        """`keeps_pages` says that the bytes which were read stay in memory anyway, so that nothing need be copied."""
        self._report = RawReport if keeps_pages else copied_report
        self._respells = bool(site.units)
        self._site, self._tests = site, dict[tuple[str | None, ...], _Test | None]()

    def read(self, observation: Observation, source: str, malformed: str | None = None) -> list[Result | SetAside]:
        """Gives nothing for a well-formed Observation of a test that labcue does not read, and takes for no other."""
        time, known = _drawn_and_known(observation.effective, observation.issued, self._site.timezone)
        standing, problem = STANDINGS.get(observation.status or ""), None
        if standing is None or malformed or observation.modifierExtension:
            standing, problem = Standing.FINAL if standing is None else standing, _problem(observation, malformed)
        specimen = observation.specimen.reference if observation.specimen else None
        specimen_name = observation.specimen.display if observation.specimen else None

        entries: list[Result | SetAside] = []
        for part in (observation, *observation.component):
            if (test := self._test(part.code)) is None:
                continue
            name, quantity = test.name, part.valueQuantity
            if quantity is not None and self._respells:
                quantity = replace(quantity, unit=self._site.unit(quantity.unit), code=self._site.unit(quantity.code))
                part = replace(part, valueQuantity=quantity)
            if quantity is not None and quantity.value is not None:
                value = problem or test.conflict or canonical_quantity(quantity, test.mapped)
            else:
                value = problem or test.conflict or canonical_value(part, test.mapped)
            if specimen_name and NOT_BLOOD_WORDS.search(specimen_name[:200]) and not _OF_URINE.match(name):
                value = problem or NoValue(Fault.CONFLICTING_CODES, "a blood test's code on another specimen")
            if isinstance(value, NoValue):
                was = _number(quantity, test.mapped) if value.fault is Fault.RETRACTED else None
                entries.append(SetAside(source, *value, name, time, known, standing, value=was))
            elif time is None:
                entries.append(_undated(observation.effective, source, name, known))
            else:
                number, comparator, factor = value
                report = self._report(part.referenceRange, part.interpretation, observation.note)
                entries.append(
                    Result(name, number, time, known, source, comparator, standing, specimen, factor, report)
                )
        if problem and not entries and problem.fault in (Fault.MALFORMED, Fault.NO_STATUS):
            is_other_test = observation.code and (observation.code.coding or observation.code.text)
            return [
                SetAside(
                    source, problem.fault if is_other_test else Fault.UNIDENTIFIED, problem.detail, None, time, known
                )
            ]
        if not (entries or problem) and observation.valueQuantity:
            names = suspected(unknown_test(observation), self._site)
            return [SetAside(source, Fault.UNKNOWN_CODE, "", name, time, known) for name in names]
        return entries

    def _test(self, concept: CodeableConcept | None) -> _Test | None:
        key: tuple[str | None, ...] = ()
        for coding in concept.coding if concept else ():
            key += (coding.system, coding.code)
        try:
            return self._tests[key]
        except KeyError:
            return self._tests.setdefault(key, _find_test(concept.coding if concept else [], self._site))


def unknown_test(observation: Observation) -> UnknownTest:
    """Names the test by its first code."""
    concept, quantity = observation.code or CodeableConcept(), observation.valueQuantity or Quantity()
    coding = concept.coding[0] if concept.coding else Coding()
    name = str(coding.display or concept.text or "")[:100]
    # A result with only a text can be told from others by nothing else.
    return UnknownTest(coding.system or "", coding.code or name, name, quantity.unit or quantity.code or "")


def is_unmapped(entries: Sequence[Result | SetAside]) -> bool:
    """Whether what was read of an Observation holds no test that labcue knows by its code."""
    return all(isinstance(entry, SetAside) and entry.fault in UNMAPPED for entry in entries)


def note_unread(ledger: Ledger, observation: Observation) -> None:
    test = unknown_test(observation)
    ledger.unread[key := test[:2]] += 1
    if key not in ledger.names or (test.unit and not ledger.names[key][1]):
        ledger.names[key] = test.name, test.unit


def _find_test(codings: list[Coding], site: Site) -> _Test | None:
    """A test is found by code, in any coding, and never by a name. A site's mapping that states a unit comes first."""
    found = [mapped for c in codings if (mapped := site.mapped(c.system, c.code))]
    stand_ins = {name for mapped in found for name in STAND_INS.get(mapped.analyte.name, ()) if "bands" not in name}
    found = [mapped for mapped in found if mapped.analyte.name not in stand_ins]
    if not found:
        # One of our LOINC codes under another system is most likely that test, and yet we cannot tell.
        alike = [BY_LOINC[c.code] for c in codings if c.code in BY_LOINC and not site.has_placed(c.system, c.code)]
        return _Test(alike[0].name, Mapped(alike[0]), NoValue(Fault.UNKNOWN_SYSTEM)) if alike else None
    first = min(found, key=lambda mapped: (not mapped.unit, not mapped.bound_unit, mapped.analyte.name))
    loinc = {coding.code for coding in codings if standard(coding.system) in LOINC}
    is_two_tests = any(other.analyte is not first.analyte for other in found) or loinc & first.analyte.look_alikes
    return _Test(first.analyte.name, first, NoValue(Fault.CONFLICTING_CODES) if is_two_tests else None)


@lru_cache(maxsize=4096)
def _drawn_and_known(
    effective: str | None, issued: str | None, zone: tzinfo | None
) -> tuple[datetime | None, datetime]:
    # A result that gives no time of draw at all is dated by its issue.
    drawn, filed = times.in_utc(effective or issued, zone), times.in_utc(issued, zone)
    if drawn is None or drawn.last - drawn.first > LONGEST_DAY:
        return None, filed.last if filed else ALWAYS
    return drawn.first, max(filed.last, drawn.first) if filed else drawn.last


def _number(quantity: Quantity | None, mapped: Mapped) -> float | None:
    value = canonical_quantity(quantity, mapped) if quantity and quantity.value is not None else None
    return None if value is None or isinstance(value, NoValue) else value[0]


def _problem(observation: Observation, malformed: str | None) -> NoValue:
    """Why no value of this Observation can be used."""
    if malformed:
        return NoValue(Fault.MALFORMED, malformed)
    if observation.status in STANDINGS:
        return NoValue(Fault.MODIFIED)
    if fault := VOID_STATUSES.get(observation.status or ""):
        return NoValue(fault)
    return NoValue(Fault.NO_STATUS, repr(observation.status[:40]) if observation.status else "")


def _undated(effective: str | None, source: str, analyte: str, known: datetime) -> SetAside:
    detail, guess = "it has no time of draw or issue", times.parse(effective, UTC)
    if effective:
        detail = f"{effective[:40]!r} is neither a day nor a time with an offset (for local times, set site.timezone)"
    return SetAside(source, Fault.NO_TIME, detail, analyte, guess and guess.last, known)

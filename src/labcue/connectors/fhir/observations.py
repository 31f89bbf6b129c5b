"""An Observation as results, or as entries set aside."""

from datetime import UTC, timedelta

from labcue.clinical.analytes import Analyte, Conversion
from labcue.clinical.results import ALWAYS, Fault, Result, SetAside, Standing, measure
from labcue.connectors.fhir import times
from labcue.connectors.fhir.values import NoValue, read_value
from labcue.connectors.fhir.views import CodeableConcept, Observation
from labcue.connectors.site import LOINC, Mapped, Site

STANDINGS = {
    "final": Standing.FINAL,
    "corrected": Standing.CORRECTED,
    "amended": Standing.CORRECTED,
    "preliminary": Standing.PRELIMINARY,
    "unknown": Standing.PRELIMINARY,
}
LONGEST_DAY = timedelta(hours=25)
VOID_STATUSES = {"entered-in-error": Fault.RETRACTED, "cancelled": Fault.CANCELLED, "registered": Fault.PENDING}


def read_observation(
    observation: Observation, source: str, site: Site, malformed: str | None = None
) -> list[Result | SetAside]:
    """Nothing for a sound Observation of a test that labcue does not read."""
    parts = [(part, found) for part in (observation, *observation.component) if (found := _find(part.code, site))]
    broken = _broken(observation, malformed)
    if not parts and not broken:
        return []

    drawn, issued = times.in_utc(observation.effective, site.timezone), times.in_utc(observation.issued, site.timezone)
    if drawn and drawn.last - drawn.first > LONGEST_DAY:
        drawn = None
    time = drawn.first if drawn else None
    known = max(issued.last, time or ALWAYS) if issued else drawn.last if drawn else ALWAYS
    standing = STANDINGS.get(observation.status or "", Standing.FINAL)
    if broken and not parts:
        is_other_test = observation.code and (observation.code.coding or observation.code.text)
        return [
            SetAside(source, broken.fault if is_other_test else Fault.UNIDENTIFIED, broken.detail, None, time, known)
        ]

    entries: list[Result | SetAside] = []
    for part, found in parts:
        mapped = found[0]
        value = broken or _unusable(observation, part.code, found) or read_value(part, mapped)
        if isinstance(value, NoValue):
            entries.append(SetAside(source, *value, mapped.analyte.name, time, known, standing))
        elif time is None:
            detail = _why_no_time(observation.effective)
            guess = times.parse(observation.effective, UTC)
            entries.append(SetAside(source, Fault.NO_TIME, detail, mapped.analyte.name, guess and guess.last, known))
        else:
            result = measure(
                mapped.analyte,
                value.number,
                value.unit,
                time=time,
                known=known,
                source=source,
                comparator=value.comparator,
                standing=standing,
                specimen=observation.specimen.reference if observation.specimen else None,
            )
            entries.append(result)
    return entries


class PlainResults:
    """What `read_observation` gives for a possible number in a known unit at an instant, in a third of the time."""

    def __init__(self, site: Site) -> None:
        self._site = site
        # By codes and units, which repeat.
        self._readings: dict[tuple[object, ...], tuple[Analyte, Conversion] | None] = {}

    def read(self, observation: Observation, source: str) -> Result | None:
        """None for any other."""
        quantity, concept, text = observation.valueQuantity, observation.code, observation.issued
        if quantity is None or quantity.value is None or quantity.comparator is not None or concept is None:
            return None
        if observation.component or observation.modifierExtension or observation.valueCodeableConcept:
            return None
        if (standing := STANDINGS.get(observation.status or "")) is None:
            return None
        key: tuple[object, ...] = (quantity.unit, quantity.code)
        for coding in concept.coding:
            key += (coding.system, coding.code)
        try:
            reading = self._readings[key]
        except KeyError:
            reading = self._readings[key] = self._reading(observation)
        if reading is None or (time := times.instant(observation.effectiveDateTime)) is None:
            return None
        analyte, conversion = reading
        issued, value = times.instant(text) if text else time, conversion(quantity.value)
        if issued is None or not analyte.is_possible(value):
            return None
        known, specimen = issued if issued > time else time, observation.specimen
        return Result(
            analyte.name,
            value,
            time,
            known,
            source,
            None,
            standing,
            specimen.reference if specimen else None,
            conversion.factor,
        )

    def _reading(self, observation: Observation) -> tuple[Analyte, Conversion] | None:
        if not (found := _find(observation.code, self._site)) or _unusable(observation, observation.code, found):
            return None
        value, analyte = read_value(observation, found[0]), found[0].analyte
        conversion = None if isinstance(value, NoValue) or not value.unit else analyte.conversion(value.unit)
        return (analyte, conversion) if conversion else None


def _find(concept: CodeableConcept | None, site: Site) -> list[Mapped]:
    """By code, in any coding, and never by a name. A site's mapping that states a unit comes first."""
    code_map = site.code_map
    found = [m for c in (concept.coding if concept else ()) if (m := code_map.get((c.system or "", c.code or "")))]
    return sorted(found, key=lambda m: (not m.unit, not m.bound_unit, m.analyte.name)) if len(found) > 1 else found


def _broken(observation: Observation, malformed: str | None) -> NoValue | None:
    if malformed:
        return NoValue(Fault.MALFORMED, malformed)
    if observation.status not in STANDINGS and observation.status not in VOID_STATUSES:
        return NoValue(Fault.NO_STATUS, repr(observation.status[:40]) if observation.status else "")
    return None


def _unusable(observation: Observation, concept: CodeableConcept | None, found: list[Mapped]) -> NoValue | None:
    if fault := VOID_STATUSES.get(observation.status or ""):
        return NoValue(fault)
    if observation.modifierExtension:
        return NoValue(Fault.MODIFIED)
    analyte = found[0].analyte
    loinc = {coding.code for coding in (concept.coding if concept else ()) if coding.system in LOINC}
    if any(other.analyte is not analyte for other in found) or not analyte.look_alikes.isdisjoint(loinc):
        return NoValue(Fault.CONFLICTING_CODES)
    return None


def _why_no_time(text: str | None) -> str:
    if not text:
        return "it has no effective time"
    return f"{text[:40]!r} is neither a day nor a time with an offset (for local times, set site.timezone)"

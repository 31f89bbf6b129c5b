"""The registry of inputs that a model may name."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from labcue.clinical import charlson, use_of_care
from labcue.clinical.analytes import ANALYTES
from labcue.clinical.changes import Trend
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS
from labcue.clinical.conditions import COMORBIDITIES, CONDITIONS
from labcue.clinical.derived import sources
from labcue.clinical.markers import Registry, own_marker
from labcue.clinical.needs import Needs
from labcue.clinical.snapshot import Snapshot

# Reads a fact from a Snapshot, given how far back a diagnosis counts.
Fact = Callable[[Snapshot, timedelta | None], float | None]


@dataclass(frozen=True, slots=True)
class Input:
    label: str
    unit: str
    # A result comes from measured analytes; a fact about the patient is read by a function.
    analytes: tuple[str, ...] = ()
    fact: Fact | None = None
    # The section of the chart without which the fact is unknown.
    section: str | None = None
    # The conditions that it needs a yes or a no for.
    conditions: tuple[str, ...] = ()
    trend: Trend | None = None

    def needs(self, name: str, max_age: timedelta) -> Needs:
        if self.analytes:
            return Needs.results(name, within=max_age)
        return Needs.sections(self.section) if self.section else Needs()

    def read(self, snapshot: Snapshot, lookback: timedelta | None) -> float | None:
        if (
            self.fact is None
            or self.section in snapshot.unknown
            or (self.conditions and snapshot.unanswered(self.conditions))
        ):
            return None
        return self.fact(snapshot, lookback)


def _comorbidity_count(snapshot: Snapshot, lookback: timedelta | None) -> float:
    return sum(snapshot.ever_had(name, lookback) for name in COMORBIDITIES)


def _charlson_index(snapshot: Snapshot, lookback: timedelta | None) -> float:
    return charlson.index(charlson.conditions(snapshot, lookback))


def _has(name: str, snapshot: Snapshot, lookback: timedelta | None) -> float:
    return int(name in charlson.conditions(snapshot, lookback) if name == "aids" else snapshot.ever_had(name, lookback))


def _condition(name: str) -> Input:
    label = "COPD" if name == "copd" else name.replace("_", " ").capitalize()
    return Input(label, "1 if recorded", fact=partial(_has, name), section=DIAGNOSES, conditions=(name,))


_LISTED = {
    "age": Input("Age", "years", fact=lambda snapshot, _: snapshot.age),
    "sex": Input("Sex", "1 if male", fact=lambda snapshot, _: snapshot.sex and int(snapshot.sex == "male")),
    "comorbidity_count": Input(
        "Comorbidities", "of 10", fact=_comorbidity_count, section=DIAGNOSES, conditions=COMORBIDITIES
    ),
    "charlson_index": Input(
        "Charlson index", "points", fact=_charlson_index, section=DIAGNOSES, conditions=tuple(charlson.CHARLSON)
    ),
    "admissions": Input("Admissions", "a year", fact=lambda c, _: use_of_care.admissions(c), section=ENCOUNTERS),
    "visits": Input("Visits", "a year", fact=lambda c, _: use_of_care.visits(c), section=ENCOUNTERS),
    **{f"condition:{name}": _condition(name) for name in sorted(CONDITIONS)},
    **{name: Input(analyte.label, analyte.unit, sources(name)) for name, analyte in ANALYTES.items()},
}
_TREND = re.compile(r"(change|rise|fall|ratio|slope):(.+) ([1-9]\d{0,3})([hd])")


def _made(name: str) -> Input | None:
    """The input for a site's own marker, or for a trend such as `change:wbc 24h`."""
    if own := own_marker(name):
        return Input(ANALYTES[name].label, own.unit, (name,))
    if not ((match := _TREND.fullmatch(name)) and match[2] in ANALYTES):
        return None
    kind, analyte, count = match[1], ANALYTES[match[2]], int(match[3])
    window, span = (timedelta(hours=count), f"{count} h") if match[4] == "h" else (timedelta(days=count), f"{count} d")
    unit = {"ratio": "ratio", "slope": f"{analyte.unit} a day"}.get(kind, analyte.unit)
    return Input(f"{analyte.label} {kind} over {span}", unit, trend=Trend(kind, analyte.name, window))


INPUTS = Registry(_LISTED, _made)

"""The registry of inputs that a model may name."""

from collections.abc import Callable
from dataclasses import dataclass

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.conditions import COMORBIDITIES
from labcue.clinical.derived import sources
from labcue.clinical.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Input:
    label: str
    unit: str
    # A result comes from measured analytes; a fact about the patient is read by a function.
    analytes: tuple[str, ...] = ()
    fact: Callable[[Snapshot], float | None] | None = None


def _comorbidity_count(chart: Snapshot) -> float | None:
    return sum(map(chart.ever_had, COMORBIDITIES)) if chart.knows_diagnoses else None


INPUTS = {
    "age": Input("Age", "years", fact=lambda chart: chart.age),
    "sex": Input("Sex", "1 if male", fact=lambda chart: chart.sex and int(chart.sex == "male")),
    "comorbidity_count": Input("Comorbidities", "of 10", fact=_comorbidity_count),
} | {name: Input(analyte.label, analyte.unit, sources(name)) for name, analyte in ANALYTES.items()}

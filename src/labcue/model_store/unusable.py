"""Required results that were set aside, and so may hide news about the patient."""

from labcue.clinical.derived import is_main_source
from labcue.clinical.inputs import INPUTS
from labcue.clinical.results import Fault, SetAside
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.manifest import InputSpec, Selection
from labcue.model_store.selection import Selected, Status

# These are the ordinary course of lab work.
ROUTINE = frozenset({Fault.REPLACED, Fault.PENDING})
# These hide no true value of this patient, so they matter only when nothing is left to score.
VOID = frozenset({Fault.RETRACTED, Fault.CANCELLED, Fault.OTHER_PATIENT})


def main_sources(spec: InputSpec) -> list[str]:
    return [name for name in INPUTS[spec.name].analytes if name == spec.name or is_main_source(name)]


def unusable_results(chart: Snapshot, selection: Selection, selected: Selected) -> list[SetAside]:
    """Those for which the chart has no usable result as new."""
    status = selected.refusal.status if selected.refusal else Status.SCORED
    ignored = ROUTINE if status is Status.ABSTAINED else ROUTINE | VOID
    found = []
    for spec in selection.needed_results:
        usable = chart.latest(spec.name, spec.max_age)
        for entry in chart.set_aside(main_sources(spec), spec.max_age):
            is_news = usable is None or (entry.time or entry.known) > usable.time
            if entry.analyte and entry.fault not in ignored and is_news:
                found.append(entry)
    return found

"""The checks on drugs that someone else chose: those being ordered, and those being taken."""

from collections.abc import Iterator

from labcue.clinical import drug_safety
from labcue.clinical.drug_safety import DRUGS, YEAR
from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.plan import DraftCheck, Withheld
from labcue.clinical.snapshot import Snapshot


def check_drafts(chart: Snapshot, findings: KidneyFindings) -> Iterator[DraftCheck]:
    """Also on dialysis and after a transplant, where advice is silent: an empty answer would read as approval."""
    if chart.care.has_unidentified_draft:
        yield DraftCheck(None, (), ("it could not be identified, or names another patient",))
    for name, conflicts in _conflicts(chart, findings, chart.care.selected):
        yield DraftCheck(name, conflicts, tuple(drug_safety.unchecked(chart, name)))


def review_current(chart: Snapshot, findings: KidneyFindings) -> list[Withheld]:
    return [Withheld(name, ", ".join(found)) for name, found in _conflicts(chart, findings, chart.care.taking) if found]


def _conflicts(
    chart: Snapshot, findings: KidneyFindings, names: frozenset[str]
) -> Iterator[tuple[str, tuple[str, ...]]]:
    egfr = findings.egfr if findings.egfr and chart.at - findings.egfr.time <= YEAR else None
    for name, drug in DRUGS.items():
        if classes := drug.classes & names:
            yield name, tuple(drug_safety.conflicts(chart, name, classes, egfr, aki=findings.injury is not None))

"""The parts that every card has: the reasons, the values used, what was unknown, and which model or rule made it."""

from collections.abc import Iterable
from datetime import tzinfo

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, LOCATIONS, MERGED, PROCEDURES, REPORTS
from labcue.clinical.inputs import INPUTS
from labcue.clinical.needs import Needs
from labcue.clinical.orders import ORDERS
from labcue.clinical.results import ROUTINE, Result, SetAside, Standing
from labcue.clinical.snapshot import Snapshot
from labcue.services.assessment import Assessment, ModelAssessment
from labcue.services.cards.card import as_text
from labcue.services.cards.wording import as_reported, in_lab_unit, label, listing, when

MAX_REASONS = 3
# An input is named as a reason when its typical value would take a tenth or more off the risk.
NOTABLE = 0.9

UNKNOWN = {
    DIAGNOSES: "Diagnoses were not available, so pregnancy, dialysis and other conditions were not checked.",
    ENCOUNTERS: "Encounters were not available, so hospital and ICU stays were not checked.",
    LOCATIONS: "The ward could not be read, so an ICU stay was not ruled out.",
    PROCEDURES: "Procedures were not available, so dialysis and transplants were checked by diagnosis only.",
    REPORTS: "Lab reports were not available, so there may be other results.",
    MERGED: "The patient's other record, from before a merge, could not be read.",
}
SOME_RESULTS_UNKNOWN = "Some optional results could not be fetched."


def reasons(assessment: Assessment) -> str | None:
    """Names what drives the risk. By how much each does is on the patient's page."""
    if (score := assessment.score) is None:
        return None
    names = [label(name) for name, _, risk in assessment.why[:MAX_REASONS] if risk < NOTABLE * score.risk]
    return f"It rests most on {listing(names)}." if names else None


def trends(assessment: ModelAssessment) -> str | None:
    values = assessment.selected.values
    found = [f"{label(name)} {values[name]:.3g}" for name in assessment.manifest.trends if name in values]
    return f"Trends, in labcue's units: {listing(found)}." if found else None


def refusal(assessment: Assessment) -> str:
    """Why the model gave no risk, with its inputs under the names that a clinician knows."""
    return in_plain_words(assessment.selected.refusal.reason if assessment.selected.refusal else "")


def in_plain_words(reason: str) -> str:
    """Turns a record's reason such as "mcv, wbc: missing" into "there is no recent value for MCV and WBC"."""
    clauses = []
    for clause in reason.split("; "):
        inputs, _, cause = clause.partition(": ")
        names = listing([label(name) for name in inputs.split(", ")])
        verb = "are" if ", " in inputs else "is"
        if not (cause and all(name in INPUTS for name in inputs.split(", "))):
            clauses.append(clause)
        else:
            clauses.append(f"there is no recent value for {names}" if cause == "missing" else f"{names} {verb} {cause}")
    return "; ".join(clauses)


def lab_remarks(result: Result) -> list[str]:
    low, high, flag, is_hemolysed = result.remarks
    ends = [in_lab_unit(result, end) for end in (low, high) if end is not None]
    span = "–".join(ends) if len(ends) != 1 else f"{'to' if low is None else 'from'} {ends[0]}"
    remarks = {f"range {span}": ends, f"flagged {flag}": flag, "hemolysed": is_hemolysed}
    return [remark for remark, applies in remarks.items() if applies]


def values_table(
    results: Iterable[Result], zone: tzinfo, notes: dict[Result, str] | None = None, *, in_full: bool = False
) -> str | None:
    """The table has one row for each draw, newest first. A derived value is followed by what it came from.

    `in_full` adds the lab's range and flag.
    """
    draws: dict[Result, str] = {}
    for result in results:
        parts = [part for part in result.parts if result.analyte in ("egfr", "uacr", "upcr", "calcium_adjusted")]
        remarks = [
            *(f"from {label(p.analyte)} {as_reported(p)}" for p in parts if p.analyte != "egfr_reported"),
            *(["as reported"] if any(p.analyte == "egfr_reported" for p in parts) else []),
            *(["preliminary"] if result.standing is Standing.PRELIMINARY else []),
            *(lab_remarks(result) if in_full else []),
            *([notes[result]] if notes and result in notes else []),
        ]
        text = f"{label(result.analyte, capital=True)} {as_reported(result)}"
        draws[result] = f"{text} ({'; '.join(remarks)})" if remarks else text
    times = sorted({result.time for result in draws}, reverse=True)
    rows = [
        f"| {when(time, zone)} | {', '.join(text for result, text in draws.items() if result.time == time)} |"
        for time in times
    ]
    return "\n".join(["| Drawn | Values |", "|---|---|", *rows]) if rows else None


def caveats(assessment: Assessment) -> list[str]:
    unknown = assessment.snapshot.unknown
    notes = [sentence for name, sentence in UNKNOWN.items() if name in unknown]
    if Kind.ORDER in unknown and any(ORDERS[name].kind != "drug" for name in assessment.plan.suggestions):
        notes.append("Open orders were not available.")
    if any(name in ANALYTES for name in unknown):
        notes.append(SOME_RESULTS_UNKNOWN)
    if any(result.comparator for result in assessment.selected.results.values()) and assessment.score:
        notes.append("A value given as a bound enters the model at its limit.")
    return notes + set_aside_note([entry for entry in assessment.set_aside if entry not in assessment.unusable])


def unknown_parts(snapshot: Snapshot, needs: Needs) -> list[str]:
    """Says which of the parts that a rule reads were not available."""
    unknown = {part for part in snapshot.unknown if needs.touches([part])}
    notes = [sentence for name, sentence in UNKNOWN.items() if name in unknown]
    return notes + ([SOME_RESULTS_UNKNOWN] if any(name in ANALYTES for name in unknown) else [])


def set_aside_note(entries: list[SetAside]) -> list[str]:
    notable = [entry for entry in entries if entry.fault not in ROUTINE]
    kinds = list(dict.fromkeys(f"{label(e.analyte) if e.analyte else 'a chart entry'} ({e.fault})" for e in notable))
    more = [f"{len(kinds) - MAX_REASONS} more"] if len(kinds) > MAX_REASONS else []
    return [f"Set aside: {listing([*kinds[:MAX_REASONS], *more])}."] if kinds else []


def rule_provenance(name: str, version: str) -> str:
    return f"*labcue rule {as_text(name)} {version}. Not validated at this site.*"


def provenance(assessment: ModelAssessment, *, by_rule: bool = False) -> str:
    model = f"{assessment.manifest.name} model {assessment.manifest.version}"
    origin = f"A labcue rule, beside the {model}" if by_rule else f"labcue {model}"
    if (local := assessment.bundle.validation) is None or by_rule:
        return f"*{origin}. Not validated at this site.*"
    found = f"{local.month}, {local.patients:,} patients, AUROC {local.auroc:.2f}"
    against = f" against {as_text(local.outcome)}" if local.outcome else ""
    return f"*{origin}, validated here{against} ({found}){f', where {local.caveat}' if local.caveat else ''}.*"

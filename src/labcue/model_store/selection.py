"""Taking a model's inputs from a chart, or saying why it cannot be scored."""

from collections.abc import Sequence
from datetime import timedelta
from enum import StrEnum
from math import nan
from typing import NamedTuple

from msgspec import Struct

from labcue.clinical.inputs import INPUTS
from labcue.clinical.populations import ALWAYS_EXCLUDED, EXCLUSIONS
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.clinical.stays import Setting
from labcue.model_store.manifest import InputSpec, Selection


class Status(StrEnum):
    SCORED = "scored"
    ABSTAINED = "abstained"
    NOT_APPLICABLE = "not_applicable"


class Refusal(NamedTuple):
    """Why a patient was not scored."""

    status: Status
    # `code` is a fixed word for counting refusals, and `reason` is the text that a person reads.
    code: str
    reason: str


class Selected(Struct, frozen=True, gc=False):
    """The inputs that a chart gave: each one's value, and the result behind it if it is a test."""

    values: dict[str, float]
    results: dict[str, Result]
    missing: list[str]
    # Values newer than the complete draw that was taken.
    newer: list[Result]
    refusal: Refusal | None

    def row(self, columns: list[str]) -> list[float]:
        return [self.values.get(name, nan) for name in columns]


def select(snapshot: Snapshot, selection: Selection) -> Selected:
    values: dict[str, float] = {}
    results: dict[str, Result] = {}
    for spec in selection.inputs:
        if (known := INPUTS[spec.name]).fact:
            if (value := known.read(snapshot, selection.lookback)) is not None:
                values[spec.name] = value
        elif known.analytes and (result := snapshot.latest(spec.name, spec.max_age, at_home=selection.at_home_only)):
            results[spec.name] = result

    newer: list[Result] = []
    if newest := [results.pop(name) for name in selection.same_draw if name in results]:
        draw = _one_draw(snapshot, selection, newest)
        newer = [result for result in newest if result.analyte in draw and result is not draw[result.analyte]]
        results = draw | results
    values |= {name: result.value for name, result in results.items()}
    for name, trend in selection.trends.items():
        last = results.get(trend.analyte)
        if last and (value := trend.of(snapshot, last, at_home=selection.at_home_only)) is not None:
            # A change of units must not move a value across a tree's split.
            values[name] = float(f"{value:.6g}") if abs(value) > 1e-9 else 0
    missing = [spec.name for spec in selection.inputs if spec.name not in values]
    refusal = _exclusion(snapshot, selection, results) or _abstention(snapshot, selection, missing)
    return Selected(values, results, missing, newer, refusal)


def _one_draw(snapshot: Snapshot, selection: Selection, newest: list[Result]) -> dict[str, Result]:
    """Returns the newest complete draw or, if there is none, the results that the newest draw has."""
    time = max(result.time for result in newest)
    draw = {result.analyte: result for result in newest if result.time == time}
    if len(draw) == len(selection.same_draw):
        return draw
    max_age = min(selection.by_name[name].max_age for name in selection.same_draw)
    return next(snapshot.complete_draws(selection.same_draw, max_age, at_home=selection.at_home_only), draw)


def exclusion(snapshot: Snapshot, excluded: Sequence[str] = ()) -> Refusal | None:
    """Returns a refusal for the first exclusion that applies. Children and the dead are always excluded."""
    for name in (*ALWAYS_EXCLUDED, *excluded):
        if EXCLUSIONS[name].applies(snapshot):
            return Refusal(Status.NOT_APPLICABLE, name, EXCLUSIONS[name].reason)
    return None


def _exclusion(snapshot: Snapshot, selection: Selection, results: dict[str, Result]) -> Refusal | None:
    if refusal := exclusion(snapshot, selection.excluded):
        return refusal
    if "icu" in selection.excluded:
        draws = {results[spec.name].time for spec in selection.needed_results if spec.name in results}
        if any(snapshot.setting(time) is Setting.ICU for time in draws):
            return Refusal(Status.NOT_APPLICABLE, "icu", "the results were drawn in the ICU")
    return None


def _abstention(snapshot: Snapshot, selection: Selection, missing: list[str]) -> Refusal | None:
    lacking = [name for name in missing if selection.by_name[name].required]
    if selection.any_of and set(selection.any_of) <= set(missing):
        lacking += selection.any_of
    if not lacking:
        return None
    names_by_cause: dict[tuple[str, str], list[str]] = {}
    for name in lacking:
        names_by_cause.setdefault(_cause(snapshot, selection, selection.by_name[name]), []).append(name)
    reason = "; ".join(f"{', '.join(names)}: {phrase}" for (_, phrase), names in names_by_cause.items())
    codes = [code for code, _ in names_by_cause]
    return Refusal(Status.ABSTAINED, next((code for code in codes if code != "missing"), "missing"), reason)


def _cause(snapshot: Snapshot, selection: Selection, spec: InputSpec) -> tuple[str, str]:
    analytes = INPUTS[spec.name].analytes
    if not analytes:
        unanswered = snapshot.unanswered(INPUTS[spec.name].conditions) if ":" not in spec.name else []
        return "missing", f"unknown (no yes or no for {' or '.join(unanswered)})" if unanswered else "unknown"
    if snapshot.latest(spec.name, spec.max_age, at_home=selection.at_home_only):
        return "incomplete", "missing from the newest draw, and no draw is complete"
    if snapshot.latest(spec.name, spec.max_age):
        return "in_hospital", "drawn only in hospital, and the model learned from people at home"
    if faults := [entry.fault for entry in snapshot.set_aside(analytes, spec.max_age) if entry.analyte]:
        return "set_aside", f"set aside ({faults[-1]})"
    if snapshot.has_older(spec.name):
        return "stale", f"stale (older than {duration(spec.max_age)})"
    return "missing", "missing"


def duration(span: timedelta) -> str:
    if span.days >= 365:
        return f"{round(span.days / 365 * 12)} months"
    return f"{span.days} days" if span.days > 3 else f"{span.total_seconds() / 3600:g} h"

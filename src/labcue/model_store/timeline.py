"""A chart replayed: what the sepsis model and the AKI rule said each time that a result became known."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from labcue.clinical import aki
from labcue.clinical.alerts import Signal
from labcue.clinical.chart import Chart
from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.populations import FRESH_COUNT
from labcue.clinical.results import NEVER, Result, Standing
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.moments import moments

# By a bundle's rules: how long a signal stands, and the name of each rank from 1.
LASTS = {"sepsis": FRESH_COUNT, "kidney": aki.WEEK}
LEVELS = {"sepsis": ("elevated", "high"), "kidney": ("stage 1", "stage 2", "stage 3")}


def replay(chart: Chart, bundle: Bundle, since: datetime, now: datetime) -> Iterator[tuple[Signal, Assessment]]:
    """Where the model abstains or does not apply there is no signal, and so no "below the threshold" either."""
    chart = _as_it_stands(chart)
    if bundle.manifest.rules == "sepsis":
        markers = [spec.name for spec in bundle.manifest.inputs if spec.marker]
        times = {*moments(chart, bundle.manifest, now), *(r.known for n in markers for r in chart.results.get(n, ()))}
    else:
        times = {result.known for result in chart.results.get("creatinine", ())}
    within = sorted(time for time in times if since <= time <= now)
    for assessment in assess([chart], bundle, within, now=now, explain=bundle.manifest.rules == "sepsis"):
        if results := evidence(assessment):
            yield Signal(results[0].time, assessment.at, _rank(assessment)), assessment
        elif isinstance(assessment.findings, KidneyFindings):
            yield Signal(assessment.at, assessment.at, 0), assessment


def evidence(assessment: Assessment) -> list[Result]:
    """The results that a signal rests on, its own draw first."""
    if isinstance(findings := assessment.findings, KidneyFindings):
        return [findings.injury.creatinine] if findings.injury else []
    specs = [*assessment.manifest.needed_results, *(spec for spec in assessment.manifest.inputs if spec.marker)]
    return [r for spec in specs if assessment.score and (r := assessment.selected.results.get(spec.name))]


def _rank(assessment: Assessment) -> int:
    if isinstance(findings := assessment.findings, KidneyFindings):
        return findings.injury.stage if findings.injury else 0
    return RANK[assessment.level]


def _as_it_stands(chart: Chart) -> Chart:
    """With hindsight on corrections: a value that was replaced never counted, and its correction always did."""

    def dated(result: Result) -> Result:
        if result.standing is not Standing.CORRECTED:
            return result
        # Else a count that is corrected a day later would be stale before it was ever whole.
        return replace(result, known=min(result.known, result.time + timedelta(hours=12)))

    return replace(
        chart, results={n: [dated(r) for r in its if r.replaced == NEVER] for n, its in chart.results.items()}
    )

"""The one path from charts to assessments."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Literal

from labcue.clinical import sepsis
from labcue.clinical.chart import Chart
from labcue.clinical.kfre import Region
from labcue.clinical.kidney import KidneyFindings, kidney_findings
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.model_store import levels
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle
from labcue.model_store.explain import WhatIf, changed_row, typical_changes
from labcue.model_store.moments import moments
from labcue.model_store.needs import Needs, needs_of
from labcue.model_store.selection import Selected, select
from labcue.model_store.unusable import unusable_results

When = datetime | Literal["latest", "each"]

BATCH = 256


def assess(
    charts: Iterable[Chart], bundle: Bundle, at: When, *, now: datetime, region: Region = "north-america"
) -> Iterator[Assessment]:
    needs = needs_of(bundle.manifest)
    snapshots = (Snapshot(chart, time) for chart in charts for time in _times(chart, bundle, at, now))
    while batch := list(islice(snapshots, BATCH)):
        selections = [select(chart, bundle.manifest) for chart in batch]
        for chart, selected, (score, why) in zip(batch, selections, _run(bundle, selections), strict=True):
            yield _assessment(chart, bundle, needs, selected, score, why, region)


def _times(chart: Chart, bundle: Bundle, at: When, now: datetime) -> list[datetime]:
    if isinstance(at, datetime):
        return [at]
    times = moments(chart, bundle.manifest, now)
    return times if at == "each" else times[-1:]


def _run(bundle: Bundle, selections: list[Selected]) -> Iterator[tuple[levels.Score | None, list[WhatIf]]]:
    """Every patient's row and what-if rows, in one call of the graph."""
    manifest = bundle.manifest
    changes = [None if selected.refusal else typical_changes(manifest, selected) for selected in selections]
    rows = []
    for selected, its_changes in zip(selections, changes, strict=True):
        if its_changes is not None:
            row = selected.row(manifest.columns)
            rows += [row, *(changed_row(manifest, row, change) for change in its_changes.values())]
    risks = iter(bundle.graph.predict(rows).tolist() if rows else ())
    for selected, its_changes in zip(selections, changes, strict=True):
        if its_changes is None:
            yield None, []
        else:
            score = levels.score(manifest, next(risks), selected.results)
            why = [WhatIf(name, change, next(risks)) for name, change in its_changes.items()]
            yield score, sorted(why, key=lambda what_if: what_if.risk)


def _assessment(
    chart: Snapshot,
    bundle: Bundle,
    needs: Needs,
    selected: Selected,
    score: levels.Score | None,
    why: list[WhatIf],
    region: Region,
) -> Assessment:
    manifest = bundle.manifest
    level = score.level if score else None
    findings: KidneyFindings | sepsis.SepsisFindings | None = None
    if manifest.rules == "kidney":
        findings = kidney_findings(chart, score.risk if score else None, region)
    elif manifest.rules == "sepsis":
        baseline = _own_baseline(chart, bundle, selected) if level and chart.has("blood_cancer") else None
        if score and not sepsis.counts_as_alert(score.adjusted, baseline):
            level = None
        findings = sepsis.sepsis_findings(chart, flagged=level is not None, own_baseline=baseline)
    piecemeal = _piecemeal(chart, bundle, selected, score)
    return Assessment(
        patient=chart.chart.patient,
        manifest=manifest,
        at=chart.at,
        selected=selected,
        score=score,
        level=level,
        why=why,
        findings=findings,
        set_aside=chart.set_aside(needs.analytes, needs.max_age),
        unusable=unusable_results(chart, manifest, selected),
        piecemeal=piecemeal,
        lacks_age=chart.age is None and any(chart.latest(name, needs.max_age) for name in needs.essential),
        unknown=sorted(chart.chart.unknown),
    )


def _piecemeal(chart: Snapshot, bundle: Bundle, selected: Selected, score: levels.Score | None) -> list[Result]:
    """The newest value of each part of a draw, if they are no whole draw and would together reach a higher level.

    They are not scored: the model never saw a mix of draws. Nor may an older count hide them.
    """
    manifest, refusal = bundle.manifest, selected.refusal
    if not (refusal.code == "incomplete" and chart.age is not None if refusal else selected.newer):
        return []
    newest = {name: r for name in manifest.same_draw if (r := chart.latest(name, manifest.by_name[name].max_age))}
    if len(newest) < len(manifest.same_draw):
        return []
    row = changed_row(manifest, selected.row(manifest.columns), {name: r.value for name, r in newest.items()})
    mixed = levels.score(manifest, bundle.graph.predict([row]).item(), selected.results)
    return list(newest.values()) if levels.RANK[mixed.level] > levels.RANK[score.level if score else None] else []


def _own_baseline(chart: Snapshot, bundle: Bundle, current: Selected) -> float | None:
    """The highest score among the patient's earlier draws of the last 30 days."""
    manifest = bundle.manifest
    drawn = _drawn(bundle, current)
    times = [t for t in moments(chart.chart, manifest, chart.at) if chart.at - sepsis.HISTORY <= t < chart.at]
    earlier = [select(Snapshot(chart.chart, time), manifest) for time in times]
    # A result that has since been corrected is no baseline.
    standing = [
        selected
        for selected in earlier
        if not selected.refusal
        and _drawn(bundle, selected) <= drawn - sepsis.EPISODE
        and all(result.replaced > chart.at for result in selected.results.values())
    ]
    return max((score.adjusted for score, _ in _run(bundle, standing) if score), default=None)


def _drawn(bundle: Bundle, selected: Selected) -> datetime:
    needed = bundle.manifest.needed_results
    return max(selected.results[spec.name].time for spec in needed if spec.name in selected.results)

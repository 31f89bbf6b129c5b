"""The one path from charts to assessments."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Literal, TypeVar

from labcue.clinical.chart import Chart
from labcue.clinical.kfre import Region
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.model_store import levels
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle
from labcue.model_store.explain import changed_row
from labcue.model_store.moments import moments
from labcue.model_store.own_scores import OwnScores
from labcue.model_store.rules import Ruling, apply_rules
from labcue.model_store.scoring import Scored, score_all
from labcue.model_store.selection import Selected, select
from labcue.model_store.unusable import unusable_results

T = TypeVar("T")
When = datetime | list[datetime] | Literal["latest", "each"]

BATCH = 256


def assess(
    charts: Iterable[Chart],
    bundle: Bundle,
    at: When,
    *,
    now: datetime,
    region: Region = "north-america",
    explain: bool = True,
) -> Iterator[Assessment]:
    """Unless `explain`, there are no reasons and no next test, which are most of the work."""
    asked = ((None, chart, at) for chart in charts)
    return (assessment for _, assessment in assess_each(asked, bundle, now=now, region=region, explain=explain))


def assess_each(
    asked: Iterable[tuple[T, Chart, When]], bundle: Bundle, *, now: datetime, region: Region, explain: bool
) -> Iterator[tuple[T, Assessment]]:
    """For charts that each have their own time. An assessment comes with what stood beside its chart."""
    histories = ((tag, chart, at, OwnScores(chart, bundle, now)) for tag, chart, at in asked)
    snapshots = ((tag, Snapshot(c, t), own) for tag, c, at, own in histories for t in _times(c, bundle, at, now))
    while batch := list(islice(snapshots, BATCH)):
        selections = [select(chart, bundle.manifest) for _, chart, _ in batch]
        scores = score_all(bundle, selections, explain=explain)
        for (tag, chart, own), selected, scored in zip(batch, selections, scores, strict=True):
            ruling = apply_rules(chart, bundle, selected, scored, region, own)
            yield tag, _assessment(chart, bundle, selected, scored, ruling)


def _times(chart: Chart, bundle: Bundle, at: When, now: datetime) -> list[datetime]:
    if isinstance(at, datetime):
        return [at]
    if isinstance(at, list):
        return at
    times = moments(chart, bundle.manifest, now)
    return times if at == "each" else times[-1:]


def _assessment(chart: Snapshot, bundle: Bundle, selected: Selected, scored: Scored, ruling: Ruling) -> Assessment:
    needs = bundle.needs
    return Assessment(
        patient=chart.chart.patient,
        manifest=bundle.manifest,
        validation=bundle.validation,
        at=chart.at,
        selected=selected,
        score=scored.score,
        level=ruling.level,
        why=scored.why,
        next_tests=ruling.next_tests,
        findings=ruling.findings,
        plan=ruling.plan,
        drafted=chart.care.drafted,
        unmapped_codes=chart.unmapped_codes,
        set_aside=chart.set_aside(needs.analytes, needs.max_age),
        unusable=unusable_results(chart, bundle.manifest, selected),
        piecemeal=_piecemeal(chart, bundle, selected, scored.score),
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

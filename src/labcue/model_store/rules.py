"""Where a model's score meets the clinical rules that go with it."""

from datetime import datetime
from typing import NamedTuple

from labcue.clinical import kidney_care, mortality, sepsis
from labcue.clinical.kfre import Region
from labcue.clinical.kidney import kidney_findings
from labcue.clinical.plan import Advice, Plan
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.assessment import Findings
from labcue.model_store.bundle import Bundle
from labcue.model_store.manifest import Level
from labcue.model_store.moments import moments
from labcue.model_store.next_test import LIKELY, NextTest, next_tests
from labcue.model_store.scoring import Scored, score_all
from labcue.model_store.selection import Selected, select


class Ruling(NamedTuple):
    level: Level | None
    findings: Findings | None
    plan: Plan
    next_tests: tuple[NextTest, ...] = ()


def apply_rules(chart: Snapshot, bundle: Bundle, selected: Selected, scored: Scored, region: Region) -> Ruling:
    level = scored.score.level if scored.score else None
    match bundle.manifest.rules:
        case "sepsis":
            return _sepsis(chart, bundle, selected, scored)
        case "kidney":
            return _kidney(chart, scored, region)
        case "mortality":
            findings = mortality.mortality_findings(chart, bundle.manifest.lookback)
            return Ruling(level, findings, mortality.mortality_plan(findings, flagged=level is not None))
    return Ruling(level, None, Plan())


def _kidney(chart: Snapshot, scored: Scored, region: Region) -> Ruling:
    findings = kidney_findings(chart, scored.score.risk if scored.score else None, region)
    plan = kidney_care.kidney_plan(chart, findings)
    tests = next_tests(chart, findings, scored.outcomes)
    if tests and tests[0].chance >= LIKELY and not findings.hospice:
        kidney_care.offer(plan, chart, Advice(f"order-{tests[0].name}", "it may change the tier"))
    return Ruling(None, findings, plan, tuple(tests))


def _sepsis(chart: Snapshot, bundle: Bundle, selected: Selected, scored: Scored) -> Ruling:
    score = scored.score
    level = score.level if score else None
    baseline = _own_baseline(chart, bundle, selected) if level and chart.has("blood_cancer") else None
    if score and not sepsis.counts_as_alert(score.adjusted, baseline):
        level = None
    findings = sepsis.sepsis_findings(chart, own_baseline=baseline)
    return Ruling(level, findings, sepsis.sepsis_plan(chart, flagged=level is not None))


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
    return max(
        (scored.score.adjusted for scored in score_all(bundle, standing, explain=False) if scored.score), default=None
    )


def _drawn(bundle: Bundle, selected: Selected) -> datetime:
    needed = bundle.manifest.needed_results
    return max(selected.results[spec.name].time for spec in needed if spec.name in selected.results)

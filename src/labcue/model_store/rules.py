"""Where a model's score meets the clinical rules that go with it."""

from typing import NamedTuple

from labcue.clinical import kidney_care, mortality, sepsis
from labcue.clinical.kfre import Region
from labcue.clinical.kidney import kidney_findings
from labcue.clinical.plan import Advice, Plan
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.assessment import Findings
from labcue.model_store.bundle import Bundle
from labcue.model_store.manifest import Level
from labcue.model_store.next_test import LIKELY, NextTest, next_tests
from labcue.model_store.own_scores import OwnScores
from labcue.model_store.scoring import Scored
from labcue.model_store.selection import Selected


class Ruling(NamedTuple):
    level: Level | None
    findings: Findings | None
    plan: Plan
    next_tests: tuple[NextTest, ...] = ()


def apply_rules(
    chart: Snapshot, bundle: Bundle, selected: Selected, scored: Scored, region: Region, own: OwnScores
) -> Ruling:
    level = scored.score.level if scored.score else None
    match bundle.manifest.rules:
        case "sepsis":
            return _sepsis(chart, selected, scored, own)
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


def _sepsis(chart: Snapshot, selected: Selected, scored: Scored, own: OwnScores) -> Ruling:
    score = scored.score
    level = score.level if score else None
    baseline = own.baseline(chart.at, selected) if level and chart.has("blood_cancer") else None
    if score and not sepsis.counts_as_alert(score.adjusted, baseline):
        level = None
    findings = sepsis.sepsis_findings(chart, own_baseline=baseline)
    return Ruling(level, findings, sepsis.sepsis_plan(chart, flagged=level is not None))

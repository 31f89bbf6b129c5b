"""When to prompt a goals-of-care conversation."""

from dataclasses import dataclass
from datetime import timedelta

from labcue.clinical import charlson, kdigo
from labcue.clinical.chart import DIAGNOSES
from labcue.clinical.plan import Advice, Plan
from labcue.clinical.populations import is_child, is_on_dialysis, is_seriously_ill
from labcue.clinical.snapshot import Snapshot

YEAR = timedelta(days=365)
# What the rules read, and how far back: enough to tell that a dialysis is over.
ANALYTES = ("creatinine", "egfr_reported")
HISTORY = 5 * YEAR
SERIOUS = {"metastases": "metastatic cancer", "severe_liver": "severe liver disease"}


@dataclass(frozen=True, slots=True)
class MortalityFindings:
    # None when the diagnoses are unknown.
    conditions: list[str] | None = None
    unmapped_codes: int = 0
    g: str | None = None
    # Those that the model never saw, which get the prompt with no number.
    serious_illnesses: tuple[str, ...] = ()
    # Why there is no prompt whatever the risk.
    silent: str | None = None


def mortality_findings(chart: Snapshot, lookback: timedelta | None) -> MortalityFindings:
    if chart.has_died or is_child(chart):
        return MortalityFindings(silent="died" if chart.has_died else "child")
    serious = [title for name, title in SERIOUS.items() if is_seriously_ill(chart, name)]
    stages = kdigo.g_stages(chart.latest("egfr", 2 * YEAR, at_home=True))
    is_answered = DIAGNOSES not in chart.chart.unknown and not chart.unanswered(charlson.CHARLSON)
    planned = chart.care.has_order("goals-of-care", YEAR)
    return MortalityFindings(
        conditions=charlson.conditions(chart, lookback) if is_answered else None,
        unmapped_codes=chart.unmapped_codes,
        g=stages[0] if len(stages) == 1 else None,
        serious_illnesses=(*serious, *(["dialysis"] if is_on_dialysis(chart) else [])),
        silent="hospice" if chart.has("hospice") else "planned" if planned else None,
    )


def mortality_plan(findings: MortalityFindings, *, flagged: bool) -> Plan:
    if findings.silent or not (flagged or findings.serious_illnesses):
        return Plan()
    return Plan([Advice("goals-of-care", "raised risk of death" if flagged else "serious illness")])

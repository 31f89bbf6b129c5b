"""When to prompt a goals-of-care conversation."""

from dataclasses import dataclass
from datetime import timedelta

from labcue.clinical import charlson, kdigo
from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES
from labcue.clinical.needs import Needs
from labcue.clinical.plan import Advice, Plan
from labcue.clinical.populations import DIALYSIS_NEEDS, is_child
from labcue.clinical.snapshot import Snapshot
from labcue.services.mortality.indicators import serious_illnesses

YEAR = timedelta(days=365)
NEEDS = Needs.results("egfr", within=2 * YEAR) | Needs.sections(Kind.ORDER) | DIALYSIS_NEEDS


@dataclass(frozen=True, slots=True)
class MortalityFindings:
    # None when the diagnoses are unknown.
    conditions: list[str] | None = None
    unmapped_codes: int = 0
    g: str | None = None
    # The model never saw these illnesses, so they get the prompt with no number.
    serious_illnesses: tuple[str, ...] = ()
    has_heart_failure: bool = False
    # Why there is no prompt whatever the risk.
    silent: str | None = None


def mortality_findings(snapshot: Snapshot, lookback: timedelta | None) -> MortalityFindings:
    if snapshot.has_died or is_child(snapshot):
        return MortalityFindings(silent="died" if snapshot.has_died else "child")
    stages = kdigo.g_stages(snapshot.latest("egfr", 2 * YEAR, at_home=True))
    is_answered = DIAGNOSES not in snapshot.unknown and not snapshot.unanswered(charlson.CHARLSON)
    planned = snapshot.care.has_order("goals-of-care", YEAR)
    return MortalityFindings(
        conditions=charlson.conditions(snapshot, lookback) if is_answered else None,
        unmapped_codes=snapshot.unmapped_codes,
        g=stages[0] if len(stages) == 1 else None,
        serious_illnesses=tuple(serious_illnesses(snapshot)),
        has_heart_failure=snapshot.ever_had("heart_failure", lookback),
        silent="hospice" if snapshot.has("hospice") else "planned" if planned else None,
    )


def mortality_plan(findings: MortalityFindings, *, flagged: bool) -> Plan:
    if findings.silent or not (flagged or findings.serious_illnesses):
        return Plan()
    return Plan([Advice("goals-of-care", "raised risk of death" if flagged else "serious illness")])

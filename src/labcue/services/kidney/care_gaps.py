"""The care gaps: what the patient is eligible for, less what they have and what stands against it."""

from collections.abc import Iterator
from datetime import timedelta

from labcue.clinical import drug_safety
from labcue.clinical.care import Kind
from labcue.clinical.drug_findings import QUARTER, START_NEEDS, YEAR
from labcue.clinical.drug_table import DRUGS, RAS
from labcue.clinical.needs import Needs
from labcue.clinical.orders import ORDERS
from labcue.clinical.plan import Advice, Plan, Withheld
from labcue.clinical.populations import could_be_pregnant
from labcue.clinical.snapshot import Snapshot
from labcue.services.kidney import calm_chart, egfr_trend, indications
from labcue.services.kidney.findings import KidneyFindings, is_low, is_raised
from labcue.services.kidney.indications import ANEMIA, KDIGO, Markers

NEEDS = (
    Needs.results("potassium", "egfr", within=YEAR)
    | Needs.sections(Kind.ORDER)
    | START_NEEDS
    | indications.NEEDS
    | calm_chart.NEEDS
)
HEMOGLOBIN_DAYS = {"G3a": 365, "G3b": 365, "G4": 182, "G5": 91}


def kidney_plan(snapshot: Snapshot, findings: KidneyFindings) -> Plan:
    plan = Plan()
    if findings.silent or findings.hospice or findings.injury:
        return plan

    markers = Markers.of(snapshot, findings)
    # A year-old marker calls for the test, and for nothing else.
    if findings.ckd and (findings.diagnosed or markers.highest_egfr < 60 or markers.a != "A1" or markers.upcr):
        _add_drugs(plan, snapshot, findings, markers)
        _add_referrals(plan, snapshot, findings, markers)
    for advice in _tests(snapshot, findings):
        offer(plan, snapshot, advice)
    if findings.ckd and not snapshot.setting(snapshot.at):
        _add_anemia_tests(plan, snapshot, findings)
    return plan


def offer(plan: Plan, snapshot: Snapshot, advice: Advice) -> None:
    """Adds the order to the plan, unless it is open already or is a test whose results could not be fetched."""
    order = ORDERS[advice.name]
    is_open = snapshot.care.has_order(advice.name, QUARTER if order.kind == "test" else YEAR)
    is_offered = order.loinc and any(ORDERS[name].loinc == order.loinc for name in plan.suggestions)
    if not (is_open or is_offered or snapshot.unknown.intersection(order.analytes)):
        plan.add(advice)


def _tests(snapshot: Snapshot, findings: KidneyFindings) -> Iterator[Advice]:
    if findings.may_be_acute and findings.egfr and snapshot.at - findings.egfr.time <= YEAR:
        yield Advice("repeat-egfr", "soon, since the fall may be acute")
    # Screening and confirming belong to the clinic: acute illness raises UACR by itself.
    if snapshot.setting(snapshot.at):
        return
    if findings.unchecked_injury:
        yield Advice("order-egfr", "there has been no check three months after an acute injury", "KDIGO 2012")
    if findings.dipstick:
        yield Advice("order-uacr", "a dipstick showed protein, and no ratio has followed", "KDIGO 2012")
    if findings.ckd or findings.risk_factors:
        for name, result in (("order-egfr", findings.egfr), ("order-uacr", findings.uacr)):
            if not result or snapshot.at - result.time > YEAR:
                yield Advice(name, "there is no usable result of the last year", KDIGO)
    if not findings.chronic and is_low(findings.egfr):
        yield Advice("repeat-egfr", "CKD needs a low eGFR to last 3 months", KDIGO)
    if not findings.chronic and is_raised(findings.uacr):
        yield Advice("repeat-uacr", "CKD needs albuminuria to last 3 months", KDIGO)


def _add_drugs(plan: Plan, snapshot: Snapshot, findings: KidneyFindings, markers: Markers) -> None:
    gaps = [a for a in indications.drugs(snapshot, markers) if not DRUGS[a.name].classes & snapshot.care.prescribed]
    if not gaps:
        return
    wait, unknowns = calm_chart.reason_to_wait(snapshot, findings), drug_safety.unknowns(snapshot)
    if wait or unknowns:
        plan.no_drugs, plan.cannot_tell = wait or " and ".join(unknowns), not wait
        if egfr_trend.is_falling(snapshot):
            offer(plan, snapshot, Advice("repeat-egfr", "soon, since the creatinine is rising"))
        if snapshot.has_unread("egfr", YEAR) and not snapshot.setting(snapshot.at):
            offer(plan, snapshot, Advice("order-egfr", "the newest creatinine could not be read"))
        return
    for advice in gaps:
        drug = DRUGS[advice.name]
        against = [
            *(reason.text for reason in drug_safety.against_offer(snapshot, advice.name)),
            *calm_chart.doubts(snapshot, advice.name, markers),
        ]
        lacking = _lacking(snapshot, advice.name)
        if against or lacking:
            plan.withheld.append(Withheld(advice.name, ", ".join(against) or _needs(lacking)))
        else:
            plan.add(advice._replace(caution=" ".join(filter(None, _cautions(snapshot, advice)))))
        for analyte in () if against else lacking:
            offer(plan, snapshot, Advice(f"order-{analyte}", f"needed before {drug.title}"))
        reads = {"alkali": ["bicarbonate"], "iron": ["hemoglobin", "ferritin", "transferrin_saturation"]}
        for analyte in ["potassium"] if "potassium" in drug.needs else reads.get(advice.name, []):
            plan.evidence += filter(None, [snapshot.latest(analyte, YEAR)])


def _lacking(snapshot: Snapshot, name: str) -> list[str]:
    lacking = drug_safety.lacking(snapshot, name)
    if name == "alkali" and not snapshot.latest("bicarbonate", QUARTER):
        lacking.append("bicarbonate")
    if name == "finerenone" and (since := snapshot.care.taking_since(RAS)):
        # A result from before the RAS inhibitor does not show what that has done.
        lacking += [
            n for n in DRUGS[name].needs if n not in lacking and (r := snapshot.latest(n, YEAR)) and r.time < since
        ]
    if "egfr" not in lacking and not snapshot.latest("egfr", YEAR):
        lacking.append("egfr")
    return lacking


def _needs(lacking: list[str]) -> str:
    return f"it needs a recent {' and '.join('creatinine' if analyte == 'egfr' else analyte for analyte in lacking)}"


def _cautions(snapshot: Snapshot, advice: Advice) -> Iterator[str]:
    yield advice.caution
    if advice.name == "rasi" and "potassium_raising" in snapshot.care.prescribed:
        yield "Another of the patient's drugs raises potassium."
    if DRUGS[advice.name].minds("pregnancy") and could_be_pregnant(snapshot):
        yield "Rule out pregnancy."


def _add_referrals(plan: Plan, snapshot: Snapshot, findings: KidneyFindings, markers: Markers) -> None:
    is_steady = findings.chronic and not (findings.may_be_acute or findings.after_aki)
    planning = indications.replacement_planning(findings, markers) if is_steady else None
    for advice in filter(None, [indications.referral(snapshot, findings, markers), planning]):
        offer(plan, snapshot, advice)


def _add_anemia_tests(plan: Plan, snapshot: Snapshot, findings: KidneyFindings) -> None:
    days = HEMOGLOBIN_DAYS.get(findings.g or "")
    if days and findings.chronic and not snapshot.latest("hemoglobin", timedelta(days=days)):
        offer(
            plan, snapshot, Advice("order-hemoglobin", f"due every {round(days / 30.4)} months in {findings.g}", ANEMIA)
        )
    if hemoglobin := indications.anemia(snapshot):
        plan.evidence.append(hemoglobin)
        missing = [name for name in ("ferritin", "transferrin_saturation") if not snapshot.latest(name, YEAR)]
        for name in missing:
            offer(plan, snapshot, Advice(f"order-{name}", "anemia, with no result of the last year", ANEMIA))
        if not missing and not indications.is_short_of_iron(snapshot):
            plan.notes.append("There is anemia, and iron stores are not low: look for other causes.")

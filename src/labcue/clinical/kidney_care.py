"""The care gaps: what the patient is eligible for, less what they have and what stands against it."""

from collections.abc import Iterator
from datetime import timedelta

from labcue.clinical import drug_review, drug_safety, indications
from labcue.clinical.drug_doubts import doubts
from labcue.clinical.drug_safety import DRUGS, QUARTER, RAS, YEAR
from labcue.clinical.indications import ANEMIA, KDIGO, Markers
from labcue.clinical.kidney import KidneyFindings, is_low, is_raised
from labcue.clinical.orders import ORDERS
from labcue.clinical.plan import Advice, Plan, Withheld
from labcue.clinical.populations import could_be_pregnant
from labcue.clinical.snapshot import Snapshot

# What the advice reads beside eGFR and UACR.
ANALYTES = ("potassium", "bicarbonate", "hemoglobin", "ferritin", "transferrin_saturation", "iron", "tibc", "sbp")
HEMOGLOBIN_DAYS = {"G3a": 365, "G3b": 365, "G4": 182, "G5": 91}


def kidney_plan(chart: Snapshot, findings: KidneyFindings) -> Plan:
    plan = Plan()
    if findings.silent not in ("died", "child"):
        plan.drafts = list(drug_review.check_drafts(chart, findings))
    if findings.silent or findings.hospice:
        return plan
    plan.reviews = drug_review.review_current(chart, findings)
    if findings.injury:
        return plan

    markers = Markers.of(chart, findings)
    # A year-old marker calls for the test, and for nothing else.
    if findings.ckd and (findings.diagnosed or markers.highest_egfr < 60 or markers.a != "A1"):
        _add_drugs(plan, chart, findings, markers)
        _add_referrals(plan, chart, findings, markers)
    for advice in _tests(chart, findings):
        offer(plan, chart, advice)
    if findings.ckd and not chart.setting(chart.at):
        _add_anemia_tests(plan, chart, findings)
    return plan


def offer(plan: Plan, chart: Snapshot, advice: Advice) -> None:
    """Unless it is on order already, or is a test whose results could not be fetched."""
    order = ORDERS[advice.name]
    is_open = chart.care.has_order(advice.name, QUARTER if order.kind == "test" else YEAR)
    is_offered = order.loinc and any(ORDERS[name].loinc == order.loinc for name in plan.suggestions)
    if not (is_open or is_offered or chart.chart.unknown.intersection(order.analytes)):
        plan.add(advice)


def _tests(chart: Snapshot, findings: KidneyFindings) -> Iterator[Advice]:
    if findings.may_be_acute and findings.egfr and chart.at - findings.egfr.time <= YEAR:
        yield Advice("repeat-egfr", "soon, since the fall may be acute")
    # Screening and confirming belong to the clinic: acute illness raises UACR by itself.
    if chart.setting(chart.at):
        return
    if findings.ckd or findings.risk_factors:
        for name, result in (("order-egfr", findings.egfr), ("order-uacr", findings.uacr)):
            if not result or chart.at - result.time > YEAR:
                yield Advice(name, "there is no usable result of the last year", KDIGO)
    if not findings.chronic and is_low(findings.egfr):
        yield Advice("repeat-egfr", "CKD needs a low eGFR to last 3 months", KDIGO)
    if not findings.chronic and is_raised(findings.uacr):
        yield Advice("repeat-uacr", "CKD needs albuminuria to last 3 months", KDIGO)


def _add_drugs(plan: Plan, chart: Snapshot, findings: KidneyFindings, markers: Markers) -> None:
    gaps = [a for a in indications.drugs(chart, markers) if not DRUGS[a.name].classes & chart.care.prescribed]
    if not gaps:
        return
    if reasons := _not_now(chart, findings) or drug_safety.unknowns(chart):
        plan.no_drugs = " and ".join(reasons)
        return
    for advice in gaps:
        drug = DRUGS[advice.name]
        against = [
            *drug_safety.conflicts(chart, advice.name, drug.classes, findings.egfr, aki=False),
            *doubts(chart, advice.name, markers),
        ]
        lacking = _lacking(chart, advice.name)
        if against or lacking:
            plan.withheld.append(Withheld(advice.name, ", ".join(against) or _needs(lacking)))
        else:
            plan.add(advice._replace(caution=" ".join(filter(None, _cautions(chart, findings, advice)))))
        for analyte in () if against else lacking:
            offer(plan, chart, Advice(f"order-{analyte}", f"needed before {drug.title}"))
        reads = {"alkali": ["bicarbonate"], "iron": ["hemoglobin", "ferritin", "transferrin_saturation"]}
        for analyte in ["potassium"] if drug.highest_potassium else reads.get(advice.name, []):
            plan.evidence += filter(None, [chart.latest(analyte, YEAR)])


def _not_now(chart: Snapshot, findings: KidneyFindings) -> list[str]:
    """Drugs are for CKD that is established, or likely and steady."""
    likely = findings.risk_factors or chart.has("heart_failure") or (is_low(findings.egfr) and is_raised(findings.uacr))
    is_unsteady = (
        findings.after_aki or findings.fell_from or chart.may_have("acute_kidney_injury", ever=True, within=QUARTER)
    )
    reasons = {
        "the patient is in hospital": chart.setting(chart.at),
        "kidney function is not steady after an acute injury or a steep fall": is_unsteady,
        "end-stage kidney disease is recorded": chart.may_have("end_stage_kidney"),
        "a diagnosis speaks of dialysis or a transplant": any(map(chart.hints_at, ("dialysis", "kidney_transplant"))),
        "CKD is not yet confirmed": not findings.chronic and (findings.in_hospital or not likely),
        "the age is unknown": chart.age is None,
    }
    return [reason for reason, holds in reasons.items() if holds][:1]


def _lacking(chart: Snapshot, name: str) -> list[str]:
    lacking = drug_safety.lacking(chart, name)
    if name == "alkali" and not chart.latest("bicarbonate", QUARTER):
        lacking.append("bicarbonate")
    if name == "finerenone" and (since := chart.care.taking_since(RAS)):
        # A result from before the RAS inhibitor does not show what that has done.
        lacking += [
            n for n in DRUGS[name].needs if n not in lacking and (r := chart.latest(n, YEAR)) and r.time < since
        ]
    if "egfr" not in lacking and not chart.latest("egfr", YEAR):
        lacking.append("egfr")
    return lacking


def _needs(lacking: list[str]) -> str:
    return f"it needs a recent {' and '.join('creatinine' if analyte == 'egfr' else analyte for analyte in lacking)}"


def _cautions(chart: Snapshot, findings: KidneyFindings, advice: Advice) -> Iterator[str]:
    if findings.may_be_acute:
        yield "Start only if a repeat creatinine is steady."
    yield advice.caution
    if advice.name == "rasi" and chart.care.prescribed & {"potassium_sparing", "potassium_raising", "finerenone"}:
        yield "Another of the patient's drugs raises potassium."
    if not DRUGS[advice.name].in_pregnancy and could_be_pregnant(chart):
        yield "Rule out pregnancy."


def _add_referrals(plan: Plan, chart: Snapshot, findings: KidneyFindings, markers: Markers) -> None:
    is_steady = findings.chronic and not (findings.may_be_acute or findings.after_aki)
    planning = indications.replacement_planning(findings, markers) if is_steady else None
    for advice in filter(None, [indications.referral(chart, findings, markers), planning]):
        offer(plan, chart, advice)


def _add_anemia_tests(plan: Plan, chart: Snapshot, findings: KidneyFindings) -> None:
    days = HEMOGLOBIN_DAYS.get(findings.g or "")
    if days and findings.chronic and not chart.latest("hemoglobin", timedelta(days=days)):
        offer(plan, chart, Advice("order-hemoglobin", f"due every {round(days / 30.4)} months in {findings.g}", ANEMIA))
    if hemoglobin := indications.anemia(chart):
        plan.evidence.append(hemoglobin)
        missing = [name for name in ("ferritin", "transferrin_saturation") if not chart.latest(name, YEAR)]
        for name in missing:
            offer(plan, chart, Advice(f"order-{name}", "anemia, with no result of the last year", ANEMIA))
        if not missing and not indications.is_short_of_iron(chart):
            plan.notes.append("There is anemia, and iron stores are not low: look for other causes.")

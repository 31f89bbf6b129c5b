"""Kidney cards: acute injury, else CKD with its tier, else the yearly tests."""

from datetime import tzinfo

from labcue.cds.cards import evidence
from labcue.cds.cards.card import Card, paragraphs, section
from labcue.cds.cards.wording import amount, label, listing, number, percent, with_unit
from labcue.clinical import kdigo
from labcue.clinical.aki import Injury
from labcue.clinical.kidney import KidneyFindings, Tier
from labcue.model_store.assessment import Assessment

TIMES = {1: "once", 2: "twice", 3: "3 times", 4: "at least 4 times"}
REGIONS = {"north-america": "North American", "elsewhere": "non-North American"}


def kidney_cards(assessment: Assessment, findings: KidneyFindings, zone: tzinfo, *, clinician: bool) -> list[Card]:
    if findings.injury:
        return [_injury(assessment, findings, findings.injury, zone)]
    if findings.tier:
        return [_ckd(assessment, findings, findings.tier, zone, clinician=clinician)]
    return [_tests_due(assessment, findings, zone)] if findings.suggestions else []


def _injury(assessment: Assessment, findings: KidneyFindings, injury: Injury, zone: tzinfo) -> Card:
    peak = f" (peak {amount(injury.peak)})" if injury.peak else ""
    rise = f"creatinine {with_unit(injury.creatinine)}{peak}, up from {number(injury.baseline)}"
    dialysis = "End-stage disease is recorded: on dialysis, such a rise is no injury." if findings.end_stage else None
    basis = (
        "the median of the year before, since the week before the rise has no result. The rise may have been slower."
        if injury.distant_baseline
        else "the lowest result in the 7 days before the rise."
    )
    detail = paragraphs(
        section("Next", "Look for the cause, review volume status and drugs, and repeat the creatinine."),
        section("Why", f"KDIGO 2012 creatinine criteria. The baseline is {basis}"),
        section("How sure", dialysis, "Urine output is not read. CKD is not staged during an acute injury."),
        evidence.values_table(filter(None, [injury.creatinine, injury.peak]), zone),
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment, by_rule=True),
    )
    name = "Possible acute kidney injury (AKI)" if injury.possible else "Acute kidney injury (AKI)"
    stage = "possibly stage" if injury.distant_baseline and not injury.possible else "stage"
    return Card("aki", "warning", f"{name}, {stage} {injury.stage}: {rise}.", detail)


def _ckd(assessment: Assessment, findings: KidneyFindings, tier: Tier, zone: tzinfo, *, clinician: bool) -> Card:
    name = " ".join(filter(None, ["CKD" if findings.chronic else "Possible CKD", findings.g, findings.a]))
    provisional = " (provisional)" if findings.after_aki or findings.in_hospital else ""
    floor = " or higher" if tier.at_least and tier.tier < 4 else " of 4"
    checks = f"eGFR and UACR {TIMES[tier.checks_a_year]} a year"
    action = f"check {checks}" if findings.chronic else "confirm with a repeat test"
    if findings.may_be_acute:
        action = "acute injury is not ruled out, so repeat the creatinine soon"
    if findings.fell_from and findings.egfr:
        fall = f"eGFR fell from {amount(findings.fell_from)} to {amount(findings.egfr)}"
        action = f"{fall}, which may be acute. Look for the cause"

    staged = [result for result in (findings.egfr, findings.uacr) if result]
    used = list(assessment.selected.results.values()) if assessment.score else []
    notes = {r: "for the model" for r in used if r.analyte in ("egfr", "uacr") and r not in staged}
    detail = paragraphs(
        section("Next", _follow_up(findings, checks), _measure(findings)),
        section("Tier", _kdigo_tier(tier), _model_tier(assessment, tier, clinician=clinician)),
        section("Kidney failure", _kfre(findings)),
        section("How sure", *_how_sure(findings)),
        section("Why", evidence.reasons(assessment) if clinician else None),
        evidence.values_table([*staged, *used, *filter(None, [findings.fell_from])], zone, notes),
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment),
    )
    summary = f"{name}{provisional}, tier {tier.tier}{floor}: {action}."
    return Card("ckd", "warning" if tier.tier == 4 or findings.fell_from else "info", summary, detail)


def _measure(findings: KidneyFindings) -> str | None:
    return f"Measure {_due(findings)}: there is no usable result of the last year." if findings.suggestions else None


def _due(findings: KidneyFindings) -> str:
    return listing([label(order.removeprefix("order-")) for order in findings.suggestions])


def _follow_up(findings: KidneyFindings, checks: str) -> str:
    if findings.may_be_acute:
        return f"Repeat the creatinine soon. If eGFR stays low for 3 months, check {checks}."
    if findings.chronic:
        return f"Check {checks}."
    return f"Repeat the abnormal test; CKD needs it to persist for 3 months. If it does, check {checks}."


def _kdigo_tier(tier: Tier) -> str:
    if tier.at_least:
        return f"KDIGO 2024: tier {tier.kdigo} or higher, since the results do not settle both stages."
    return f"KDIGO 2024: {kdigo.RISK_CATEGORIES[tier.kdigo]} risk, tier {tier.kdigo}."


def _model_tier(assessment: Assessment, tier: Tier, *, clinician: bool) -> str:
    if (score := assessment.score) is None:
        return f"The model gave no risk ({evidence.refusal(assessment)})."
    raises = ", which raises KDIGO's by one" if tier.tier > tier.kdigo else ""
    # A risk of death is for a conversation, not for a portal.
    risk = f"{percent(score.risk)} risk of {assessment.manifest.outcome}, " if clinician else ""
    return f"Model: {risk}tier {tier.model}{raises}."


def _kfre(findings: KidneyFindings) -> str | None:
    if findings.kfre_2y is None or findings.kfre_5y is None or findings.kfre_region is None:
        return None
    return (
        f"{percent(findings.kfre_2y)} in 2 years and {percent(findings.kfre_5y)} in 5 "
        f"(KFRE, {REGIONS[findings.kfre_region]} baseline)."
    )


def _how_sure(findings: KidneyFindings) -> list[str]:
    if findings.diagnosed:
        sentences = ["CKD is a recorded diagnosis."]
    elif findings.chronic:
        sentences = ["Chronicity is established: results have been abnormal for 3 months or more."]
    else:
        sentences = ["Chronicity is not established."]
    if findings.may_be_acute and not findings.fell_from:
        sentences.append("There is no creatinine from the year before to compare, so the fall in eGFR may be acute.")
    if findings.after_aki:
        sentences.append("Creatinine met the criteria for acute injury in the last 90 days.")
    if findings.in_hospital:
        sentences.append("The stage rests on a result drawn in hospital.")
    for result, stage in ((findings.egfr, findings.g), (findings.uacr, findings.a)):
        if result and result.span:
            sentences.append("The sex is unknown, so eGFR is a range.")
        if result and not stage:
            sentences.append(f"{label(result.analyte)} {amount(result)} does not settle the stage.")
    return sentences


def _tests_due(assessment: Assessment, findings: KidneyFindings, zone: tzinfo) -> Card:
    reason = "CKD" if findings.diagnosed else listing(findings.risk_factors)
    detail = paragraphs(
        section("Next", _measure(findings)),
        section("Why", f"The chart records {reason}, so eGFR and UACR are both due every year."),
        evidence.values_table([result for result in (findings.egfr, findings.uacr) if result], zone),
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment, by_rule=True),
    )
    return Card("kidneytests", "info", f"Yearly kidney check is due in {reason}: measure {_due(findings)}.", detail)

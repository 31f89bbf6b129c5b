"""The prompt for a goals-of-care conversation. Only a practitioner ever gets it."""

from math import log

from labcue.clinical import charlson
from labcue.model_store.selection import duration
from labcue.services.assessment import ModelAssessment
from labcue.services.cards import evidence
from labcue.services.cards.card import LONGEST_SUMMARY, Card, Course, lead, paragraphs, section
from labcue.services.cards.wording import listing, percent
from labcue.services.mortality.findings import MortalityFindings

START = "Consider a goals-of-care conversation: "
NEXT = "Ask what matters to the patient and who should decide for them. This is no reason to withhold any treatment."
TOO_LOW = "A model found this. Its figure is not given, as it is far too low in heart failure."


def is_too_low(assessment: ModelAssessment[MortalityFindings]) -> bool:
    """The heart failure that people report to NHANES is milder than a clinic's. A site's own model knows its own."""
    return assessment.findings.has_heart_failure and assessment.manifest.training.data.startswith("NHANES")


def mortality_cards(assessment: ModelAssessment[MortalityFindings]) -> list[Card]:
    if not assessment.plan.advice:
        return []
    findings = assessment.findings
    grades: dict[str, float] = dict.fromkeys(findings.serious_illnesses, 1)
    # The model never saw these illnesses, and its number would be too low.
    score = None if findings.serious_illnesses else assessment.score
    if score:
        is_low = is_too_low(assessment)
        ground = (
            f"the risk of {assessment.manifest.outcome} is {'raised' if is_low else f'about {percent(score.risk)}'}"
        )
        why = [TOO_LOW if is_low else "A model made this estimate.", evidence.reasons(assessment)]
        if "condition:dementia" not in assessment.manifest.by_name:
            why.append("It does not know dementia or frailty.")
        # A risk that has grown by half ends an override.
        grades["risk"] = log(score.risk, 1.5)
    else:
        first, *others = findings.serious_illnesses
        ground = f"the chart records {first}{', and more' if others else ''}"
        if len(whole := f"the chart records {listing(findings.serious_illnesses)}") <= LONGEST_SUMMARY - len(START) - 1:
            ground = whole
        why = ["This is a rule on diagnoses and admissions, after SPICT, and no prognosis."]
    is_cut = ground.endswith(", and more")
    detail = paragraphs(
        lead(NEXT, *why),
        f"The chart records {listing(findings.serious_illnesses)}." if is_cut else None,
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment, by_rule=not score),
    )
    summary = f"{START}{ground}."
    return [Card("goalsofcare", "info", summary, detail, grades, tuple(assessment.plan.advice), Course.CHRONIC)]


def background(assessment: ModelAssessment[MortalityFindings]) -> list[str]:
    sentences = (
        ["The model's figure is far too low in heart failure."] if assessment.score and is_too_low(assessment) else []
    )
    values, findings = assessment.selected.values, assessment.findings
    if findings.conditions is not None:
        names = listing([charlson.CHARLSON[name][0] for name in findings.conditions])
        since = f", by the diagnoses of {duration(span)}" if (span := assessment.manifest.lookback) else ""
        sentences.append(
            f"Charlson index {charlson.index(findings.conditions)}{f' ({names})' if names else ''}{since}."
        )
    if findings.unmapped_codes:
        sentences.append(f"Diagnoses with a code that labcue does not know: {findings.unmapped_codes}.")
    if "admissions" in values and "visits" in values:
        sentences.append(f"In the last year, admissions: {values['admissions']:g}; visits: {values['visits']:g}.")
    if findings.g and "dialysis" not in findings.serious_illnesses:
        sentences.append(f"eGFR is in stage {findings.g}.")
    return sentences

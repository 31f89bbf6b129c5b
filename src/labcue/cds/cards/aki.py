"""The card for acute kidney injury."""

from datetime import tzinfo

from labcue.cds.cards import advice, evidence
from labcue.cds.cards.card import Card, paragraphs, section
from labcue.cds.cards.wording import amount, number, with_unit
from labcue.clinical.aki import Injury
from labcue.clinical.kidney import KidneyFindings
from labcue.model_store.assessment import Assessment

# mg/dL. A further rise of this much ends an override.
WORSE = 0.5


def aki_card(assessment: Assessment, findings: KidneyFindings, injury: Injury, zone: tzinfo) -> Card:
    basis = (
        "the median of the year before, since the week before the rise has no result. The rise may have been slower."
        if injury.distant_baseline
        else "the lowest result in the 7 days before the rise."
    )
    steps = [
        "Look for the cause, review volume status and drugs, and repeat the creatinine.",
        *advice.reviews(assessment.plan),
    ]
    dialysis = "End-stage disease is recorded: on dialysis, such a rise is no injury." if findings.end_stage else None
    detail = paragraphs(
        section("Next", *steps),
        section("Why", f"KDIGO 2012 creatinine criteria. The baseline is {basis}"),
        section("How sure", dialysis, "Urine output is not read. CKD is not staged during an acute injury."),
        evidence.values_table(filter(None, [injury.creatinine, injury.peak]), zone),
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment, by_rule=True),
    )
    name = "Possible acute kidney injury (AKI)" if injury.possible else "Acute kidney injury (AKI)"
    stage = "possibly stage" if injury.distant_baseline and not injury.possible else "stage"
    peak = f" (peak {amount(injury.peak)})" if injury.peak else ""
    rise = f"creatinine {with_unit(injury.creatinine)}{peak}, up from {number(injury.baseline)}"
    grades = {
        "stage": injury.stage,
        "creatinine": injury.creatinine.value / WORSE,
        **{f"review {name}": 1 for name, _ in assessment.plan.reviews},
    }
    return Card("aki", "warning", f"{name}, {stage} {injury.stage}: {rise}.", detail, grades)

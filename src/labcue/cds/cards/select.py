"""The cards that an assessment calls for."""

from datetime import UTC, tzinfo

from labcue.cds.cards.card import Card
from labcue.cds.cards.kidney import kidney_cards
from labcue.cds.cards.not_assessed import not_assessed_cards
from labcue.cds.cards.sepsis import sepsis_cards
from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.sepsis import SepsisFindings
from labcue.errors import BundleError
from labcue.model_store.assessment import Assessment
from labcue.model_store.selection import Status


def cards_for(assessment: Assessment, zone: tzinfo | None, *, clinician: bool = True) -> list[Card]:
    zone = zone or UTC
    match findings := assessment.findings:
        case SepsisFindings():
            subject, cards = "Sepsis", sepsis_cards(assessment, findings, zone)
            applies = assessment.status is not Status.NOT_APPLICABLE
        case KidneyFindings():
            subject, cards = "Kidney function", kidney_cards(assessment, findings, zone, clinician=clinician)
            # After a transplant and in pregnancy, an unread creatinine could still hide an acute injury.
            applies = findings.silent not in ("died", "child", "dialysis")
        case _:
            raise BundleError(f"the model {assessment.manifest.name} names no rules, and so has no cards")
    return cards + not_assessed_cards(assessment, subject, zone) if applies else cards

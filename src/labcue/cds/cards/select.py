"""The cards that an assessment calls for, by who asks and when."""

from datetime import UTC, tzinfo

from msgspec.structs import replace

from labcue.cds.cards.card import Card, Course
from labcue.cds.cards.drafts import draft_cards
from labcue.cds.cards.generic import generic_cards
from labcue.cds.cards.kidney import kidney_cards
from labcue.cds.cards.mortality import mortality_cards
from labcue.cds.cards.not_assessed import not_assessed_cards
from labcue.cds.cards.sepsis import sepsis_cards
from labcue.cds.cards.urgent import urgent_cards
from labcue.clinical.kidney import KidneyFindings
from labcue.clinical.mortality import MortalityFindings
from labcue.clinical.plan import Plan
from labcue.clinical.sepsis import SepsisFindings
from labcue.model_store.assessment import Assessment
from labcue.model_store.selection import Status

ORDER_HOOKS = ("order-select", "order-sign")


def cards_for(
    assessment: Assessment, zone: tzinfo | None, *, clinician: bool = True, hook: str = "patient-view"
) -> list[Card]:
    if not clinician:
        # Orders and drug advice are for those who can weigh them.
        tests = [advice for advice in assessment.plan.advice if advice.name in ("order-egfr", "order-uacr")]
        cards = _standing(replace(assessment, plan=Plan(tests), next_tests=()), zone or UTC, clinician=False)
        cards = [card._replace(offers=()) for card in cards]
    else:
        cards = _standing(assessment, zone or UTC, clinician=True)
    if hook not in ORDER_HOOKS:
        return cards
    # While ordering, only what bears on the orders. At signing, only if they have to do with us at all.
    bears = (
        [card for card in cards if card.offers or card.course is Course.ACUTE]
        if hook == "order-select" or assessment.drafted
        else []
    )
    return draft_cards(assessment) + (bears or [card for card in cards if card.topic == "kidneyurgent"])


def _standing(assessment: Assessment, zone: tzinfo, *, clinician: bool) -> list[Card]:
    match findings := assessment.findings:
        case SepsisFindings():
            subject, cards = "Sepsis", sepsis_cards(assessment, findings, zone)
            applies = assessment.status is not Status.NOT_APPLICABLE
        case KidneyFindings():
            subject, cards = "Kidney function", urgent_cards(assessment, findings, zone, clinician=clinician)
            cards += kidney_cards(assessment, findings, zone, clinician=clinician)
            # After a transplant and in pregnancy, an unread creatinine could still hide an acute injury.
            applies = findings.silent not in ("died", "child", "dialysis")
        case MortalityFindings():
            return mortality_cards(assessment, findings, zone) if clinician else []
        case _ if not clinician:
            return []
        case _:
            subject, cards = assessment.manifest.title[:40], generic_cards(assessment, zone)
            applies = assessment.status is not Status.NOT_APPLICABLE
    return cards + not_assessed_cards(assessment, subject, zone) if applies else cards

"""The kidney service. Its rules run whether or not the model scores the patient."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from labcue.clinical import aki, drug_safety
from labcue.clinical.drug_table import RAS
from labcue.clinical.needs import Needs
from labcue.clinical.orders import ORDERS
from labcue.clinical.plan import Advice, Plan
from labcue.clinical.populations import is_living_adult
from labcue.clinical.snapshot import Snapshot
from labcue.json_object import Json
from labcue.model_store.bundle import Bundle
from labcue.model_store.prediction import Prediction
from labcue.services.assessment import ModelAssessment
from labcue.services.cards import drugs
from labcue.services.cards.card import Card, Course
from labcue.services.cards.not_assessed import Unread, model_not_assessed_cards, set_aside_cause, unread_results
from labcue.services.kidney import care_gaps, findings, next_test, record
from labcue.services.kidney.background import background
from labcue.services.kidney.ckd_cards import ckd_cards
from labcue.services.kidney.current_drugs import CurrentDrugsRule
from labcue.services.kidney.draft_cards import draft_cards
from labcue.services.kidney.findings import KidneyFindings
from labcue.services.kidney.graft import graft_cards
from labcue.services.kidney.injury import InjuryRule
from labcue.services.kidney.pregnancy import pregnancy_cards
from labcue.services.kidney.urgent_card import urgent_cards
from labcue.services.model_service import ModelService, Ruling
from labcue.services.service import CHART_HOOKS, ORDER_HOOKS, Grid, Setup, Viewer

KidneyAssessment = ModelAssessment[KidneyFindings]

SUBJECT = "Kidney function"
# The orders and the classes of drug at whose signing the cards of CKD care are shown too.
KIDNEY_CARE = frozenset({*ORDERS, *RAS, "metformin", "potassium_sparing"})


class Kidney(ModelService[KidneyFindings]):
    description = "Stages chronic kidney disease, offers missing care, and flags acute injury and unsafe drugs."
    hooks = CHART_HOOKS + ORDER_HOOKS
    bundled = Path(__file__).parent / "bundle"
    trends = ("hemoglobin", "creatinine", "egfr", "uacr", "potassium")
    columns = record.COLUMNS
    is_watched = is_swept = True

    def __init__(self, id: str, setup: Setup, bundle: Bundle) -> None:
        super().__init__(id, setup, bundle)
        self._injury, self._drugs = InjuryRule(setup.zone), CurrentDrugsRule(setup.zone)
        self.rules = [self._injury, self._drugs]

    def rule_needs(self) -> Needs:
        return findings.NEEDS | care_gaps.NEEDS | InjuryRule.needs

    def apply_rules(self, snapshot: Snapshot, prediction: Prediction) -> Ruling[KidneyFindings]:
        risk = prediction.score.risk if prediction.score else None
        found = findings.kidney_findings(snapshot, risk, self.setup.site.kfre_region)
        plan = care_gaps.kidney_plan(snapshot, found)
        if tests := next_test.next_tests(snapshot, found, self.bundle, prediction):
            found = dataclasses.replace(found, next_tests=tuple(tests))
            if tests[0].chance >= next_test.LIKELY and not found.hospice:
                care_gaps.offer(plan, snapshot, Advice(f"order-{tests[0].name}", "it may change the tier"))
        return Ruling(None, found, plan)

    def cards(self, assessment: KidneyAssessment, viewer: Viewer) -> list[Card]:
        if viewer.is_clinician:
            cards = self._chart_cards(assessment, is_clinician=True)
        else:
            cards = self._chart_cards(_without_treatment(assessment), is_clinician=False)
            cards = [card._replace(offers=()) for card in cards]
        if viewer.hook not in ORDER_HOOKS:
            return cards
        # While orders are picked, only the cards that bear on them show. At signing, only if a draft is one of ours.
        concerns_us = viewer.hook == "order-select" or assessment.snapshot.care.drafted & KIDNEY_CARE
        bearing = [card for card in cards if concerns_us and (card.offers or card.course is Course.ACUTE)]
        return draft_cards(assessment, self.setup.zone) + (
            bearing or [card for card in cards if card.topic == "kidneyurgent"]
        )

    def _chart_cards(self, assessment: KidneyAssessment, *, is_clinician: bool) -> list[Card]:
        found, zone = assessment.findings, self.setup.zone
        cards = urgent_cards(assessment, found, zone, clinician=is_clinician)
        injury = self._injury.judge(assessment.snapshot).cards(is_clinician=is_clinician)
        if is_clinician and (verdict := self._drugs.judge(assessment.snapshot)):
            cards += verdict.cards()
        cards += injury or [
            *graft_cards(assessment, found, zone),
            *pregnancy_cards(assessment, found, zone),
            *ckd_cards(assessment, found, zone),
        ]
        # After a transplant and in pregnancy, an unread creatinine could still hide an acute injury.
        if found.silent not in ("died", "child", "dialysis"):
            cards += model_not_assessed_cards(assessment, SUBJECT, zone)
        return cards

    def background(self, assessment: KidneyAssessment) -> list[str]:
        return background(assessment.findings)

    def states_risk(self, assessment: KidneyAssessment) -> bool:
        return not assessment.findings.injury

    def notice(self, snapshot: Snapshot) -> str | None:
        if (unread := unread_results(snapshot, ["creatinine"], aki.WEEK)) and not findings.silenced_by(snapshot):
            has_older = snapshot.latest("creatinine", aki.YEAR) is not None
            return Unread(SUBJECT, set_aside_cause(unread), has_older=has_older).summary
        return None

    def findings(self, assessment: KidneyAssessment) -> Json:
        return record.staging(assessment.findings) | {
            "baselines_left_out": _baselines_left_out(assessment.snapshot),
            "withheld": dict(assessment.plan.withheld),
            "drugs_to_review": _drugs_to_review(assessment.snapshot),
            "drugs_withheld": assessment.plan.no_drugs,
            "next_tests": dict(assessment.findings.next_tests),
        }

    def figures(self, assessment: KidneyAssessment) -> Json:
        return record.staging(assessment.findings) | {"why_no_kfre": record.why_no_kfre(assessment.findings)}

    def urgency(self, assessment: KidneyAssessment) -> float:
        """What cannot wait ranks first, then an injury by its stage, then any other warning, and then the tier."""
        found = assessment.findings
        warns = any(card.indicator == "warning" and card.topic != "ckd" for card in self.cards(assessment, Viewer()))
        rank = found.tier.tier if found.tier else 0
        rank = (
            9 if found.urgent else 5 + found.injury.stage if found.injury else 5 if warns or found.fell_from else rank
        )
        return rank + super().urgency(assessment)

    def category(self, assessment: KidneyAssessment) -> str | None:
        return f"tier {tier.tier}" if (tier := assessment.findings.tier) else None

    def grid(self, findings: Json) -> Grid | None:
        return record.heat_map(findings["g"], findings["a"]) if findings["g"] or findings["a"] else None


def _drugs_to_review(snapshot: Snapshot) -> Json:
    concerns = drug_safety.against_current_drugs(snapshot) if is_living_adult(snapshot) else []
    return {drugs.advice(concern): [reason.text for reason in concern.reasons] for concern in concerns}


def _baselines_left_out(snapshot: Snapshot) -> list[str]:
    return [result.source for result in aki.baselines(snapshot, 2 * aki.WEEK).lone_lows]


def _without_treatment(assessment: KidneyAssessment) -> KidneyAssessment:
    """Orders and drug advice are for those who can weigh them. A patient is told only of the yearly tests."""
    tests = [advice for advice in assessment.plan.advice if advice.name in ("order-egfr", "order-uacr")]
    return replace(assessment, plan=Plan(tests), findings=dataclasses.replace(assessment.findings, next_tests=()))

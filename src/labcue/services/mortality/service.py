"""The mortality service: a prompt to talk about goals of care. It raises no alert."""

from pathlib import Path

from labcue.clinical import charlson
from labcue.clinical.needs import Needs
from labcue.clinical.snapshot import Snapshot
from labcue.json_object import Json
from labcue.model_store.prediction import MODEL_FAILED, Prediction
from labcue.services.assessment import ModelAssessment
from labcue.services.cards.card import Card
from labcue.services.cards.not_assessed import model_not_assessed_cards
from labcue.services.model_service import ModelService, Ruling
from labcue.services.mortality.cards import background, is_too_low, mortality_cards
from labcue.services.mortality.findings import NEEDS, MortalityFindings, mortality_findings, mortality_plan
from labcue.services.service import Viewer


class Mortality(ModelService[MortalityFindings]):
    description = "Prompts a talk about goals of care in serious illness, or at a high risk of death within a year."
    bundled = Path(__file__).parent / "bundle"
    thresholds = ("elevated",)
    is_swept = True

    def rule_needs(self) -> Needs:
        return NEEDS

    def apply_rules(self, snapshot: Snapshot, prediction: Prediction) -> Ruling[MortalityFindings]:
        level = prediction.score.level if prediction.score else None
        findings = mortality_findings(snapshot, self.bundle.manifest.lookback)
        return Ruling(level, findings, mortality_plan(findings, flagged=level is not None))

    def cards(self, assessment: ModelAssessment[MortalityFindings], viewer: Viewer) -> list[Card]:
        if not viewer.is_clinician:
            return []
        cards = mortality_cards(assessment)
        if not (cards or assessment.findings.silent) and assessment.selected.refusal is MODEL_FAILED:
            return model_not_assessed_cards(assessment, self.title[:40], self.setup.zone)
        return cards

    def background(self, assessment: ModelAssessment[MortalityFindings]) -> list[str]:
        return background(assessment)

    def states_risk(self, assessment: ModelAssessment[MortalityFindings]) -> bool:
        """The model never saw the serious illnesses, and its number would be too low."""
        return not (assessment.findings.serious_illnesses or is_too_low(assessment))

    def findings(self, assessment: ModelAssessment[MortalityFindings]) -> Json:
        found = assessment.findings
        return {
            **self.figures(assessment),
            "conditions": found.conditions,
            "unmapped_codes": found.unmapped_codes,
            "g": found.g,
            "serious_illnesses": found.serious_illnesses,
            "silent": found.silent,
        }

    def figures(self, assessment: ModelAssessment[MortalityFindings]) -> Json:
        conditions = assessment.findings.conditions
        return {"charlson": None if conditions is None else charlson.index(conditions)}

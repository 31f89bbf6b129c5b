"""The service of a site's own model. It has no rules, and words its card from the manifest alone."""

from labcue.clinical.plan import Plan
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.bundle import Bundle
from labcue.model_store.prediction import Prediction
from labcue.services.assessment import ModelAssessment
from labcue.services.cards import evidence
from labcue.services.cards.card import Card, Course, as_text, lead, paragraphs, section, shortened, topic_of
from labcue.services.cards.wording import capitalised, percent
from labcue.services.model_service import Ruling
from labcue.services.score_alerts import ScoreAlerts
from labcue.services.service import Setup, Viewer

MONTH_HOURS = 30 * 24


class SiteModel(ScoreAlerts[None]):
    def __init__(self, id: str, setup: Setup, bundle: Bundle) -> None:
        super().__init__(id, setup, bundle)
        self.description = f"Flags a raised risk of {bundle.manifest.outcome}."

    def apply_rules(self, snapshot: Snapshot, prediction: Prediction) -> Ruling[None]:
        return Ruling(prediction.score.level if prediction.score else None, None, Plan())

    def cards(self, assessment: ModelAssessment[None], viewer: Viewer) -> list[Card]:
        return super().cards(assessment, viewer) if viewer.is_clinician else []

    def alert_card(self, assessment: ModelAssessment[None]) -> Card:
        manifest, score = assessment.manifest, assessment.score
        assert score and score.level
        risk = capitalised(percent(score.risk))
        detail = paragraphs(
            lead(
                as_text(manifest.advice or ""),
                "This site's own model made this estimate.",
                evidence.reasons(assessment),
            ),
            evidence.values_table(assessment.selected.results.values(), self.setup.zone),
            evidence.trends(assessment),
            section("Note", *evidence.caveats(assessment)),
            evidence.provenance(assessment),
        )
        return Card(
            topic_of(manifest.name),
            "warning" if score.level == "high" else "info",
            shortened(f"{manifest.title}: {score.level}. {risk} risk of {manifest.outcome}. Review the patient."),
            detail,
            {},
            course=Course.ACUTE if manifest.horizon_hours <= MONTH_HOURS else Course.CHRONIC,
        )

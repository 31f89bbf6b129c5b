"""Alerts from a model: a service whose score, once it reaches a threshold, is both a card and an alert."""

from abc import abstractmethod
from datetime import datetime
from math import log2

from msgspec.structs import replace

from labcue.clinical.alerts import Grades, Timing
from labcue.clinical.analytes import ANALYTES, LABORATORY
from labcue.clinical.chart import Chart
from labcue.clinical.plan import Plan
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.needs import input_needs
from labcue.model_store.prediction import MODEL_FAILED
from labcue.model_store.selection import Status
from labcue.services.alert_rule import AlertRule, Verdict
from labcue.services.assessment import Findings, ModelAssessment
from labcue.services.cards.card import Card
from labcue.services.cards.not_assessed import model_not_assessed_cards
from labcue.services.cards.wording import capitalised, label, listing
from labcue.services.model_service import ModelService
from labcue.services.service import Setup, Viewer


class ScoreAlerts(ModelService[Findings]):
    def __init__(self, id: str, setup: Setup, bundle: Bundle) -> None:
        super().__init__(id, setup, bundle)
        # Without a required result, no result is news.
        self.rules = [ScoreRule(self)] if bundle.manifest.needed_results else []

    @property
    def subject(self) -> str:
        """What the worklist and a "not assessed" card call it."""
        return self.title

    @abstractmethod
    def alert_card(self, assessment: ModelAssessment[Findings]) -> Card:
        """Words an assessment that has a level."""

    def grades(self, assessment: ModelAssessment[Findings]) -> Grades:
        """A score that has doubled is worse."""
        return {"score": log2(max(assessment.score.adjusted, 1e-12))} if assessment.score else {}

    def verdict(self, assessment: ModelAssessment[Findings]) -> Verdict | None:
        if assessment.selected.refusal is MODEL_FAILED:
            return Verdict(0, failure=MODEL_FAILED.reason)
        if assessment.score is None:
            return None
        rank, risk = RANK[assessment.level], assessment.score.risk
        grades = self.grades(assessment) if rank else {}
        return Verdict(rank, _evidence(assessment), lambda _: self.alert_card(assessment), grades, risk=risk)

    def cards(self, assessment: ModelAssessment[Findings], viewer: Viewer) -> list[Card]:
        if not viewer.is_clinician:
            # Orders are for those who can weigh them.
            assessment = replace(assessment, plan=Plan())
        verdict = self.verdict(assessment)
        return [*(verdict.cards() if verdict else []), *self.unjudged_cards(assessment)]

    def unjudged_cards(self, assessment: ModelAssessment[Findings]) -> list[Card]:
        """The cards that say what the model could not judge. They raise no alert."""
        if assessment.status is Status.NOT_APPLICABLE:
            return []
        return model_not_assessed_cards(assessment, self.subject[:40], self.setup.zone)

    def notice(self, snapshot: Snapshot) -> str | None:
        assessment = self.assess(snapshot, explain=False)
        if cards := self.unjudged_cards(assessment):
            return cards[0].summary
        draw = assessment.manifest.same_draw
        lacking = [label(name) for name in draw if name in assessment.selected.missing]
        # A hemoglobin alone is a test of its own. Most of a count is one whose rest is lost or has no mapped code.
        if assessment.status is Status.ABSTAINED and assessment.level != "high" and 0 < len(lacking) < len(draw) / 2:
            return f"{self.subject} not assessed: the draw lacks {listing(lacking)}."
        return None


class ScoreRule(AlertRule):
    levels = ("elevated", "high")
    pages_from = 2

    def __init__(self, service: ScoreAlerts) -> None:
        self._service, manifest = service, service.bundle.manifest
        self.id, self.version, self.needs = service.id, service.version, service.needs
        self.title, self.outcome = service.subject, capitalised(manifest.outcome)
        self.triggers = {*input_needs(manifest).parts, *service.needs.essential}
        vitals = [name for name in input_needs(manifest).analytes if ANALYTES[name].category != LABORATORY]
        # Any reading of a vital sign that the model takes can change its score.
        self.vital_signs = {**self.vital_signs, **dict.fromkeys(vitals, bool)}
        self.timing = Timing(min([Timing().stands_for, *(spec.max_age for spec in manifest.needed_results)]))

    def judge(self, snapshot: Snapshot) -> Verdict | None:
        """The reasons are worked out only for a card that is shown."""
        service = self._service
        verdict = service.verdict(service.assess(snapshot, explain=False))
        return verdict and verdict._replace(card=lambda _: service.alert_card(service.assess(snapshot)))

    def moments(self, chart: Chart, now: datetime) -> set[datetime]:
        optional = self._service.bundle.manifest.optional_results
        return {*self._service.moments(chart, now), *(r.known for s in optional for r in chart.results.get(s.name, ()))}


def _evidence(assessment: ModelAssessment[Findings]) -> list[Result]:
    manifest, results = assessment.manifest, assessment.selected.results
    needed = [results[spec.name] for spec in manifest.needed_results if spec.name in results]
    optional = [results[spec.name] for spec in manifest.optional_results if spec.name in results]
    return [*sorted(needed, key=lambda result: result.time, reverse=True), *optional]

"""A service that stands on a model bundle."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import ClassVar, Generic, NamedTuple, Self

from labcue.clinical.chart import Chart
from labcue.clinical.needs import DIAGNOSES_AND_STAYS, Needs
from labcue.clinical.plan import Plan
from labcue.clinical.snapshot import Snapshot
from labcue.errors import BundleError
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.manifest import Level
from labcue.model_store.moments import moments
from labcue.model_store.needs import model_needs
from labcue.model_store.prediction import Prediction, piecemeal_results, predict
from labcue.model_store.unusable import unusable_results
from labcue.services.assessment import Findings, ModelAssessment
from labcue.services.service import Service, Setup


class Ruling(NamedTuple, Generic[Findings]):
    """What a service's rules make of a chart and of its model's score."""

    # The score's level, unless a rule holds it back.
    level: Level | None
    findings: Findings
    plan: Plan
    # A level that a rule reaches by itself. The higher of the two counts.
    rule_level: Level | None = None


class ModelService(Service[ModelAssessment[Findings]]):
    bundle: Bundle
    # The folder of the bundle that labcue comes with.
    bundled: ClassVar[Path | None] = None
    # The thresholds that its cards need a bundle to have. With None, any will do.
    thresholds: ClassVar[tuple[Level, ...] | None] = None

    def __init__(self, id: str, setup: Setup, bundle: Bundle) -> None:
        super().__init__(id, setup)
        manifest = bundle.manifest
        if self.thresholds is not None and tuple(t.level for t in manifest.thresholds) != self.thresholds:
            raise BundleError(f"{bundle.path}: a {id} model has these thresholds: {', '.join(self.thresholds)}")
        self.bundle, self.name, self.version, self.title = bundle, manifest.name, manifest.version, manifest.title
        self.needs = model_needs(manifest) | self.rule_needs() | DIAGNOSES_AND_STAYS
        self._analytes = frozenset(self.needs.analytes)
        self._essential = self.needs.essential & self._analytes

    def with_bundle(self, bundle: Bundle) -> Self:
        return type(self)(self.id, self.setup, bundle)

    def rule_needs(self) -> Needs:
        """What its rules read, beside what the model does."""
        return Needs()

    @abstractmethod
    def apply_rules(self, snapshot: Snapshot, prediction: Prediction) -> Ruling[Findings]:
        """It is called also where the model abstains or does not apply."""

    def moments(self, chart: Chart, now: datetime) -> list[datetime]:
        return moments(chart, self.bundle.manifest, now)

    def assess_all(self, snapshots: Sequence[Snapshot], *, explain: bool) -> Iterator[ModelAssessment[Findings]]:
        bundle, manifest = self.bundle, self.bundle.manifest
        predictions = predict(bundle, snapshots, explain=explain)
        for snapshot, prediction in zip(snapshots, predictions, strict=True):
            level, findings, plan, rule_level = self.apply_rules(snapshot, prediction)
            yield ModelAssessment(
                snapshot=snapshot,
                bundle=bundle,
                selected=prediction.selected,
                score=prediction.score,
                why=prediction.why,
                level=max(level, rule_level, key=RANK.__getitem__),
                model_level=level,
                findings=findings,
                plan=plan,
                set_aside=snapshot.set_aside(self._analytes, manifest.max_age),
                unusable=unusable_results(snapshot, manifest, prediction.selected),
                piecemeal=piecemeal_results(bundle, snapshot, prediction),
                is_withheld=not self._essential.isdisjoint(snapshot.unknown),
                lacks_age=snapshot.age is None and self._has_essential_result(snapshot),
            )

    def _has_essential_result(self, snapshot: Snapshot) -> bool:
        spans, max_age = self.needs.parts, self.bundle.manifest.max_age
        return any(snapshot.latest(name, min(spans[name], max_age)) for name in self._essential)

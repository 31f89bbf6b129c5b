"""A model for any subset of labs: fitted on blanked copies, recalibrated, and measured on each subset."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from labcue.connectors.cohort.workers import Progress
from labcue.training import learner
from labcue.training.arrays import Floats, Ints
from labcue.training.blanking import keeping, with_blanked_copies
from labcue.training.cohort import Cohort
from labcue.training.folds import folds_by_patient, run_all

COPIES, FOLDS, INNER_FOLDS = 4, 5, 3


@dataclass(frozen=True)
class SubsetLearner:
    columns: list[str]
    # The inputs that come and go together, each with its chance of being blanked.
    panels: Mapping[tuple[str, ...], float]
    design: learner.Design
    # The risk at which the calibration line may bend.
    knee_risk: float

    @property
    def directions(self) -> dict[str, int]:
        return dict(zip(self.columns, self.design.directions, strict=True))

    @property
    def description(self) -> str:
        return (
            f"Piecewise-linear logistic model averaged with XGBoost (depth {self.design.depth}), under monotone "
            f"constraints, on each row and {COPIES} copies with panels blanked; recalibrated on inner folds."
        )

    def fit(self, x: Floats, y: Floats, seed: int) -> learner.Model:
        rng = np.random.default_rng(seed)
        copies = with_blanked_copies(x, self.columns, self.panels, COPIES, rng)
        outcomes, weights = np.tile(y, COPIES + 1), np.full(len(copies), 1 / (COPIES + 1))
        fold = np.tile(folds_by_patient(np.arange(len(y)), y, INNER_FOLDS, rng), COPIES + 1)
        unseen = np.empty(len(copies))
        for k in range(INNER_FOLDS):
            inner = learner.fit(copies[fold != k], outcomes[fold != k], weights[fold != k], self.design, seed)
            unseen[fold == k] = inner.raw_logit(copies[fold == k])
        model = learner.fit(copies, outcomes, weights, self.design, seed)
        return learner.calibrated(model, unseen, outcomes, knee_risk=self.knee_risk)

    def cross_validate(self, cohort: Cohort, seed: int, progress: Progress) -> tuple[learner.Model, "HeldOut"]:
        """The model of all rows, and those of the folds."""
        x, y = cohort.x(self.columns), cohort.y
        fold = folds_by_patient(cohort.patients, y, FOLDS, np.random.default_rng(seed))
        jobs = [(x[fold != k], y[fold != k], seed) for k in range(FOLDS)]
        *fold_models, model = run_all(self.fit, [*jobs, (x, y, seed)], "Cross-validating and fitting", progress)
        return model, HeldOut(self.columns, x, fold, fold_models)


@dataclass(frozen=True)
class HeldOut:
    columns: list[str]
    x: Floats
    fold: Ints
    models: list[learner.Model]

    def risks(self, kept: list[str], **fixed: float) -> Floats:
        """Each row's, by the model that did not see it, from these inputs alone and any that are `fixed` for all."""
        visible = keeping(self.x, self.columns, kept)
        for name, value in fixed.items():
            visible[:, self.columns.index(name)] = value
        risk = np.empty(len(visible))
        for k, model in enumerate(self.models):
            risk[self.fold == k] = model.predict(visible[self.fold == k])
        return risk

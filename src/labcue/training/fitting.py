"""Fitting any learner: on blanked copies, tuned and calibrated on inner folds, and judged on outer ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Protocol, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from labcue.connectors.cohort.workers import Progress
from labcue.errors import InputError
from labcue.training import metrics
from labcue.training.arrays import Floats, Ints, Mask
from labcue.training.blanking import with_blanked_copies
from labcue.training.calibration import calibration
from labcue.training.folds import folds_by_patient, run_all
from labcue.training.learners.base import Calibrated, Learner, Rows, narrowed
from labcue.training.shares import Share

Split = tuple[Mask, Mask]

FOLDS, INNER_FOLDS, CONTROLS_PER_EVENT = 5, 3, 10


class Options(BaseModel):
    """A recipe's table `fitting`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    # How often each row is fitted again, with optional inputs blanked.
    copies: int = Field(2, ge=0, le=20)
    # Where the outcome is rare, a weighted sample of so many other rows loses nothing.
    controls: int = Field(15_000, ge=1000)
    # The risk at which the calibration line may bend.
    knee: Share | None = None
    # Each is a further column: the first of its inputs, divided by each of the others.
    ratios: list[Annotated[list[str], Field(min_length=2)]] = []


USUAL = Options()


@dataclass(frozen=True)
class Data:
    columns: list[str]
    x: Floats
    y: Floats
    weights: Floats
    patients: Ints
    directions: Mapping[str, int] = field(default_factory=dict)
    # The inputs that come and go together, each with its chance of being blanked.
    panels: Mapping[tuple[str, ...], float] = field(default_factory=dict)
    # What each row's markers add to its logit, if the model has any.
    shifts: Floats | None = None

    def where(self, rows: Mask) -> "Data":
        shifts = None if self.shifts is None else self.shifts[rows]
        return replace(
            self,
            x=self.x[rows],
            y=self.y[rows],
            weights=self.weights[rows],
            patients=self.patients[rows],
            shifts=shifts,
        )

    def only(self, columns: list[str]) -> "Data":
        panels = {panel: chance for panel, chance in self.panels.items() if set(panel) <= set(columns)}
        return replace(
            self, columns=columns, x=self.x[:, [self.columns.index(name) for name in columns]], panels=panels
        )

    def column(self, name: str) -> Floats:
        return self.x[:, self.columns.index(name)]

    def splits(self, seed: int, folds: int = FOLDS) -> list[Split]:
        """Each with the rows to fit, and those to judge."""
        fold = folds_by_patient(self.patients, self.y, folds, np.random.default_rng(seed))
        return [(fold != k, fold == k) for k in range(folds)]

    def thinned(self, controls: int, rng: np.random.Generator) -> "Data":
        known = self.where(self.weights > 0)
        events = known.y.sum()
        share = min(1, max(controls, CONTROLS_PER_EVENT * events) / max(1, len(known.y) - events))
        weights = known.weights / known.weights.mean() / np.where(known.y == 1, 1, share)
        return replace(known, weights=weights).where((known.y == 1) | (rng.random(len(known.y)) < share))

    def rows(self, seed: int, options: Options = USUAL) -> Rows:
        """The rows themselves come first, and then their blanked copies."""
        copies = options.copies if self.panels else 0
        x = with_blanked_copies(self.x, self.columns, self.panels, copies, np.random.default_rng(seed))
        directions = tuple(self.directions.get(name, 0) for name in self.columns)
        y, weights = np.tile(self.y, copies + 1), np.tile(self.weights, copies + 1) / (copies + 1)
        return Rows(narrowed(x), y, weights, directions, seed, self.ratios(options))

    def ratios(self, options: Options) -> tuple[tuple[int, ...], ...]:
        usable = [names for names in options.ratios if set(names) <= set(self.columns)]
        if zero := next((name for names in usable for name in names[1:] if (self.column(name) == 0).any()), None):
            raise InputError(f"fitting.ratios: {zero} can be 0, so nothing can be divided by it")
        return tuple(tuple(map(self.columns.index, names)) for names in usable)


class Predictor(Protocol):
    def predict(self, x: Floats) -> Floats: ...


P = TypeVar("P")


@dataclass(frozen=True)
class Trained:
    model: Calibrated
    settings: Mapping[str, object]
    # The rows that it was fitted to, each with its risk by an inner fold that did not see it.
    data: Data
    unseen: Floats

    def predict(self, x: Floats) -> Floats:
        return self.model.predict(x)

    @property
    def inner_auroc(self) -> float:
        return metrics.auroc(self.data.y, self.unseen, self.data.weights)


def fit(learner: Learner, data: Data, seed: int, options: Options = USUAL) -> Trained:
    data = data.thinned(options.controls, np.random.default_rng(seed))
    rows, count = data.rows(seed, options), len(data.y)
    unseen = np.empty((len(learner.grid), len(rows.y)))
    for _, judged in data.splits(seed, INNER_FOLDS):
        is_out = np.tile(judged, len(rows.y) // count)
        inner = rows._replace(x=rows.x[~is_out], y=rows.y[~is_out], weights=rows.weights[~is_out])
        for n, settings in enumerate(learner.grid):
            unseen[n, is_out] = learner.fit(inner, settings).raw(rows.x[is_out])
    best = int(np.argmax([metrics.auroc(rows.y, raw, rows.weights) for raw in unseen]))
    line = calibration(unseen[best], rows.y, rows.weights, options.knee)
    model = Calibrated(learner.fit(rows, learner.grid[best]), *line)
    return Trained(model, learner.grid[best], data, model.risks(unseen[best, :count]))


def fit_as_given(learner: Learner, data: Data, seed: int) -> Calibrated:
    """With its first settings, on every row and with no calibration, as a paper did."""
    return Calibrated(learner.fit(data.rows(seed), learner.grid[0]))


def fit_folds(
    methods: Mapping[str, Callable[[Data, int], P]],
    data: Data,
    splits: Sequence[Split],
    seed: int,
    progress: Progress,
    title: str,
) -> dict[str, list[P]]:
    """Every method on the same splits."""
    jobs = [(method, data.where(fitted), seed) for method in methods.values() for fitted, _ in splits]
    models = run_all(_call, jobs, title, progress)
    return {name: models[n * len(splits) : (n + 1) * len(splits)] for n, name in enumerate(methods)}


def _call(method: Callable[[Data, int], P], data: Data, seed: int) -> P:
    return method(data, seed)


def held_out(models: Sequence[Predictor], x: Floats, splits: Sequence[Split]) -> Floats:
    """Each row's risk by the model that did not see it. NaN for a row that no split judges."""
    risks = np.full(len(x), np.nan)
    for model, (_, judged) in zip(models, splits, strict=True):
        risks[judged] = model.predict(x[judged]) if judged.any() else np.nan
    return risks

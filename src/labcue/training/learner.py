"""The bundled models' learner: an additive curve model and shallow boosted trees, averaged on the logit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from xgboost import XGBRegressor

from labcue.training.additive import Additive, fit_additive
from labcue.training.arrays import Floats

# A further column: the first of these columns divided by each of the others.
Ratio = tuple[int, ...]


@dataclass(frozen=True)
class Design:
    # For each input: 1 if it may only raise the risk, -1 if only lower it, else 0.
    directions: tuple[int, ...]
    penalty: float
    trees: int
    depth: int
    min_child_weight: float
    ratios: tuple[Ratio, ...] = ()

    @property
    def all_directions(self) -> tuple[int, ...]:
        return self.directions + (0,) * len(self.ratios)


@dataclass(frozen=True)
class Calibration:
    """A line on the logit that may bend once, at the knee."""

    intercept: float = 0.0
    slope: float = 1.0
    bend: float = 0.0
    knee: float = 0.0

    def __call__(self, raw: Floats) -> Floats:
        return self.intercept + self.slope * raw + self.bend * np.maximum(raw - self.knee, 0)


@dataclass(frozen=True)
class Model:
    ratios: tuple[Ratio, ...]
    additive: Additive
    trees: XGBRegressor
    calibration: Calibration

    def raw_logit(self, x: Floats) -> Floats:
        wide = with_ratios(x, self.ratios)
        margin: Floats = self.trees.predict(wide, output_margin=True)
        return (self.additive.logit(wide) + margin) / 2

    def predict(self, x: Floats) -> Floats:
        return np.asarray(expit(self.calibration(self.raw_logit(x))))

    def splits(self) -> set[tuple[int, float]]:
        found = self.trees.get_booster().trees_to_dataframe().dropna(subset="Split")
        return {(int(name.removeprefix("f")), split) for name, split in zip(found.Feature, found.Split, strict=True)}


def with_ratios(x: Floats, ratios: Sequence[Ratio]) -> Floats:
    """In float32 and in the graph's order of operations, so that both fall on the same side of a split."""
    narrow = x.astype(np.float32)
    extra = [np.divide.reduce(narrow[:, list(ratio)], axis=1) for ratio in ratios]
    return np.column_stack([narrow, *extra]).astype(np.float64)


def fit_curves(x: Floats, y: Floats, weights: Floats, design: Design) -> Additive:
    wide = with_ratios(x, design.ratios)
    return fit_additive(wide, y, weights, directions=design.all_directions, penalty=design.penalty)


def fit(x: Floats, y: Floats, weights: Floats, design: Design, seed: int) -> Model:
    trees = XGBRegressor(
        objective="reg:logistic",
        base_score=float(np.average(y, weights=weights)),
        n_estimators=design.trees,
        max_depth=design.depth,
        min_child_weight=design.min_child_weight,
        monotone_constraints=design.all_directions,
        learning_rate=0.04,
        reg_lambda=5,
        subsample=0.6,
        colsample_bytree=0.7,
        random_state=seed,
        n_jobs=1,
    ).fit(with_ratios(x, design.ratios), y, sample_weight=weights)
    return Model(design.ratios, fit_curves(x, y, weights, design), trees, Calibration())


def calibrated(model: Model, raw: Floats, y: Floats, *, knee_risk: float) -> Model:
    """`raw` must be logits of rows that their model had not seen."""
    knee = float(logit(knee_risk))
    line = LogisticRegression(C=np.inf, tol=1e-8).fit(np.column_stack([raw, np.maximum(raw - knee, 0)]), y)
    slope, bend = map(float, line.coef_[0])
    # A line that bent downwards would put the sickest patients below the others.
    return replace(model, calibration=Calibration(float(line.intercept_[0]), slope, max(bend, -slope), knee))

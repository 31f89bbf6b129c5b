"""scikit-learn's learners. They get no NaN: a forest that takes one is exported wrongly, with no error."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from onnx import TensorProto
from scipy.special import logit
from skl2onnx import to_onnx
from sklearn.ensemble import AdaBoostClassifier, ExtraTreesRegressor, GradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from labcue.model_store.runtime import INPUT
from labcue.training.arrays import Floats, Ints
from labcue.training.graph import OPSETS, Builder
from labcue.training.learners.base import Rows, Settings, narrowed


@dataclass(frozen=True)
class Filling:
    """A missing value becomes the median, with a further column that says so. An extreme one is held at the range."""

    medians: Floats
    low: Floats
    high: Floats
    flagged: Ints

    @classmethod
    def of(cls, x: Floats, tail: float = 0) -> "Filling":
        seen = np.where(np.isnan(x).all(axis=0), 0, x)
        low, median, high = narrowed(np.nanquantile(seen, [tail, 0.5, 1 - tail], axis=0))
        # A rare yes must not be cut off.
        low, high = (
            np.where(low == median, np.nanmin(seen, axis=0), low),
            np.where(high == median, np.nanmax(seen, axis=0), high),
        )
        return cls(median, low, high, np.flatnonzero(np.isnan(x).any(axis=0)))

    def __call__(self, x: Floats) -> Floats:
        filled = np.clip(np.where(np.isnan(x), self.medians, x), self.low, self.high)
        return np.column_stack([filled, np.isnan(x[:, self.flagged])])

    def draw(self, g: Builder) -> str:
        is_missing = g.op("IsNaN", INPUT)
        filled = g.clipped(g.op("Where", is_missing, g.constant(self.medians), INPUT), self.low, self.high)
        if not len(self.flagged):
            return filled
        return g.op("Concat", filled, g.columns(g.op("Cast", is_missing, to=TensorProto.FLOAT), self.flagged), axis=1)


@dataclass(frozen=True)
class Scikit:
    filling: Filling
    model: Any
    # What is taken of the model: a classifier's margin or probability, or a regressor's value.
    output: Literal["margin", "probability", "value"]
    # Where that is a share, which may be 0 or 1: what is added to each side before its logit is taken.
    padding: float | None = None

    def raw(self, x: Floats) -> Floats:
        filled, model = self.filling(x), self.model
        if self.output == "probability":
            value = model.predict_proba(filled)[:, 1]
        else:
            value = model.predict(filled) if self.output == "value" else model.decision_function(filled)
        return np.asarray(value if self.padding is None else logit((value + self.padding) / (1 + 2 * self.padding)))

    def draw(self, g: Builder) -> str:
        example = np.zeros((1, len(self.filling.medians) + len(self.filling.flagged)), np.float32)
        options = {"value": {}, "probability": {"zipmap": False}, "margin": {"zipmap": False, "raw_scores": True}}
        last = self.model[-1] if isinstance(self.model, Pipeline) else self.model
        converted = to_onnx(
            self.model, example, "scikit", target_opset=OPSETS, options={id(last): options[self.output]}
        )
        value = g.embedded(converted, self.filling.draw(g))[-1]
        value = value if self.output == "value" else g.columns(value, [1])
        if self.padding is None:
            return value
        return g.op("Log", g.op("Div", g.line(value, self.padding, 1), g.line(value, 1 + self.padding, -1)))


def _linear(rows: Rows, model: Any, weights: Floats) -> tuple[Filling, Any]:
    filling, pipeline = Filling.of(rows.x, tail=0.005), make_pipeline(StandardScaler(), model)
    return filling, pipeline.fit(filling(rows.x), rows.y, **{f"{pipeline.steps[-1][0]}__sample_weight": weights})


def balanced(rows: Rows) -> Floats:
    share = np.average(rows.y, weights=rows.weights)
    return np.asarray(rows.weights * np.where(rows.y == 1, 0.5 / share, 0.5 / (1 - share)))


def logistic(rows: Rows, settings: Settings) -> Scikit:
    return Scikit(*_linear(rows, LogisticRegression(solver="newton-cholesky", **settings), rows.weights), "margin")


def ridge(rows: Rows, settings: Settings) -> Scikit:
    return Scikit(*_linear(rows, Ridge(**settings), balanced(rows)), "value")


def _forest(kind: Any, rows: Rows, settings: Settings) -> Scikit:
    """On a 0 and 1, a regression tree splits as a classification tree does."""
    options = {"n_estimators": 150, "max_features": "sqrt", "max_depth": 10, "random_state": rows.seed, **settings}
    filling = Filling.of(rows.x)
    model = kind(**options).fit(filling(rows.x), rows.y, sample_weight=rows.weights)
    return Scikit(filling, model, "value", padding=max(1e-3, float(np.average(rows.y, weights=rows.weights)) / 20))


def random_forest(rows: Rows, settings: Settings) -> Scikit:
    return _forest(RandomForestRegressor, rows, settings)


def extra_trees(rows: Rows, settings: Settings) -> Scikit:
    return _forest(ExtraTreesRegressor, rows, {"max_features": 0.5, **settings})


def adaboost(rows: Rows, settings: Settings) -> Scikit:
    filling = Filling.of(rows.x)
    model = AdaBoostClassifier(
        DecisionTreeClassifier(**settings), n_estimators=100, learning_rate=0.5, random_state=rows.seed
    )
    return Scikit(filling, model.fit(filling(rows.x), rows.y.astype(int), balanced(rows)), "probability", padding=0)


def gradient_boosting(rows: Rows, settings: Settings) -> Scikit:
    options = {
        "n_estimators": 200,
        "learning_rate": 0.03,
        "subsample": 0.5,
        "max_features": "sqrt",
        "min_samples_leaf": 20,
    }
    model, filling = GradientBoostingClassifier(random_state=rows.seed, **options | dict(settings)), Filling.of(rows.x)
    # Thinned controls weigh so much that a leaf of events would take a wild step.
    return Scikit(filling, model.fit(filling(rows.x), rows.y.astype(int)), "margin")

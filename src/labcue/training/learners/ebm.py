"""The explainable boosting machine: a table of scores for each input, and for a few pairs."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from labcue.model_store.runtime import INPUT
from labcue.training.arrays import Floats
from labcue.training.graph import Builder
from labcue.training.learners.base import Rows, Settings


@dataclass(frozen=True)
class Ebm:
    model: Any

    def raw(self, x: Floats) -> Floats:
        return np.asarray(self.model.decision_function(x))

    @property
    def cuts(self) -> set[tuple[int, float]]:
        return {(n, cut) for n, levels in enumerate(self.model.bins_) for cuts in levels for cut in cuts.tolist()}

    def draw(self, g: Builder) -> str:
        terms = [g.constant(self.model.intercept_)]
        for columns, scores in zip(self.model.term_features_, self.model.term_scores_, strict=True):
            place = g.constant(0)
            for column, size in zip(columns, scores.shape, strict=True):
                levels = self.model.bins_[column]
                bin = _bin(g, column, levels[min(len(levels), len(columns)) - 1])
                place = g.op("Add", g.op("Mul", place, g.constant(size)), bin)
            terms.append(g.op("Gather", g.constant(scores.ravel()), g.op("Cast", place, to=TensorProto.INT64)))
        return g.op("Sum", *terms)


def _bin(g: Builder, column: int, cuts: Floats) -> str:
    """0 for a missing value, else one more than the cuts that it reaches. Those are rounded up to float32."""
    narrow = cuts.astype(np.float32)
    edges = np.where(narrow < cuts, np.nextafter(narrow, np.float32(np.inf)), narrow)
    reached = g.op("GreaterOrEqual", g.columns(INPUT, [column]), g.constant([-np.inf, *edges]))
    return g.row_sums(g.op("Cast", reached, to=TensorProto.FLOAT))


def ebm(rows: Rows, settings: Settings) -> Ebm:
    from interpret.glassbox import ExplainableBoostingClassifier

    options = {"outer_bags": 2, "max_rounds": 300, "learning_rate": 0.03, "max_bins": 32, "max_interaction_bins": 8}
    options |= {"smoothing_rounds": 50, "interaction_smoothing_rounds": 20, "early_stopping_rounds": 30}
    model = ExplainableBoostingClassifier(
        feature_types=["continuous"] * rows.x.shape[1], random_state=rows.seed, n_jobs=1, **options | dict(settings)
    )
    with warnings.catch_warnings():
        # That its own plots do not show missing values.
        warnings.simplefilter("ignore", UserWarning)
        return Ebm(model.fit(rows.x, rows.y.astype(int), rows.weights))

"""Piecewise-linear curves beside boosted trees: averaged with them, or on top of trees that imitate a teacher."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from xgboost import XGBRegressor

from labcue.model_store.runtime import INPUT
from labcue.training.additive import Additive, fit_additive
from labcue.training.arrays import Floats
from labcue.training.calibration import calibration
from labcue.training.graph import Builder
from labcue.training.learners.base import Rows, Settings
from labcue.training.learners.boosters import Xgboost, xgboost

Ratios = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Blend:
    ratios: Ratios
    curves: Additive
    trees: Xgboost
    curves_weight: float
    trees_weight: float

    def raw(self, x: Floats) -> Floats:
        wide = with_ratios(x, self.ratios)
        return self.curves_weight * self.curves.logit(wide) + self.trees_weight * self.trees.raw(wide)

    def draw(self, g: Builder) -> str:
        wide = INPUT
        for first, *others in self.ratios:
            ratio = g.columns(INPUT, [first])
            for other in others:
                ratio = g.op("Div", ratio, g.columns(INPUT, [other]))
            wide = g.op("Concat", wide, ratio, axis=1)
        curves, trees = self.curves.draw(g, wide), self.trees.draw(g, wide)
        return g.op("Add", g.line(curves, 0, self.curves_weight), g.line(trees, 0, self.trees_weight))


def blend(rows: Rows, settings: Settings) -> Blend:
    wide = _widened(rows)
    options = {"max_depth": settings["depth"], "min_child_weight": settings.get("min_child_weight", 3)}
    trees = xgboost(wide, options | {"learning_rate": 0.04, "reg_lambda": 5, "subsample": 0.6})
    curves = fit_additive(wide.x, wide.y, wide.weights, directions=wide.directions, penalty=settings["penalty"])
    return Blend(rows.ratios, curves, trees, 0.5, 0.5)


def imitate(x: Floats, log_odds: Floats, ratios: Ratios) -> Xgboost:
    """Fits trees to a teacher's scores. They see no outcome."""
    model = XGBRegressor(n_estimators=200, max_depth=5, learning_rate=0.1, base_score=float(log_odds.mean()), n_jobs=1)
    return Xgboost(model.fit(with_ratios(x, ratios), log_odds))


def on_top_of(student: Xgboost, rows: Rows, settings: Settings) -> Blend:
    """The curves learn only what the outcomes say against the student."""
    wide = _widened(rows)
    intercept, slope, *_ = calibration(raw := student.raw(wide.x), wide.y, wide.weights)
    fit = {"directions": wide.directions, "penalty": settings["penalty"], "offset": intercept + slope * raw}
    curves = fit_additive(wide.x, wide.y, wide.weights, **fit)
    return Blend(rows.ratios, replace(curves, intercept=curves.intercept + intercept), student, 1, slope)


def with_ratios(x: Floats, ratios: Ratios) -> Floats:
    """In float32 and in the graph's order of operations, so that both fall on the same side of a split."""
    narrow = x.astype(np.float32)
    extra = [np.divide.reduce(narrow[:, list(ratio)], axis=1) for ratio in ratios]
    return np.column_stack([narrow, *extra]).astype(np.float64)


def _widened(rows: Rows) -> Rows:
    return rows._replace(x=with_ratios(rows.x, rows.ratios), directions=rows.directions + (0,) * len(rows.ratios))

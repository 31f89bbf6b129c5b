"""What a learner is, and the model that comes of one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from labcue.training.arrays import Floats
from labcue.training.graph import Builder

Settings = Mapping[str, Any]

# Beyond these a float32 risk is 0 or 1.
LOWEST_LOGIT, HIGHEST_LOGIT = -25, 15


class Rows(NamedTuple):
    # With NaN for a missing value, and rounded to float32 as a graph gets it.
    x: Floats
    y: Floats
    weights: Floats
    # For each column: 1 if it may only raise the risk, -1 if only lower it, else 0. Not every learner can keep to that.
    directions: tuple[int, ...]
    seed: int
    # Further columns for `blend` and a teacher's student: the first of these columns, divided by each of the others.
    ratios: tuple[tuple[int, ...], ...] = ()


class Scorer(Protocol):
    def raw(self, x: Floats) -> Floats:
        """Higher is riskier, on about the scale of a logit."""

    def draw(self, g: Builder) -> str:
        """The same, as a tensor of one column."""


class Learner(NamedTuple):
    title: str
    fit: Callable[[Rows, Settings], Scorer]
    # The settings among which the inner folds choose.
    grid: Sequence[Settings]


def narrowed(x: Floats) -> Floats:
    return x.astype(np.float32).astype(np.float64)


@dataclass(frozen=True)
class Calibrated:
    scorer: Scorer
    intercept: float = 0.0
    slope: float = 1.0
    # Above the knee, this is added to the slope.
    bend: float = 0.0
    knee: float = 0.0

    def risks(self, raw: Floats) -> Floats:
        line = self.intercept + self.slope * raw + self.bend * np.maximum(raw - self.knee, 0)
        return np.asarray(expit(np.clip(line, LOWEST_LOGIT, HIGHEST_LOGIT)))

    def predict(self, x: Floats) -> Floats:
        return self.risks(self.scorer.raw(narrowed(x)))

    def to_onnx(self, columns: int) -> bytes:
        g = Builder()
        logit = g.line(raw := self.scorer.draw(g), self.intercept, self.slope)
        if self.bend:
            logit = g.op("Add", logit, g.line(g.op("Relu", g.line(raw, -self.knee, 1)), 0, self.bend))
        return g.finished(g.clipped(logit, LOWEST_LOGIT, HIGHEST_LOGIT), columns)

    def splits(self) -> set[tuple[int, float]]:
        self.scorer.draw(g := Builder())
        return g.splits() | getattr(self.scorer, "cuts", set())

"""An index, w0 + sum of w * x ** p over markers scaled to 0..1, and the losses that it is fitted by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from labcue.model_store.runtime import INPUT
from labcue.training.arrays import Floats, Mask
from labcue.training.graph import Builder
from labcue.training.learners.base import narrowed

WEIGHTS, POWERS = (-2.0, 2.0), (0.1, 5.0)
EPSILON = 1e-8
OUTLIER_LEVEL = 0.95


@dataclass(frozen=True)
class Index:
    # The markers' range in training, as float32.
    low: Floats
    span: Floats
    constant: float
    weights: Floats
    powers: Floats

    def scaled(self, x: Floats) -> Floats:
        """A value beyond the range counts as its end: a fractional power of a negative number is none."""
        return np.clip((x - self.low) / self.span, 0, 1)

    def terms(self, x: Floats) -> Floats:
        return np.asarray(self.weights * self.scaled(x) ** self.powers)

    def raw(self, x: Floats) -> Floats:
        return np.asarray(self.constant + self.terms(x).sum(axis=1))

    def draw(self, g: Builder) -> str:
        scaled = g.clipped(g.op("Div", g.op("Sub", INPUT, g.constant(self.low)), g.constant(self.span)), 0, 1)
        terms = g.op("Mul", g.op("Pow", scaled, g.constant(self.powers)), g.constant(self.weights))
        return g.op("Add", g.row_sums(terms), g.constant(self.constant))

    def with_parameters(self, theta: Floats) -> "Index":
        """The constant, the weights and, unless it is linear, the powers."""
        count = len(self.low)
        powers = theta[count + 1 :] if len(theta) > count + 1 else np.ones(count)
        return Index(self.low, self.span, float(theta[0]), theta[1 : count + 1], powers)

    def written(self, names: list[str]) -> str:
        parts = [
            f"{'-' if w < 0 else '+'} {abs(w):.4g} * {name}{'' if p == 1 else f'^{p:.3g}'}"
            for name, w, p in zip(names, self.weights, self.powers, strict=True)
        ]
        return " ".join([f"{self.constant:.4g}", *parts])


def blank(x: Floats) -> Index:
    """A z-score and then min-max, as in the paper, come to min-max alone."""
    # Rounded outwards, since the ends are printed, and each would be one patient's value.
    step = 10 ** (np.floor(np.log10(np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1))) - 1)
    low, high = np.floor(x.min(axis=0) / step) * step, (np.floor(x.max(axis=0) / step) + 1) * step
    return Index(narrowed(low), narrowed(high - low), 0.0, np.zeros(len(low)), np.ones(len(low)))


def inliers(x: Floats) -> Mask:
    """By the jackknife distance: Mahalanobis's from all other rows, which is never the smaller of the two."""
    count, centred = len(x), (x - x.mean(axis=0)) / np.where(x.std(axis=0) > 0, x.std(axis=0), 1)
    squared = np.einsum("ij,jk,ik->i", centred, np.linalg.pinv(np.atleast_2d(np.cov(centred.T))), centred)
    rest = np.maximum(1 - count * squared / (count - 1) ** 2, EPSILON)
    return np.asarray(
        (count - 2) * count**2 / (count - 1) ** 3 * squared / rest <= stats.chi2.ppf(OUTLIER_LEVEL, x.shape[1])
    )


def medad(error: Floats) -> float:
    return float(np.median(abs(error)))


def smae(error: Floats) -> float:
    return float(np.mean(error * np.tanh(error / 2)))


def prmlse(error: Floats) -> float:
    return float(np.exp(np.sqrt(np.mean(np.log(abs(error) + EPSILON) ** 2))))


def log_loss(index: Floats, y: Floats) -> float:
    """On a scale where the index is near the probability between 0 and 1."""
    logit = 4 * index - 2
    return float((np.logaddexp(0, logit) - y * logit).sum() / len(y))


def robust_loss(index: Floats, y: Floats) -> float:
    return (medad(y - index) + smae(y - index)) / 2


def paper_loss(index: Floats, y: Floats) -> float:
    """As we reconstruct it. Its third part is least at an error of 1, so it punishes a good fit."""
    return (medad(y - index) + smae(y - index) + prmlse(y - index)) / 3


LOSSES: dict[str, Callable[[Floats, Floats], float]] = {"log": log_loss, "robust": robust_loss, "paper": paper_loss}

"""The five indices of a set of rows, and their vote. No prediction sees an outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from labcue.training import metrics
from labcue.training.arrays import Floats, Mask
from labcue.training.calibration import calibration
from labcue.training.fitting import Data
from labcue.training.index import formula, search
from labcue.training.index.formula import Index
from labcue.training.index.importance import importance_weights, mcc
from labcue.training.learners.base import Calibrated, narrowed

KINDS = (
    "linear, by metaheuristic search",
    "with powers, by metaheuristic search",
    "linear, by deterministic search",
    "with powers, by deterministic search",
    "linear, by importance",
)
# The searches see a sample of this many rows.
MAX_ROWS = 1500
FEWEST_KEPT = 6


@dataclass(frozen=True)
class Options:
    loss: str = "log"
    evaluations: int = 1000
    keep_outliers: bool = False
    # The share of training rows at or below an index's cut. None for the cut with the best correlation.
    percentile: float | None = None


@dataclass(frozen=True)
class Indices:
    indices: list[Index]
    found_by: list[str]
    # Of each on the training rows.
    means: Floats
    spreads: Floats
    cuts: Floats
    quartiles: Floats
    outliers: int

    def values(self, x: Floats) -> Floats:
        return np.column_stack([index.raw(narrowed(x)) for index in self.indices])

    def standard(self, x: Floats) -> Floats:
        """So that the indices of different folds can be pooled."""
        return np.asarray((self.values(x) - self.means) / self.spreads)

    def flags(self, x: Floats) -> Mask:
        return np.asarray(self.values(x) > self.cuts)


def fit_indices(options: Options, data: Data, seed: int) -> Indices:
    rng, every = np.random.default_rng(seed), narrowed(data.x)
    kept = np.ones(len(every), bool) if options.keep_outliers else formula.inliers(every)
    # Where the outliers are the patients, nothing would be left to find.
    if min(data.y[kept].sum(), (1 - data.y[kept]).sum()) < FEWEST_KEPT:
        kept = np.ones(len(every), bool)
    rows = _sampled(replace(data, x=every).where(kept), rng)
    blank, count = formula.blank(every[kept]), every.shape[1]
    scaled, loss_of = blank.scaled(rows.x), formula.LOSSES[options.loss]
    logs = np.log(np.maximum(scaled, 1e-300))

    def loss(theta: Floats) -> float:
        terms = np.exp(logs * theta[count + 1 :]) if len(theta) > count + 1 else scaled
        return loss_of(theta[0] + terms @ theta[1 : count + 1], rows.y)

    bests = []
    for powers in (0, count):
        low, high = np.array([formula.WEIGHTS] * (count + 1) + [formula.POWERS] * powers).T
        earlier = search.metaheuristic(loss, low, high, options.evaluations, seed)
        bests.append((earlier[0], search.deterministic(loss, low, high, earlier, options.evaluations, seed)[0]))
    found = [pair[kind] for kind in (0, 1) for pair in bests]
    weights, classifier = importance_weights(scaled, rows.y, rows.patients, seed)
    indices = [
        *(blank.with_parameters(narrowed(one.theta)) for one in found),
        replace(blank, weights=narrowed(weights)),
    ]

    values = np.column_stack([index.raw(every) for index in indices])
    return Indices(
        indices,
        [*(one.name for one in found), classifier],
        values.mean(axis=0),
        np.where(values.std(axis=0) > 1e-9, values.std(axis=0), 1),
        np.array([_cut(column, data, options.percentile) for column in values.T]),
        np.quantile(values, [0.25, 0.5, 0.75], axis=0),
        int((~kept).sum()),
    )


def _sampled(data: Data, rng: np.random.Generator) -> Data:
    """Of a large cohort, as many of each class as there is room for. The calibration restores their shares."""
    cases, others = (rng.permutation(np.flatnonzero(data.y == label)) for label in (1, 0))
    room = max(MAX_ROWS // 2, MAX_ROWS - min(len(cases), len(others)))
    return data.where(np.isin(np.arange(len(data.y)), [*cases[:room], *others[:room]]))


def _cut(values: Floats, data: Data, percentile: float | None) -> float:
    if percentile:
        return float(np.quantile(values, percentile))
    candidates = np.quantile(values, np.linspace(0.05, 0.99, 48))
    return float(max(candidates, key=lambda cut: mcc(data.y, values > cut, data.weights)))


@dataclass(frozen=True)
class Ensemble:
    fitted: Indices
    # Each from rows that their indices had not seen: the vote's weights, the best index, and each one's calibration.
    votes: Floats
    best: int
    models: list[Calibrated]

    @classmethod
    def of(cls, fitted: Indices, inner: Sequence[tuple[Indices, Data]]) -> "Ensemble":
        """`inner` has parts of the training rows, each with the indices of the other parts."""
        y, weights = (np.concatenate([getattr(part, name) for _, part in inner]) for name in ("y", "weights"))
        standard = np.vstack([indices.standard(part.x) for indices, part in inner])
        flags = np.vstack([indices.flags(part.x) for indices, part in inner])
        models = []
        for index, values, mean, spread in zip(fitted.indices, standard.T, fitted.means, fitted.spreads, strict=True):
            intercept, slope, *_ = calibration(values, y, weights)
            models.append(Calibrated(index, intercept - slope * mean / spread, slope / spread))
        votes = np.array([max(0, mcc(y, column, weights)) for column in flags.T])
        return cls(fitted, votes, int(np.argmax([metrics.auroc(y, values, weights) for values in standard.T])), models)

    def predict(self, x: Floats) -> Floats:
        return self.models[self.best].predict(x)

    def vote(self, x: Floats) -> Floats:
        """1 or 0, and NaN where it abstains: on a tie, or if no index is better than chance."""
        lead = (2 * self.fitted.flags(x) - 1) @ self.votes
        return np.where(abs(lead) < 1e-12, np.nan, lead > 0)

    def band(self, x: Floats) -> Floats:
        """From 0 to 3, by the quartiles of the best index in training."""
        return np.searchsorted(self.fitted.quartiles[:, self.best], self.fitted.values(x)[:, self.best]).astype(
            np.float64
        )

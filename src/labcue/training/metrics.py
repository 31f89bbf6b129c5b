"""Discrimination and calibration, with intervals that resample patients."""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from labcue.model_store.manifest import Estimate, Evaluation
from labcue.training.arrays import Floats, Ints

RESAMPLES = 500

# Of outcomes, scores and row weights.
Metric = Callable[[Floats, Floats, Floats], float]


def auroc(y: Floats, score: Floats, weights: Floats) -> float:
    return float(roc_auc_score(y, score, sample_weight=weights))


def calibration_slope(y: Floats, risk: Floats, weights: Floats) -> float:
    line = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
    return float(line.fit(logit(risk)[:, None], y, sample_weight=weights).coef_[0, 0])


def observed_expected(y: Floats, risk: Floats, weights: Floats) -> float:
    return float(weights @ y / (weights @ risk))


def sensitivity(y: Floats, flagged: Floats, weights: Floats) -> float:
    return float(np.average(flagged, weights=weights * y))


def ppv(y: Floats, flagged: Floats, weights: Floats) -> float:
    return float(np.average(y, weights=weights * flagged))


def flag_rate(y: Floats, flagged: Floats, weights: Floats) -> float:
    return float(np.average(flagged, weights=weights))


RANKING: dict[str, Metric] = {"auroc": auroc}
RISK = RANKING | {"calibration_slope": calibration_slope, "observed_expected": observed_expected}
FLAGS: dict[str, Metric] = {"flag_rate": flag_rate, "sensitivity": sensitivity, "ppv": ppv}


def evaluate(
    name: str, title: str, metrics: Mapping[str, Metric], y: Floats, scores: Floats, patients: Ints, seed: int
) -> Evaluation:
    """`scores` has a row for each repeat of cross-validation; a figure is the mean over the repeats.

    The resamples take the repeats in turn, so a 95% interval also holds the luck of the split.
    """
    repeats = np.atleast_2d(scores)
    _, index = np.unique(patients, return_inverse=True)
    count = index.max() + 1
    rng = np.random.default_rng(seed)
    resampled = []
    for resample in range(RESAMPLES):
        weights = np.bincount(rng.integers(count, size=count), minlength=count)[index].astype(np.float64)
        drawn = weights > 0
        sample = (y[drawn], repeats[resample % len(repeats)][drawn], weights[drawn])
        resampled.append([metric(*sample) for metric in metrics.values()])
    lows, highs = np.quantile(resampled, [0.025, 0.975], axis=0)
    estimates = {
        key: Estimate(
            value=rounded(np.mean([metric(y, repeat, np.ones(len(y))) for repeat in repeats])),
            ci=(rounded(low), rounded(high)),
        )
        for (key, metric), low, high in zip(metrics.items(), lows, highs, strict=True)
    }
    return Evaluation(name=name, title=title, rows=len(y), events=int(y.sum()), metrics=estimates)


def rounded(value: float | np.floating) -> float:
    return float(f"{value:.4g}")

"""The line that turns a learner's score into the logit of a risk."""

import numpy as np
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from labcue.training.arrays import Floats

FLATTEST = 1e-3


def calibration(
    raw: Floats, y: Floats, weights: Floats, knee_risk: float | None = None
) -> tuple[float, float, float, float]:
    """Returns the intercept, the slope, and by how much and where the line bends.

    A score that points the wrong way gives nearly the same risk to all.
    """
    mean, spread = float(np.average(raw, weights=weights)), float(raw.std()) or 1
    knee = float(logit(knee_risk)) if knee_risk else 0
    design = np.column_stack([raw - mean, *([np.maximum(raw - knee, 0)] if knee_risk else [])]) / spread
    line = LogisticRegression(C=100, solver="newton-cholesky").fit(design, y, weights)
    intercept, slope, bend = float(line.intercept_[0]), float(line.coef_[0, 0]), float(line.coef_[0, 1:].sum())
    if slope < FLATTEST:
        intercept, slope, bend = float(logit(np.average(y, weights=weights))), FLATTEST, 0
    # A line that bent downwards would put the sickest patients below the others.
    return intercept - slope * mean / spread, slope / spread, max(bend, -slope) / spread, knee

"""The coefficient of a marker that is added to a frozen model's logit."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import minimize

from labcue.model_store.levels import marker_term
from labcue.training.arrays import Floats

# The parts of a fitted coefficient that are tried.
PARTS = (1, 0.75, 0.5, 0.25)


def terms(values: Iterable[float], hinge: float) -> Floats:
    """A missing value adds nothing."""
    return np.array([marker_term(value, hinge) for value in values])


def fit_beta(offset: Floats, term: Floats, y: Floats) -> float:
    """Never negative. The rows get an intercept of their own, which is then dropped.

    That someone ordered the test says much about sepsis, and must not end up in the coefficient.
    """

    def loss(theta: Floats) -> float:
        logit = offset + theta[0] + theta[1] * term
        return float(np.sum(np.logaddexp(0, logit) - y * logit))

    return round(float(minimize(loss, np.zeros(2), bounds=[(None, None), (0, None)]).x[1]), 3)


def useful_part(beta: float, offset: Floats, term: Floats, y: Floats, limit: float) -> float:
    """The largest part of `beta` that finds more cases for its alerts, or 0. `limit` is a threshold's logit.

    The flags that it adds must be right at least as often as those without it.
    """
    before = offset >= limit
    for part in PARTS:
        added = (offset + part * beta * term >= limit) & ~before
        if y[added].any() and y[added].mean() >= (y[before].mean() if before.any() else y.mean()):
            return round(part * beta, 3)
    return 0

"""A logistic model that is a sum of one piecewise-linear curve for each input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from labcue.training.arrays import Floats, Ints
from labcue.training.graph import Builder

# Quantiles. They crowd in the tails, where the sick are.
KNOTS = (0.005, 0.05, 0.25, 0.5, 0.75, 0.9, 0.97, 0.995)


@dataclass(frozen=True)
class Additive:
    """Each curve is a sum of ramps, which rise from 0 to 1 between two knots and are flat beyond.

    So an extreme value counts as the outermost knot, and a missing one as the average patient's.
    """

    columns: Ints
    starts: Floats
    widths: Floats
    means: Floats
    weights: Floats
    intercept: float

    def logit(self, x: Floats) -> Floats:
        return _centred(_ramps(x, self.columns, self.starts, self.widths), self.means) @ self.weights + self.intercept

    def draw(self, g: Builder, table: str) -> str:
        values = g.columns(table, self.columns)
        steps = g.op("Div", g.op("Sub", values, g.constant(self.starts)), g.constant(self.widths))
        centred = g.op("Sub", g.op("Clip", steps, g.constant(0), g.constant(1)), g.constant(self.means))
        design = g.op("Where", g.op("IsNaN", values), g.constant(0), centred)
        return g.op("Add", g.row_sums(g.op("Mul", design, g.constant(self.weights))), g.constant(self.intercept))


def fit_additive(
    x: Floats, y: Floats, weights: Floats, *, directions: Sequence[int], penalty: float, offset: Floats | float = 0
) -> Additive:
    """`directions` is 1 or -1 for an input that may only raise or only lower the risk. The curves add to `offset`."""
    edges = [_knots(column[~np.isnan(column)]) for column in x.T]
    columns = np.repeat(np.arange(len(edges)), [len(edge) - 1 for edge in edges])
    starts = np.concatenate([edge[:-1] for edge in edges]).astype(np.float64)
    widths = np.concatenate([np.diff(edge) for edge in edges]).astype(np.float64)
    ramps = _ramps(x, columns, starts, widths)
    means = np.nanmean(ramps, axis=0)
    design = _centred(ramps, means)

    def loss(theta: Floats) -> tuple[float, Floats]:
        intercept, slopes = theta[0], theta[1:]
        logit = design @ slopes + intercept + offset
        residual = weights * (expit(logit) - y)
        value = weights @ (np.logaddexp(0, logit) - y * logit) + penalty * slopes @ slopes / 2
        return value, np.concatenate([[residual.sum()], residual @ design + penalty * slopes])

    signs = {1: (0, None), -1: (None, 0), 0: (None, None)}
    bounds = [(None, None), *(signs[directions[column]] for column in columns.tolist())]
    options = {"maxiter": 2000, "ftol": 1e-12}
    theta = minimize(loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Additive(columns, starts, widths, means, theta[1:], float(theta[0]))


def _knots(values: Floats) -> NDArray[np.float32]:
    knots = np.unique(np.quantile(values if len(values) else [0], KNOTS).astype(np.float32))
    # A rare yes lies beyond every quantile.
    return np.unique(np.array([values.min(), values.max()], np.float32)) if len(knots) == 1 and len(values) else knots


def _ramps(x: Floats, columns: Ints, starts: Floats, widths: Floats) -> Floats:
    return np.clip((x[:, columns] - starts) / widths, 0, 1)


def _centred(ramps: Floats, means: Floats) -> Floats:
    return np.nan_to_num(ramps - means, nan=0.0)

"""Follow-up that ends early, by censoring or by a competing event."""

import numpy as np

from labcue.clinical.outcomes import End
from labcue.training.arrays import Floats, Ints


def _at_risk(hours: Floats, weights: Floats) -> tuple[Floats, Ints, Floats]:
    times, index = np.unique(hours, return_inverse=True)
    return times, index, np.bincount(index, weights)[::-1].cumsum(dtype=np.float64)[::-1]


def censoring_weights(kind: Floats, hours: Floats, weights: Floats, horizon: float) -> Floats:
    """One over the chance of not yet being censored, for a row whose state at the horizon is known; else 0.

    An event comes before a censoring of the same time, so the weighted share of events is Aalen and Johansen's.
    """
    is_lost = (kind == End.CENSORED) & (hours < horizon)
    if not is_lost.any():
        return np.ones(len(kind))
    _, index, at_risk = _at_risk(np.minimum(hours, horizon), weights)
    lost, ended = (np.bincount(index, weights * mask) for mask in (is_lost, (kind != End.CENSORED) & (hours < horizon)))
    hazard = np.divide(lost, at_risk - ended, out=np.zeros_like(lost), where=lost > 0)
    before = np.concatenate([[1], np.cumprod(1 - hazard)[:-1]])[index]
    return np.asarray(np.divide(1, before, out=np.zeros(len(kind)), where=~is_lost))


def incidence(kind: Floats, hours: Floats, weights: Floats, grid: Floats) -> Floats:
    """Aalen and Johansen's, at each time of the grid. With no competing event it is one minus Kaplan and Meier's."""
    times, index, at_risk = _at_risk(hours, weights)
    events, ended = (np.bincount(index, weights * mask) for mask in (kind == End.EVENT, kind != End.CENSORED))
    alive = np.concatenate([[1], np.cumprod(1 - ended / at_risk)[:-1]])
    curve = np.concatenate([[0], np.cumsum(alive * events / at_risk)])
    return curve[np.searchsorted(times, grid, side="right")]

"""The figures of a score, each from the weight of events and of others at every value of it.

The weights have a row for each resample, so that a million assessments are gone through once.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.special import expit, logit

from labcue.training.arrays import Floats, Mask

SPAN, SMOOTHED_AT = 0.75, 200
NEAREST = 1e-9


class Tally(NamedTuple):
    # Rising.
    score: Floats
    events: Floats
    others: Floats

    @property
    def logits(self) -> Floats:
        return np.asarray(logit(np.clip(self.score, NEAREST, 1 - NEAREST)))


def auroc(tally: Tally) -> Floats:
    _, events, others = tally
    return np.asarray((events * (others.cumsum(-1) - others / 2)).sum(-1) / (events.sum(-1) * others.sum(-1)))


def auprc(tally: Tally) -> Floats:
    """Average precision."""
    events, others = tally.events[..., ::-1], tally.others[..., ::-1]
    precision = events.cumsum(-1) / np.maximum((events + others).cumsum(-1), 1e-300)
    return np.asarray((events * precision).sum(-1) / events.sum(-1))


def brier(tally: Tally) -> Floats:
    risk, events, others = tally
    return np.asarray((events * (1 - risk) ** 2 + others * risk**2).sum(-1) / (events + others).sum(-1))


def calibration_line(tally: Tally, *, slope: bool = True) -> tuple[Floats, Floats]:
    """The intercept and the slope of a logistic regression on the risk's logit. Without `slope`, that is held at 1.

    The first row of weights is the sample's own. Where the score parts events from others, there is no finite slope.
    """
    events, rows = np.atleast_2d(tally.events), np.atleast_2d(tally.events + tally.others)
    mean = rows[0] @ tally.logits / rows[0].sum()
    powers = (tally.logits - mean)[:, None] ** np.arange(3)
    line = _fitted(np.array([[logit(events[0].sum() / rows[0].sum()), not slope]]), events[:1], rows[:1], powers, slope)
    if len(rows) > 1:
        # A resample's line lies near the sample's.
        line = _fitted(np.nan_to_num(line, nan=float(not slope)).repeat(len(rows), 0), events, rows, powers, slope)
    if slope:
        line[~_overlap(events, np.atleast_2d(tally.others))] = np.nan
    a, b = line.T.reshape(2, *tally.events.shape[:-1])
    return a - b * mean, b


def _overlap(events: Floats, others: Floats) -> Mask:
    """For each row of weights, whether some event scores above a non-event, and some non-event above an event."""
    first = [(weights > 0).argmax(-1) for weights in (events, others)]
    last = [weights.shape[-1] - 1 - (weights[:, ::-1] > 0).argmax(-1) for weights in (events, others)]
    return np.asarray((last[0] > first[1]) & (last[1] > first[0]))


def _fitted(lines: Floats, events: Floats, rows: Floats, powers: Floats, slope: bool) -> Floats:
    """Moves each line by Newton's steps, held short while they are far off. One that does not settle is NaN."""
    moving, sums = np.arange(len(lines)), events @ powers[:, :2]
    for _ in range(60):
        risk = expit(lines[moving] @ powers[:, :2].T)
        expected = rows[moving] * risk
        (g0, g1), (h0, h1, h2) = (sums[moving] - expected @ powers[:, :2]).T, (expected * (1 - risk) @ powers).T
        step = np.array([h2 * g0 - h1 * g1, h0 * g1 - h1 * g0] / (h0 * h2 - h1 * h1) if slope else [g0 / h0, 0 * g0])
        size = abs(step).max(0)
        lines[moving] += (step / np.maximum(size, 1)).T
        if not len(moving := moving[size > 1e-6]):
            break
    lines[moving] = np.nan
    return lines


def calibration_slope(tally: Tally) -> Floats:
    return calibration_line(tally)[1]


def calibration_intercept(tally: Tally) -> Floats:
    return calibration_line(tally, slope=False)[0]


def smoothed(tally: Tally) -> tuple[Floats, Floats]:
    """Risks, and the share of events at each by local linear regression. Of one row of weights."""
    rows = tally.events + tally.others
    x, share, rows = tally.score[rows > 0], tally.events[rows > 0] / rows[rows > 0], rows[rows > 0]
    levels = np.linspace(0, 1, SMOOTHED_AT)
    at = np.unique([*np.quantile(x, levels, weights=rows, method="inverted_cdf"), *np.linspace(x[0], x[-1], 50)])
    fitted = []
    for risk in at:
        away = x - risk
        reach = np.quantile(abs(away), SPAN, weights=rows, method="inverted_cdf")
        near = rows * np.clip(1 - (abs(away) / (reach or NEAREST)) ** 3, 0, None) ** 3
        near = near if near.any() else rows * (abs(away) <= reach)
        centre, mean = np.average(away, weights=near), np.average(share, weights=near)
        spread = near @ (away - centre) ** 2
        fitted.append(mean - centre * (near @ ((away - centre) * share)) / spread if spread > 1e-20 else mean)
    return at, np.array(fitted)


def ici(tally: Tally) -> float:
    """The integrated calibration index (Austin and Steyerberg 2019): the mean distance to the smoothed curve."""
    distance = abs(np.interp(tally.score, *smoothed(tally)) - tally.score)
    return float(np.average(distance, weights=tally.events + tally.others))


def quantile_ici(tally: Tally, events: int) -> float:
    """The mean distance between observed and predicted in bins of equal size (Habbous et al. 2026).

    Theirs has 100 bins, which with few events would measure only noise.
    """
    rows, bins = tally.events + tally.others, min(100, max(2, events // 10))
    place = ((rows.cumsum() - rows / 2) / rows.sum() * bins).astype(int)
    return float(abs(np.bincount(place, tally.events - rows * tally.score)).sum() / rows.sum())


def delong(y: Floats, one: Floats, other: Floats) -> float:
    """The p-value for two AUROCs on the same independent rows (DeLong et al. 1988)."""
    is_case = y == 1
    variance, gain = 0.0, 0.0
    for mask in (is_case, ~is_case):
        # Of each row: the share of the other class that lies below it.
        placed = [(stats.rankdata(score)[mask] - stats.rankdata(score[mask])) / (~mask).sum() for score in (one, other)]
        variance += float(np.var(placed[0] - placed[1], ddof=1)) / mask.sum()
        gain = float(np.mean(placed[0] - placed[1]))
    return float(2 * stats.norm.sf(abs(gain) / np.sqrt(variance))) if variance else 1.0


def pooled_error(share: float, count: int, other_share: float, other_count: int) -> float:
    """The standard error of a difference between two shares, if the truth is that they are equal."""
    pooled = (share * count + other_share * other_count) / (count + other_count)
    return float(np.sqrt(pooled * (1 - pooled) * (1 / count + 1 / other_count)))


def net_benefit(tally: Tally, thresholds: Floats) -> tuple[Floats, Floats]:
    """Of acting from each threshold, and of acting on everyone (Vickers and Elkin 2006). Of one row of weights."""
    total, odds = (tally.events + tally.others).sum(), thresholds / (1 - thresholds)
    start = np.searchsorted(tally.score, thresholds)
    events, others = (np.append(w[::-1].cumsum()[::-1], 0) / total for w in (tally.events, tally.others))
    return events[start] - others[start] * odds, events[0] - others[0] * odds

"""How eGFR has moved."""

from datetime import timedelta

import numpy as np
from numpy.typing import NDArray

from labcue.clinical.chart import ENCOUNTERS
from labcue.clinical.history import History, is_exact
from labcue.clinical.needs import Needs
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

YEAR = timedelta(days=365)
QUARTER = timedelta(days=90)
# About what is left of eGFR when creatinine is 1.5 times what it was.
STEEP_FALL = 0.6
# KDIGO 2024: a fall in eGFR of more than a fifth is more than noise.
FALL = 0.8
NEEDS = Needs.results("egfr", within=3 * YEAR) | Needs.sections(ENCOUNTERS)


def slope(snapshot: Snapshot) -> float | None:
    """The change in a year, by least squares over three years' results from outside hospital that span six months."""
    times, values = _at_home(snapshot)
    if len(times) < 2 or times[-1] - times[0] < 2 * QUARTER:
        return None
    years = (times - times[-1]) / np.timedelta64(YEAR)
    years -= years.mean()
    return float(years @ (values - values[-1]) / (years @ years))


def sustained_fall(snapshot: Snapshot) -> float | None:
    """The share by which the better of the two newest results lies below the median of the two years before."""
    times, values = _at_home(snapshot)
    if len(times) < 3 or not any(map(is_exact, snapshot.results("egfr", YEAR, at_home=True))):
        return None
    before = values[times.searchsorted(times[-2] - np.timedelta64(2 * YEAR)) : -2]
    return float(1 - values[-2:].max() / usual) if len(before) and (usual := np.median(before)) else None


def steep_fall(snapshot: Snapshot, within: timedelta) -> Result | None:
    """The best eGFR of the 90 days before the newest, or the last before those, if the newest is far below it."""
    history = History(snapshot, "egfr", within)
    times, values = history.times, history.values
    first = max(0, int(times.searchsorted(times[-1] - np.timedelta64(QUARTER))) - 1)
    # Newest first, so that of equal values the newest is named.
    candidates = np.where(history.where(_is_upper_bound)[first:-1], -np.inf, values[first:-1])[::-1]
    if values[-1] > STEEP_FALL * candidates.max(initial=-np.inf):
        return None
    return history[len(values) - 2 - int(candidates.argmax())]


def is_falling(snapshot: Snapshot) -> bool:
    """Whether the newest eGFR is well below one of the 90 days before it, or else below the last of the year before."""
    times, values = _exact(History(snapshot, "egfr", 2 * YEAR))
    if len(times) < 2 or times[-1] - times[-2] > YEAR or not any(map(is_exact, snapshot.results("egfr", YEAR))):
        return False
    first = min(int(times.searchsorted(times[-1] - np.timedelta64(QUARTER))), len(times) - 2)
    return bool(values[-1] < FALL * values[first:-1].max())


def _at_home(snapshot: Snapshot) -> tuple[NDArray[np.datetime64], NDArray[np.float64]]:
    return _exact(History(snapshot, "egfr", 3 * YEAR, at_home=True))


def _exact(history: History) -> tuple[NDArray[np.datetime64], NDArray[np.float64]]:
    exact = history.where(is_exact)
    return history.times[exact], history.values[exact]


def _is_upper_bound(result: Result) -> bool:
    return result.comparator in ("<", "<=")

"""Acute kidney injury from creatinine (KDIGO 2012). Urine output is not read."""

from dataclasses import dataclass, replace
from datetime import timedelta
from statistics import median

from labcue.clinical.derived import between
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

TWO_DAYS = timedelta(hours=48)
WEEK = timedelta(days=7)
YEAR = timedelta(days=365)
RECOVERY = timedelta(days=90)

RISE = 0.3  # mg/dL within 48 hours
RATIO = 1.5  # times the baseline within 7 days


@dataclass(frozen=True, slots=True)
class Injury:
    creatinine: Result
    baseline: float
    # The baseline is the median of days 8-365, so the rise may have taken longer than a week.
    possible: bool

    @property
    def stage(self) -> int:
        ratio = self.creatinine.value / self.baseline
        if _reaches(ratio, 3) or _reaches(self.creatinine.value, 4.0):
            return 3
        return 2 if _reaches(ratio, 2) else 1


def recent_injuries(chart: Snapshot) -> list[Injury]:
    """Each creatinine of the last 90 days that meets the definition, oldest first."""
    history = list(chart.results("creatinine", RECOVERY + YEAR))[::-1]
    # A bound counts only on the side where it settles the matter.
    baselines = [result for result in history if result.comparator in (None, "<", "<=")]
    recent = [r for r in history if r.time >= chart.at - RECOVERY and r.comparator in (None, ">", ">=")]
    return [injury for result in recent if (injury := _injury(result, baselines))]


def current_injury(chart: Snapshot, injuries: list[Injury]) -> Injury | None:
    """An injury of the last week from which the newest creatinine has not come back."""
    newest = chart.latest("creatinine", WEEK)
    this_week = [injury for injury in injuries if injury.creatinine.time >= chart.at - WEEK]
    if newest is None or newest.comparator in ("<", "<=") or not this_week:
        return None
    worst = min(this_week, key=lambda injury: (injury.possible, injury.baseline))
    raised = _reaches(newest.value - worst.baseline, RISE) or _reaches(newest.value / worst.baseline, RATIO)
    return replace(worst, creatinine=newest) if raised else None


def _injury(result: Result, history: list[Result]) -> Injury | None:
    year = [r for r in between(history, result.time - YEAR, result.time) if r.time < result.time]
    week = [r for r in year if r.time >= result.time - WEEK]
    if week:
        lowest = min(r.value for r in week)
        risen = any(_reaches(result.value - r.value, RISE) for r in week if r.time >= result.time - TWO_DAYS)
        if risen or _reaches(result.value / lowest, RATIO):
            return Injury(result, lowest, possible=False)
    elif year and _reaches(result.value / (usual := median(r.value for r in year)), RATIO):
        return Injury(result, usual, possible=True)
    return None


def _reaches(value: float, limit: float) -> bool:
    # In floating point, 1.2 - 0.9 is less than 0.3.
    return value >= limit - 1e-6

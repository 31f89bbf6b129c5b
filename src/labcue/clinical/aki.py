"""Acute kidney injury from creatinine: KDIGO 2012, with both baselines of NHS England's algorithm.

Urine output is not read.
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from statistics import median

from labcue.clinical.derived import by_time
from labcue.clinical.needs import Needs
from labcue.clinical.populations import DIALYSIS_NEEDS, is_on_dialysis
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot, once_per_snapshot

TWO_DAYS = timedelta(hours=48)
WEEK = timedelta(days=7)
YEAR = timedelta(days=365)
RECOVERY = timedelta(days=90)
# A year, and the week in which its first value may have a neighbour that shows it to be a bad sample.
BASELINES = YEAR + WEEK

# In mg/dL. KDIGO gives the rise within 48 hours as both 0.3 mg/dL and 26.5 µmol/L, which is slightly less.
RISE = 26.5 / 88.4
RATIO = 1.5
STAGE_3 = 4.0
# Our own limit: after its first week, an injury lasts while creatinine stays at RATIO, or this much above its baseline.
LASTING_RISE = 1.0

RECENT_INJURIES_NEEDS = Needs.results("creatinine", within=RECOVERY + BASELINES)
CURRENT_INJURY_NEEDS = RECENT_INJURIES_NEEDS | DIALYSIS_NEEDS


@dataclass(frozen=True, slots=True)
class Injury:
    creatinine: Result
    baseline: float
    # The first and the last draw that it rests on.
    baseline_drawn: tuple[datetime, datetime]
    # The baseline is the median of days 8-365, so the rise may have taken longer than a week.
    distant_baseline: bool
    # No rise is known to have been that fast.
    possible: bool
    # The median of days 8-365 was at the limit of stage 3 already.
    was_high: bool = False
    # The week's highest creatinine, if the newest is lower.
    peak: Result | None = None
    # The first draw that met the definition, if that is over a week ago.
    since: datetime | None = None

    @property
    def stage(self) -> int:
        """A rise *to* 4 mg/dL needs a baseline below it. That is our reading of KDIGO."""
        value = self.creatinine.value
        ratio = value / self.baseline
        rose_to_limit = not (self.was_high or _reaches(self.baseline, STAGE_3)) or _reaches(ratio, RATIO)
        if _reaches(ratio, 3) or (_reaches(value, STAGE_3) and rose_to_limit):
            return 3
        return 2 if _reaches(ratio, 2) else 1


class Baselines:
    """The creatinines that a later one may be compared with."""

    def __init__(self, history: list[Result]) -> None:
        """`history` is oldest first."""
        neighbours = zip(history, history[1:], history[2:], strict=False)
        self.lone_lows = [low for before, low, after in neighbours if _is_lone_low(before, low, after)]
        skipped = {result.time for result in self.lone_lows}
        # A bound counts only on the side where it settles the matter.
        usable = [r for r in history if r.comparator in (None, "<", "<=") and r.time not in skipped]
        self._times, self._values = [r.time for r in usable], [r.value for r in usable]
        self._judged: dict[datetime, Injury | None] = {}

    def between(self, time: datetime, longest: timedelta, shortest: timedelta = timedelta(0)) -> list[float]:
        """The values that were drawn at most `longest` before a time, and more than `shortest`."""
        return self._values[self._window(time, longest, shortest)]

    def _window(self, time: datetime, longest: timedelta, shortest: timedelta = timedelta(0)) -> slice:
        return slice(bisect_left(self._times, time - longest), bisect_left(self._times, time - shortest))

    def injuries(self, results: list[Result]) -> list[Injury]:
        """Each result is judged once, however often it is asked for."""
        judged = self._judged
        judged.update({result.time: self.injury(result) for result in results if result.time not in judged})
        return list(filter(None, map(judged.get, map(by_time, results))))

    def injury(self, result: Result) -> Injury | None:
        """The worse of the injuries that a result shows against the week's lowest and against the year's median."""
        if result.comparator in ("<", "<="):
            return None
        value, found = result.value, []
        week, year = self.between(result.time, WEEK), self.between(result.time, YEAR, WEEK)
        may_matter = year and (_reaches(value, STAGE_3) or _reaches(value / min(year), RATIO))
        usual = median(year) if may_matter else None
        was_high = usual is not None and _reaches(usual, STAGE_3)
        if week and _is_risen(value, min(self.between(result.time, TWO_DAYS), default=value), min(week)):
            drawn = self._times[self._window(result.time, WEEK)][week.index(min(week))]
            found.append(
                Injury(result, min(week), (drawn, drawn), distant_baseline=False, possible=False, was_high=was_high)
            )
        if usual and _reaches(value / usual, RATIO):
            times = self._times[self._window(result.time, YEAR, WEEK)]
            span = times[0], times[-1]
            found.append(Injury(result, usual, span, distant_baseline=True, possible=not found, was_high=was_high))
        return max(found, key=_severity, default=None)


def baselines(snapshot: Snapshot, within: timedelta) -> Baselines:
    return Baselines(list(snapshot.results("creatinine", within))[::-1])


def injuries(snapshot: Snapshot, within: timedelta) -> list[Injury]:
    """Each creatinine of that time that meets the definition, oldest first."""
    timeline, _, unsettled = snapshot.timeline_part("creatinine", within + BASELINES)
    if not unsettled and Baselines not in timeline.remembered:
        # A result is compared only with earlier ones, so the later results among these change nothing.
        timeline.remembered[Baselines] = Baselines(timeline.final)
    earlier: Baselines = baselines(snapshot, within + BASELINES) if unsettled else timeline.remembered[Baselines]
    return earlier.injuries(list(snapshot.results("creatinine", within))[::-1])


@once_per_snapshot
def recent_injuries(snapshot: Snapshot) -> list[Injury]:
    return injuries(snapshot, RECOVERY)


@once_per_snapshot
def current_injury(snapshot: Snapshot) -> Injury | None:
    """An injury of the last 90 days from which creatinine has not come back.

    On dialysis, creatinine rises between sessions, and that is no injury.
    """
    newest = snapshot.latest("creatinine", RECOVERY)
    if newest is None or newest.comparator in ("<", "<=") or not recent_injuries(snapshot) or is_on_dialysis(snapshot):
        return None
    lowest_since, lowest = {}, newest.value
    for result in snapshot.results("creatinine", RECOVERY):
        lowest_since[result.time] = lowest = min(lowest, result.value)

    def lasts(injury: Injury) -> bool:
        if snapshot.at - injury.creatinine.time <= WEEK:
            return _is_risen(newest.value, injury.baseline, injury.baseline)
        value = lowest_since[injury.creatinine.time]
        return _reaches(value / injury.baseline, RATIO) or _reaches(value - injury.baseline, LASTING_RISE)

    if not (lasting := list(filter(lasts, recent_injuries(snapshot)))):
        return None
    # A patient who arrives at three times their usual value and then rises a little is not in stage 1.
    distinct: dict[object, Injury] = {}
    for injury in lasting:
        distinct.setdefault((injury.baseline, injury.distant_baseline, injury.was_high), injury)
    worst = max((replace(injury, creatinine=newest) for injury in distinct.values()), key=_severity)
    peak = max(snapshot.results("creatinine", WEEK), key=lambda result: result.value, default=newest)
    first = lasting[0].creatinine.time
    return replace(
        worst,
        possible=all(injury.possible for injury in lasting),
        peak=None if peak is newest else peak,
        since=first if snapshot.at - first > WEEK else None,
    )


def has_baseline(snapshot: Snapshot, time: datetime) -> bool:
    """Whether a result of days 8-365 before this draw could have shown an injury that began earlier."""
    year = list(snapshot.results("creatinine", snapshot.at - time + YEAR))
    return bool(year) and time - year[-1].time > WEEK


def _severity(injury: Injury) -> tuple[int, bool, float]:
    return injury.stage, not injury.distant_baseline, -injury.baseline


def _is_lone_low(before: Result, low: Result, after: Result) -> bool:
    """A low value between two that agree, all within a week, is taken for a bad sample. This rule is our own."""
    if low.value >= before.value or low.value >= after.value or after.time - before.time > WEEK:
        return False
    lower, higher = sorted((before.value, after.value))
    agree = not _reaches(higher - lower, RISE) or higher <= 1.1 * lower
    return agree and _is_risen(lower, low.value, low.value)


def _is_risen(value: float, of_two_days: float, of_week: float) -> bool:
    return _reaches(value - of_two_days, RISE) or _reaches(value / of_week, RATIO)


def _reaches(value: float, limit: float) -> bool:
    # In floating point, 1.2 - 0.9 is less than 0.3.
    return value >= limit - 1e-6

"""The sepsis rule beside the model: a sign of infection and a failing organ in the last 24 hours.

The limits are those of CMS's SEP-1 measure and CDC's Adult Sepsis Event. The levels and the marked limits are ours.
"""

from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import pairwise
from math import log, log2
from statistics import median
from typing import NamedTuple

from labcue.clinical import aki, draws
from labcue.clinical.alerts import Grades
from labcue.clinical.needs import Needs
from labcue.clinical.populations import (
    DIALYSIS_NEEDS,
    FRESH_COUNT,
    ICU_NEEDS,
    NEUTROPENIA,
    NEUTROPENIA_NEEDS,
    has_end_stage_kidneys,
)
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.clinical.stays import Setting
from labcue.model_store.manifest import Level

Test = Callable[[Result], bool]

WEEK = timedelta(days=7)
# In the order in which a card names them. The limits of procalcitonin and CRP are ours.
SIGNS: dict[str, Test] = {
    "procalcitonin": lambda result: result.is_at_least(2),
    "temperature": lambda result: result.is_above(38.3) or result.is_below(36),
    "wbc": lambda result: result.is_above(12) or result.is_below(4),
    "crp": lambda result: result.is_at_least(100),
    "bands_pct": lambda result: result.is_above(10),
}
NEUTROPENIC_FEVER, LOW_PRESSURE = 38.0, 90
# Ours: a low pressure counts by itself if it is read twice within the first time, three times in a row, or once below
# SHOCK. It no longer counts once the readings have been normal for the second time.
CONFIRMED_WITHIN, RECOVERED_AFTER, SHOCK = timedelta(hours=3), timedelta(hours=6), 70
ORGANS = ("lactate", "sbp", "creatinine", "bilirubin", "platelets")


def _is_fever_or_cold(temperature: Result) -> bool:
    return temperature.is_at_least(NEUTROPENIC_FEVER) or temperature.is_below(36)


def _is_low(pressure: Result) -> bool:
    return pressure.is_below(LOW_PRESSURE)


# The readings that can change the level. A service takes these to its workers, so they cannot be lambdas.
VITAL_SIGNS: dict[str, Test] = {"temperature": _is_fever_or_cold, "sbp": _is_low}
LABS = tuple(name for name in (*SIGNS, *ORGANS, *NEUTROPENIA_NEEDS.analytes) if name not in VITAL_SIGNS)
NEEDS = (
    Needs.results(*LABS, *VITAL_SIGNS, within=FRESH_COUNT)
    | Needs.results("creatinine", "bilirubin", "platelets", within=FRESH_COUNT + WEEK)
    | NEUTROPENIA_NEEDS
    | Needs.results(*NEUTROPENIA, within=WEEK)
    | Needs.results("creatinine", within=FRESH_COUNT + aki.YEAR)
    | DIALYSIS_NEEDS
    | ICU_NEEDS
)


class Screen(NamedTuple):
    """What the rule found."""

    level: Level | None = None
    signs: tuple[Result, ...] = ()
    organs: tuple[Result, ...] = ()
    # The results that it judged, abnormal or not.
    judged: tuple[Result, ...] = ()

    @property
    def grades(self) -> Grades:
        """Worse are a further organ, 15 mmHg less, and twice or half a value. For a high WBC, 1.5 times will do."""
        values = {result.analyte: result.value for result in (*self.signs, *self.organs)}
        wbc = max(values.get("wbc", 8), 0.1)
        return {
            **{f"organ {name}": name in values for name in ORGANS},
            **{
                name: log2(max(values.get(name, 1), 1))
                for name in ("lactate", "procalcitonin", "creatinine", "bilirubin")
            },
            "platelets": log2(100 / max(values.get("platelets", 100), 1)),
            "sbp": (LOW_PRESSURE - values.get("sbp", LOW_PRESSURE)) / 15,
            "high wbc": max(log(wbc / 12, 1.5), 0),
            "low wbc": max(log2(4 / wbc), 0),
        }


def screen(snapshot: Snapshot) -> Screen:
    """Of a lab test the newest draw counts, and of a vital sign every reading. Nothing from the ICU does."""
    fresh = {name: _fresh(snapshot, name) for name in (*SIGNS, *ORGANS)}
    judged = tuple(its[0] for name, its in fresh.items() if its and name not in VITAL_SIGNS)

    def first(name: str, test: Test) -> Result | None:
        return next(filter(test, fresh[name]), None)

    signs = [result for name, test in SIGNS.items() if (result := first(name, test))]
    low_count = _neutropenia(snapshot)
    fever = low_count and first("temperature", lambda result: result.is_at_least(NEUTROPENIC_FEVER))
    # An older count says that the patient is neutropenic, and is no sign by itself.
    if low_count and (signs or fever or snapshot.at - low_count.time <= FRESH_COUNT):
        signs = list({result.analyte: result for result in (*signs, fever, low_count) if result}.values())
    if not signs:
        return Screen(judged=judged)

    organs = list(_failing_organs(snapshot, fresh))
    if pressure := _low_pressure(fresh["sbp"], is_beside_organ=bool(organs)):
        organs.insert(bool(organs and organs[0].analyte == "lactate"), pressure)
    found = {result.analyte: result for result in (*signs, *organs)}
    is_high = (
        len(organs) >= 2
        or "sbp" in found
        or first("lactate", lambda result: result.is_at_least(4))
        or first("procalcitonin", lambda result: result.is_at_least(10))
        or (low_count and (fever or organs or "procalcitonin" in found))
    )
    is_elevated = (
        organs
        or "procalcitonin" in found
        or (first("wbc", lambda result: result.is_at_least(25)) and not snapshot.has("blood_cancer"))
        or (low_count and "crp" in found)
    )
    return Screen("high" if is_high else "elevated" if is_elevated else None, tuple(signs), tuple(organs), judged)


def _fresh(snapshot: Snapshot, analyte: str) -> list[Result]:
    if not (snapshot.latest(analyte, FRESH_COUNT) or snapshot.chart.rivals):
        return []
    if analyte in VITAL_SIGNS:
        results = [*snapshot.results(analyte, FRESH_COUNT), *snapshot.rivals(analyte, FRESH_COUNT)]
    else:
        results = sorted(draws.newest_draw(snapshot, analyte, FRESH_COUNT), key=lambda result: -result.value)
    return [result for result in results if snapshot.setting(result.time) is not Setting.ICU]


def _failing_organs(snapshot: Snapshot, fresh: dict[str, list[Result]]) -> Iterator[Result]:
    """Doubled and halved are against the best value of the week before, which is our choice."""

    def before(result: Result, *bounds: str) -> list[float]:
        week = snapshot.results(result.analyte, snapshot.at - result.time + WEEK)
        return [r.value for r in week if r.time < result.time and r.comparator in (None, *bounds)]

    def has_doubled(result: Result, earlier: list[float]) -> bool:
        return bool(earlier) and result.is_at_least(2 * min(earlier) - 1e-6)

    yield from (result for result in fresh["lactate"][:1] if result.is_above(2))
    for result in fresh["creatinine"][:1]:
        earlier = aki.baselines(snapshot, FRESH_COUNT + WEEK).between(result.time, WEEK)
        # Who has just arrived has no result of the last week.
        if not earlier and (year := aki.baselines(snapshot, FRESH_COUNT + aki.YEAR).between(result.time, aki.YEAR)):
            earlier = [median(year)]
        if has_doubled(result, earlier) and not has_end_stage_kidneys(snapshot):
            yield result
    for result in fresh["bilirubin"][:1]:
        if result.is_at_least(2) and has_doubled(result, before(result, "<", "<=")):
            yield result
    for result in fresh["platelets"][-1:]:
        # CDC asks for a baseline from 100, which leaves out the fall after each transfusion.
        if result.is_below(100) and max(2 * result.value, 100) <= max(before(result, ">", ">="), default=0):
            yield result


def _neutropenia(snapshot: Snapshot) -> Result | None:
    """Neutropenia lasts until a later count refutes it, for a week at most. That limit is ours."""
    newest = [result for name in NEUTROPENIA if (result := snapshot.latest(name, WEEK))]
    # A WBC refutes no low neutrophils of the last day: it may have come without its differential.
    current = [
        r for r in newest if snapshot.at - r.time <= FRESH_COUNT or all(other.time <= r.time for other in newest)
    ]
    low = [r for r in current if r.is_below(NEUTROPENIA[r.analyte]) and snapshot.setting(r.time) is not Setting.ICU]
    return max(low, key=lambda result: result.time, default=None)


def _low_pressure(readings: list[Result], *, is_beside_organ: bool) -> Result | None:
    """The newest low reading, if the pressure counts as a failing organ."""
    readings = sorted(readings, key=lambda result: result.time, reverse=True)
    lows = list(filter(_is_low, readings))
    if not lows or readings[0].time - lows[0].time > RECOVERED_AFTER:
        return None
    times = sorted({result.time for result in lows})
    is_confirmed = (
        any(later - earlier <= CONFIRMED_WITHIN for earlier, later in pairwise(times))
        or (len(times) >= 3 and readings[:3] == lows[:3])
        or lows[0].is_below(SHOCK)
    )
    return lows[0] if is_beside_organ or is_confirmed else None

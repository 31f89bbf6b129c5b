"""The registry of groups that a model or a rule may exclude."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from labcue.clinical.person import ADULT
from labcue.clinical.results import ALWAYS, Result
from labcue.clinical.snapshot import Snapshot
from labcue.clinical.stays import Setting

LONGEST_PREGNANCY = timedelta(weeks=42)
FRESH_COUNT = timedelta(hours=24)
NEUTROPENIA = {"neutrophils_abs": 0.5, "wbc": 1.0}  # 10*9/L


def is_child(chart: Snapshot) -> bool:
    return chart.age is not None and chart.age < ADULT


def is_pregnant(chart: Snapshot) -> bool:
    # An entry that nobody closed ends by itself. One with no date at all holds for as long as it is open.
    return any(
        entry.ended > chart.at and (entry.onset is None or chart.at - entry.onset <= LONGEST_PREGNANCY)
        for entry in chart.diagnoses("pregnancy")
    )


def is_on_dialysis(chart: Snapshot) -> bool:
    """Dialysis that has not ended, unless a transplant was first recorded after it."""
    dialysis = [entry.onset or ALWAYS for entry in chart.diagnoses("dialysis") if entry.ended > chart.at]
    grafts = [entry.onset or ALWAYS for entry in chart.diagnoses("kidney_transplant")]
    return bool(dialysis) and not (grafts and min(grafts) > max(dialysis))


def is_in_icu(chart: Snapshot) -> bool:
    return chart.setting(chart.at) is Setting.ICU


def neutropenia(chart: Snapshot) -> Result | None:
    """The result that shows neutropenia, if the newest neutrophils or WBC do."""
    newest = [chart.latest(analyte, FRESH_COUNT) for analyte in NEUTROPENIA]
    low = [result for result in newest if result and result.is_below(NEUTROPENIA[result.analyte])]
    return max(low, key=lambda result: result.time, default=None)


class Exclusion(NamedTuple):
    reason: str
    applies: Callable[[Snapshot], object]
    analytes: tuple[str, ...] = ()


EXCLUSIONS = {
    "died": Exclusion("the patient has died", lambda chart: chart.has_died),
    "child": Exclusion("the patient is a child (under 18)", is_child),
    "pregnant": Exclusion("the patient is pregnant", is_pregnant),
    "dialysis": Exclusion("the patient is on dialysis", is_on_dialysis),
    "icu": Exclusion("the patient is in the ICU", is_in_icu),
    "neutropenia": Exclusion(
        "the patient has neutropenia (WBC below 1 or neutrophils below 0.5)",
        neutropenia,
        ("wbc", "neutrophils_abs", "neutrophils_pct"),
    ),
}

# No model applies to these, whatever its manifest says.
ALWAYS_EXCLUDED = ("died", "child")

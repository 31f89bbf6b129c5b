"""The registry of groups that a model or a rule may exclude."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from labcue.clinical.person import ADULT
from labcue.clinical.results import ALWAYS, Result
from labcue.clinical.snapshot import Snapshot
from labcue.clinical.stays import Setting

LONGEST_PREGNANCY = timedelta(weeks=42)
OLDEST_MOTHER = 55
# Our own limit, above what a draw just after a dialysis session gives.
RECOVERED_EGFR, RECOVERY_HISTORY = 45, timedelta(days=5 * 365)
AFTER_DISCHARGE = timedelta(days=30)
FRESH_COUNT = timedelta(hours=24)
NEUTROPENIA = {"neutrophils_abs": 0.5, "wbc": 1.0}  # 10*9/L


def is_child(chart: Snapshot) -> bool:
    return chart.age is not None and chart.age < ADULT


def is_pregnant(chart: Snapshot) -> bool:
    """An entry that nobody closed ends with a later delivery or loss, or by itself."""
    if not (pregnancies := chart.diagnoses("pregnancy")):
        return False
    ends = [entry.onset for entry in chart.diagnoses("pregnancy_end") if entry.onset and entry.confirmed]

    def goes_on(onset: datetime | None) -> bool:
        if onset is None:
            return (chart.age or 0) <= OLDEST_MOTHER
        return chart.at - onset <= LONGEST_PREGNANCY and not any(end >= onset for end in ends)

    return any(entry.ended > chart.at and goes_on(entry.onset) for entry in pregnancies)


def is_on_dialysis(chart: Snapshot) -> bool:
    """Dialysis that has not ended, unless a transplant was first recorded after it, or the kidneys have recovered."""
    dialysis = [entry.onset or ALWAYS for entry in chart.diagnoses("dialysis") if entry.ended > chart.at]
    grafts = [entry.onset or ALWAYS for entry in chart.diagnoses("kidney_transplant")]
    if not dialysis or (grafts and min(grafts) > max(dialysis)):
        return False
    since = [result for result in chart.results("egfr", RECOVERY_HISTORY) if result.time > max(dialysis)]
    good = [result.time for result in since if result.value >= RECOVERED_EGFR and result.comparator not in ("<", "<=")]
    return not (good and good[0] - good[-1] >= timedelta(days=90))


def could_be_pregnant(chart: Snapshot) -> bool:
    return chart.sex != "male" and (chart.age or 0) <= OLDEST_MOTHER


def is_seriously_ill(chart: Snapshot, condition: str) -> bool:
    """An encounter's diagnosis turns inactive when the encounter ends, so a recent one counts whatever its status."""
    return chart.has(condition) or chart.ever_had(condition, timedelta(days=3 * 365))


def is_in_icu(chart: Snapshot) -> bool:
    return chart.setting(chart.at) is Setting.ICU


def is_fresh_from_hospital(chart: Snapshot) -> bool:
    admitted = [stay for stay in chart.chart.stays if stay.setting >= Setting.INPATIENT and stay.start <= chart.at]
    return bool(chart.setting(chart.at)) or any(stay.end >= chart.at - AFTER_DISCHARGE for stay in admitted)


def neutropenia(chart: Snapshot) -> Result | None:
    """The result that shows neutropenia, if the newest neutrophils or WBC do."""
    newest = [chart.latest(analyte, FRESH_COUNT) for analyte in NEUTROPENIA]
    low = [result for result in newest if result and result.is_below(NEUTROPENIA[result.analyte])]
    return max(low, key=lambda result: result.time, default=None)


class Exclusion(NamedTuple):
    reason: str
    applies: Callable[[Snapshot], object]
    analytes: tuple[str, ...] = ()
    # The result that must not go unread in silence.
    decided_by: str | None = None


EXCLUSIONS = {
    "died": Exclusion("the patient has died", lambda chart: chart.has_died),
    "child": Exclusion("the patient is a child (under 18)", is_child),
    "pregnant": Exclusion("the patient is pregnant", is_pregnant),
    "dialysis": Exclusion("the patient is on dialysis", is_on_dialysis),
    "metastatic_cancer": Exclusion("the patient has metastatic cancer", lambda c: is_seriously_ill(c, "metastases")),
    "severe_liver": Exclusion("the patient has severe liver disease", lambda c: is_seriously_ill(c, "severe_liver")),
    "hospital": Exclusion("the patient is in hospital, or was within 30 days", is_fresh_from_hospital),
    "inpatient": Exclusion("the patient is in hospital", lambda chart: chart.setting(chart.at)),
    "icu": Exclusion("the patient is in the ICU", is_in_icu),
    "neutropenia": Exclusion(
        "the patient has neutropenia (WBC below 1 or neutrophils below 0.5)",
        neutropenia,
        ("wbc", "neutrophils_abs", "neutrophils_pct"),
        "neutrophils_abs",
    ),
}

# No model applies to these, whatever its manifest says.
ALWAYS_EXCLUDED = ("died", "child")

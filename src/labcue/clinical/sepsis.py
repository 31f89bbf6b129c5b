"""What the sepsis rules find in a chart, beside the model's score."""

from datetime import timedelta

from msgspec import Struct

from labcue.clinical.plan import Advice, Plan
from labcue.clinical.populations import FRESH_COUNT, is_child, is_in_icu, neutropenia
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

# What the rules read, and how far back.
ANALYTES = ("procalcitonin", "lactate")
HISTORY = timedelta(days=30)
# Counts this close belong to one episode, so the first is no baseline for the next.
EPISODE = timedelta(hours=24)


class SepsisFindings(Struct, frozen=True, gc=False):
    neutropenia: Result | None = None
    blood_cancer: bool = False
    # With a blood cancer: the patient's highest earlier score of the last 30 days.
    own_baseline: float | None = None
    lactate: Result | None = None


def counts_as_alert(score: float, own_baseline: float | None) -> bool:
    """A blood cancer keeps the count abnormal for months, so only a new high is news."""
    return own_baseline is None or score > own_baseline


def sepsis_findings(chart: Snapshot, *, own_baseline: float | None) -> SepsisFindings:
    if chart.has_died or is_child(chart) or is_in_icu(chart):
        return SepsisFindings()
    return SepsisFindings(
        neutropenia=neutropenia(chart),
        blood_cancer=chart.has("blood_cancer"),
        own_baseline=own_baseline,
        lactate=chart.latest("lactate", FRESH_COUNT),
    )


def sepsis_plan(chart: Snapshot, *, flagged: bool) -> Plan:
    """Tests only, and never a drug."""
    missing = [f"order-{name}" for name in ANALYTES if flagged and chart.latest(name, FRESH_COUNT) is None]
    wanted = [name for name in missing if not chart.care.has_order(name, FRESH_COUNT)]
    return Plan([Advice(name, "there is no result of the last 24 hours") for name in wanted])

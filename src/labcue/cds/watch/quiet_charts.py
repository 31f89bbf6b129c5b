"""Sparing a long stay the replay of its whole month at each new result.

No rule can see the future. So while a chart's past stays as it was, no rule that found nothing in it will now.
"""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from labcue.clinical.chart import Chart
from labcue.clinical.results import ALWAYS

MOST_PATIENTS = 20_000


class _Quiet(NamedTuple):
    until: datetime
    # A hash of all that was known by then.
    past: int
    services: Collection[str]


class QuietCharts:
    """It holds for one set of rules, and is kept only in memory."""

    def __init__(self) -> None:
        self._charts: dict[str, _Quiet] = {}

    def until(self, chart: Chart) -> dict[str, datetime]:
        """For each service that has found nothing in this chart as it now stands, up to when."""
        quiet = self._charts.get(chart.patient)
        return dict.fromkeys(quiet.services, quiet.until) if quiet and quiet.past == _past(chart, quiet.until) else {}

    def note(self, chart: Chart, now: datetime, services: Collection[str]) -> None:
        if len(self._charts) >= MOST_PATIENTS:
            self._charts.clear()
        # Not `now`: the next result will be stamped some time before it comes.
        until = min(now, max((r.known for its in chart.results.values() for r in its), default=ALWAYS))
        self._charts[chart.patient] = _Quiet(until, _past(chart, until), services)


def _past(chart: Chart, until: datetime) -> int:
    results = tuple(r for its in chart.results.values() for r in its if r.known <= until)
    set_aside = tuple(entry for entry in chart.set_aside if entry.known <= until)
    sections = (tuple(section) for section in (chart.diagnoses, chart.stays, chart.visits, chart.care))
    return hash((results, set_aside, *sections, chart.person, chart.unknown))

"""A chart replayed: what the sepsis model and the AKI rule said each time that a result became known."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from labcue.clinical import aki, alerts
from labcue.clinical.alerts import Signal
from labcue.clinical.chart import Chart
from labcue.clinical.kidney import KidneyFindings, silenced_by
from labcue.clinical.populations import FRESH_COUNT
from labcue.clinical.results import NEVER, Result, Standing
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.moments import moments

# By a bundle's rules: how long a signal stands, and the name of each rank from 1.
LASTS = {"sepsis": FRESH_COUNT, "kidney": aki.WEEK}
LEVELS = {"sepsis": ("elevated", "high"), "kidney": ("stage 1", "stage 2", "stage 3")}


class Timeline:
    """Where the model abstains or does not apply there is no signal, and so no "below the threshold" either."""

    def __init__(self, chart: Chart, bundle: Bundle, since: datetime, now: datetime) -> None:
        self._chart, self._bundle, self._since, self._now = _as_it_stands(chart), bundle, since, now
        # Each with the model's risk, if it has one.
        self.signals = dict(self._scores() if bundle.manifest.rules == "sepsis" else self._injuries())

    def episodes(self) -> list[alerts.Episode]:
        return alerts.episodes(list(self.signals), self._chart.visits, LASTS[self._bundle.manifest.rules or ""])

    def explained(self, signal: Signal) -> Assessment:
        return next(assess([self._chart], self._bundle, signal.known, now=self._now))

    def _scores(self) -> Iterator[tuple[Signal, float | None]]:
        chart, manifest = self._chart, self._bundle.manifest
        markers = [r.known for spec in manifest.inputs if spec.marker for r in chart.results.get(spec.name, ())]
        times = self._within([*moments(chart, manifest, self._now), *markers])
        for assessment in assess([chart], self._bundle, times, now=self._now, explain=False):
            if assessment.score:
                drawn = evidence(assessment)[0].time
                yield Signal(drawn, assessment.at, RANK[assessment.level]), assessment.score.risk

    def _injuries(self) -> Iterator[tuple[Signal, None]]:
        for time in self._within([result.known for result in self._chart.results.get("creatinine", ())]):
            chart = Snapshot(self._chart, time)
            injury = None if silenced_by(chart) else aki.current_injury(chart)
            yield Signal(injury.creatinine.time, time, injury.stage) if injury else Signal(time, time, 0), None

    def _within(self, times: list[datetime]) -> list[datetime]:
        return sorted({time for time in times if self._since <= time <= self._now})


def evidence(assessment: Assessment) -> list[Result]:
    """The results that a signal rests on, its own draw first."""
    if isinstance(findings := assessment.findings, KidneyFindings):
        return [findings.injury.creatinine] if findings.injury else []
    specs = [*assessment.manifest.needed_results, *(spec for spec in assessment.manifest.inputs if spec.marker)]
    return [r for spec in specs if assessment.score and (r := assessment.selected.results.get(spec.name))]


def _as_it_stands(chart: Chart) -> Chart:
    """With hindsight on corrections: a value that was replaced never counted, and its correction always did."""

    def dated(result: Result) -> Result:
        if result.standing is not Standing.CORRECTED:
            return result
        # Else a count that is corrected a day later would be stale before it was ever whole.
        return replace(result, known=min(result.known, result.time + timedelta(hours=12)))

    return replace(
        chart, results={n: [dated(r) for r in its if r.replaced == NEVER] for n, its in chart.results.items()}
    )

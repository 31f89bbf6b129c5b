"""A chart replayed: what a model, or the AKI rule, said each time that a result became known."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from labcue.clinical import aki, alerts
from labcue.clinical.alerts import Alert, Signal
from labcue.clinical.chart import Chart
from labcue.clinical.kidney import KidneyFindings, silenced_by
from labcue.clinical.results import NEVER, Result, Standing
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.manifest import Manifest
from labcue.model_store.moments import moments

LONGEST = aki.WEEK


def lasts(manifest: Manifest) -> timedelta:
    """How long a signal stands."""
    return LONGEST if manifest.rules == "kidney" else min(LONGEST, *(spec.max_age for spec in manifest.needed_results))


def levels(manifest: Manifest) -> tuple[str, ...]:
    """The name of each rank from 1."""
    return ("stage 1", "stage 2", "stage 3") if manifest.rules == "kidney" else ("elevated", "high")


def can_be_watched(manifest: Manifest) -> bool:
    return manifest.rules != "mortality" and bool(manifest.needed_results)


class Era(NamedTuple):
    """A bundle, and from when it was the one in use."""

    start: datetime
    bundle: Bundle


class Moment(NamedTuple):
    chart: Chart
    bundle: Bundle
    at: datetime
    risk: float | None


class Timeline:
    """Where the model abstains or does not apply there is no signal, and so no "below the threshold" either.

    Each result is judged by the bundle of its time, so a new model withdraws no alert of the old one.
    """

    def __init__(self, chart: Chart, eras: Sequence[Era], since: datetime, now: datetime) -> None:
        self._chart, self._eras, self._since, self._now = chart, eras, since, now
        self.manifest = eras[-1].bundle.manifest
        self._is_aki = self.manifest.rules == "kidney"
        self._corrected: dict[str, datetime] = {}
        self.signals = dict(self._replay(self._redated(lambda result: result.standing is Standing.CORRECTED)))

    def episodes(self) -> list[alerts.Episode]:
        return alerts.episodes(list(self.signals), self._chart.visits, lasts(self.manifest))

    def uphold(self, standing: Sequence[Alert]) -> None:
        """Adds what the draws of these alerts say as of their own time.

        A server keeps only a result's last `issued`, which for the final version may be after a move to the ICU.
        """
        for signal, moment in self._replay(self._redated(lambda _: True)):
            for alert in standing:
                if signal.rank and alert.first <= signal.drawn <= alert.last:
                    self.signals.setdefault(signal._replace(rank=min(signal.rank, alert.rank)), moment)

    def explained(self, signal: Signal) -> Assessment:
        chart, bundle, at, _ = self.signals[signal]
        return next(assess([chart], bundle, at, now=self._now))

    def _redated(self, was_always_known: Callable[[Result], bool]) -> Chart:
        """A value that was replaced never counted, and its correction did from the draw."""

        def known(result: Result) -> datetime:
            if result.parts:
                return max(map(known, result.parts))
            if result.standing is Standing.CORRECTED:
                self._corrected[result.source] = min(result.known, result.time + aki.WEEK)
            return min(result.known, result.time) if was_always_known(result) else result.known

        results = {
            name: [
                r if (time := known(r)) == r.known else structs.replace(r, known=time)
                for r in its
                if r.replaced == NEVER
            ]
            for name, its in self._chart.results.items()
        }
        return replace(self._chart, results=results)

    def _replay(self, chart: Chart) -> Iterator[tuple[Signal, Moment]]:
        ends = [*(era.start for era in self._eras[1:]), NEVER]
        for (start, bundle), end in zip(self._eras, ends, strict=True):
            times = sorted(
                t for t in self._times(chart, bundle) if max(start, self._since) <= t <= self._now and t < end
            )
            for at, rank, risk, results in (_injuries if self._is_aki else _scores)(chart, bundle, times):
                # A correction is news when it comes.
                known = max([at, *(self._corrected.get(result.source, at) for result in results)])
                yield Signal(results[0].time if results else at, known, rank), Moment(chart, bundle, at, risk)

    def _times(self, chart: Chart, bundle: Bundle) -> set[datetime]:
        if self._is_aki:
            return {result.known for result in chart.results.get("creatinine", ())}
        optional = [r.known for spec in bundle.manifest.optional_results for r in chart.results.get(spec.name, ())]
        return {*moments(chart, bundle.manifest, self._now), *optional}


_Said = tuple[datetime, int, float | None, list[Result]]


def _scores(chart: Chart, bundle: Bundle, times: list[datetime]) -> Iterator[_Said]:
    for assessment in assess([chart], bundle, times, now=times[-1], explain=False) if times else ():
        if assessment.score:
            yield assessment.at, RANK[assessment.level], assessment.score.risk, evidence(assessment)


def _injuries(chart: Chart, bundle: Bundle, times: list[datetime]) -> Iterator[_Said]:
    for snapshot in (Snapshot(chart, time) for time in times):
        injury = None if silenced_by(snapshot) else aki.current_injury(snapshot)
        yield (snapshot.at, injury.stage, None, [injury.creatinine]) if injury else (snapshot.at, 0, None, [])


def evidence(assessment: Assessment) -> list[Result]:
    """The results that a signal rests on, its own draw first."""
    if isinstance(findings := assessment.findings, KidneyFindings):
        return [findings.injury.creatinine] if findings.injury else []
    manifest, results = assessment.manifest, assessment.selected.results if assessment.score else {}
    needed = [results[spec.name] for spec in manifest.needed_results if spec.name in results]
    optional = [results[spec.name] for spec in manifest.optional_results if spec.name in results]
    return [*sorted(needed, key=lambda result: result.time, reverse=True), *optional]

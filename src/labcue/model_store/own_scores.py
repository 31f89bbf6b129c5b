"""A patient's own earlier scores, which a count must exceed when a blood cancer keeps it abnormal."""

from bisect import bisect_left
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from labcue.clinical import sepsis
from labcue.clinical.chart import Chart
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.bundle import Bundle
from labcue.model_store.moments import moments
from labcue.model_store.scoring import score_all
from labcue.model_store.selection import Selected, select


class _Earlier(NamedTuple):
    score: float
    drawn: datetime
    replaced: datetime


class OwnScores:
    """Each is worked out once, however many later draws ask for it."""

    def __init__(self, chart: Chart, bundle: Bundle, now: datetime) -> None:
        self._chart, self._bundle, self._now = chart, bundle, now
        self._known: dict[datetime, _Earlier | None] = {}

    def baseline(self, at: datetime, current: Selected) -> float | None:
        """The highest score among the earlier draws of the last 30 days. One that has since been corrected is none."""
        times = self._moments[bisect_left(self._moments, at - sepsis.HISTORY) : bisect_left(self._moments, at)]
        self._score([time for time in times if time not in self._known])
        latest = self._drawn(current) - sepsis.EPISODE
        earlier = filter(None, map(self._known.get, times))
        return max((e.score for e in earlier if e.drawn <= latest and e.replaced > at), default=None)

    @cached_property
    def _moments(self) -> list[datetime]:
        return moments(self._chart, self._bundle.manifest, self._now)

    def _score(self, times: list[datetime]) -> None:
        selections = [select(Snapshot(self._chart, time), self._bundle.manifest) for time in times]
        scores = score_all(self._bundle, selections, explain=False)
        for time, selected, (score, _, _) in zip(times, selections, scores, strict=True):
            replaced = (result.replaced for result in selected.results.values())
            self._known[time] = _Earlier(score.adjusted, self._drawn(selected), min(replaced)) if score else None

    def _drawn(self, selected: Selected) -> datetime:
        needed = self._bundle.manifest.needed_results
        return max(selected.results[spec.name].time for spec in needed if spec.name in selected.results)

"""One service's rules, run over one patient's timeline: what must change in their alerts."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain, pairwise
from typing import NamedTuple

from labcue.cds.catalog import Era
from labcue.cds.watch.alert_body import alert_body, draw
from labcue.cds.watch.reading_plan import HISTORY
from labcue.clinical import alerts
from labcue.clinical.alerts import Alert, Change, Signal, Status
from labcue.clinical.chart import Chart
from labcue.clinical.results import ALWAYS, Fault, Result, SetAside
from labcue.json_object import Json
from labcue.services.alert_rule import AlertRule
from labcue.services.score_alerts import ScoreRule
from labcue.services.timeline import History, Timeline

DAY = timedelta(days=1)


class AlertChange(NamedTuple):
    service: str
    rule: AlertRule
    change: Change
    # What the alert says of the signal that it must now show, and whether the rule holds back that signal's page.
    body: Json | None
    is_muted: bool
    # The rule's newest signal, and its values if the alert shows others.
    newest: Signal | None
    later: Json | None


class ServiceReview:
    def __init__(self, eras: Sequence[Era], history: History, since: datetime, now: datetime) -> None:
        self.service, self._eras, self._now = eras[-1].service, eras, now
        self.timelines = [
            Timeline(
                history, [(e.start, own) for e in eras for own in e.service.rules if own.id == rule.id], since, now
            )
            for rule in self.service.rules
        ]
        self._chart, self._corrected = history.chart, history.corrected

    @property
    def has_signal(self) -> bool:
        return any(signal.rank for timeline in self.timelines for signal in timeline.signals)

    def needs_whole_chart(self, news_from: datetime | None) -> bool:
        since = min(news_from or self._now, self._now - DAY)
        moments = (moment for timeline in self.timelines for moment in timeline.moments)
        return any(moment.verdict.needs_whole_chart and moment.at >= since for moment in moments)

    @property
    def failure(self) -> str | None:
        return next(filter(None, (timeline.failure for timeline in self.timelines)), None)

    def changes(
        self, stored: Mapping[tuple[str, str], list[Alert]], news_from: datetime | None
    ) -> Iterator[AlertChange]:
        """`stored` has the patient's alerts by service and rule."""
        for timeline in self.timelines:
            standing = [
                _widened_to_its_draw(a, self._chart) for a in stored.get((self.service.id, timeline.rule.id), [])
            ]
            for change in self._changes_of(timeline, standing, since := news_from or self._now - DAY):
                if not self._is_only_another_models_view(change, timeline.rule, since):
                    yield self._described(change, timeline)

    def _described(self, change: Change, timeline: Timeline) -> AlertChange:
        alert, episode, _, shown = change
        body, is_muted = None, False
        if shown and episode:
            moment = timeline.signals[shown]
            grades = alerts.highest(episode.news[episode.peak], dict(shown.grades))
            body, is_muted = alert_body(shown, moment) | {"grades": grades}, moment.verdict.is_muted
        newest, drawn = timeline.newest, shown.drawn if shown else alert and alert.drawn
        later = None
        if newest and drawn and newest.drawn > drawn:
            later = draw(newest, (r for r in timeline.signals[newest].verdict.evidence if r.time > drawn))
        return AlertChange(self.service.id, timeline.rule, change, body, is_muted, newest, later)

    def _changes_of(self, timeline: Timeline, standing: list[Alert], news_from: datetime) -> list[Change]:
        span = {"news_from": news_from, "seen_from": self._now - HISTORY, "now": self._now}
        changes = list(alerts.changes(timeline.episodes(), standing, **span))
        if doubted := [change.alert for change in changes if change.alert and change.takes_back]:
            timeline.uphold(doubted)
            return list(alerts.changes(timeline.episodes(), standing, **span))
        return changes

    def _is_only_another_models_view(self, change: Change, rule: AlertRule, news_from: datetime) -> bool:
        """No model judges anew the alerts of one that is gone, as after an upgrade. Only results change them."""
        alert, episode, event, _ = change
        if alert is None or not isinstance(rule, ScoreRule):
            return False
        is_replaced = all(era.service.version != alert.version for era in self._eras) and self._stands_as_it_was(alert)
        if change.takes_back:
            return is_replaced or self._is_of_a_lost_model(alert, rule)
        is_old = episode is not None and all(signal.known < news_from for signal in episode.signals)
        return is_replaced and is_old and event == Status.ESCALATED

    def _stands_as_it_was(self, alert: Alert) -> bool:
        """Whether none of its results has been retracted or corrected since."""
        standing = {result.source for result in chain.from_iterable(self._chart.results.values())}
        return all(
            source in standing and self._corrected.get(source, ALWAYS) <= (alert.changed or ALWAYS)
            for source in alert.sources
        )

    def _is_of_a_lost_model(self, alert: Alert, rule: AlertRule) -> bool:
        """A stand-in for a model that can no longer be loaded may not withdraw or lower that model's alerts."""
        return any(
            era.is_stand_in and alert.first < following.start and alert.last + rule.timing.stands_for >= era.start
            for era, following in pairwise(self._eras)
        )


def _widened_to_its_draw(alert: Alert, chart: Chart) -> Alert:
    """Widens the alert's span to include its draw, so that it stays the same alert if a lab corrects the time."""
    # A result that has come a second way has the time of its twin.
    twins = [entry for entry in chart.set_aside if entry.fault is Fault.SECOND_VALUE]
    entries: list[Result | SetAside] = [*chain.from_iterable(chart.results.values()), *twins]
    drawn = [entry.time for entry in entries if entry.time and entry.source in alert.sources[:1]]
    return alert._replace(
        first=min([alert.first, *drawn]), last=max([alert.last, *drawn]), drawn=max(drawn, default=alert.drawn)
    )

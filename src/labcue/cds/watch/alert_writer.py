"""Writing a review's changes to the alerts, each with its history and its messages."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection

from labcue.cds.database import alert_log
from labcue.cds.database.schema import alerts
from labcue.cds.settings import Settings
from labcue.cds.watch import paging
from labcue.cds.watch.paging import Page
from labcue.cds.watch.reading_plan import HISTORY
from labcue.cds.watch.reviewer import PatientReview
from labcue.cds.watch.service_review import AlertChange
from labcue.clinical.alerts import UNSEEN, Alert, Episode, Status
from labcue.json_object import Json
from labcue.services.alert_rule import AlertRule

HOUR = timedelta(hours=1)
TAKEN_BACK = "its result was retracted or corrected, or no longer meets the rule, which is no all-clear"
FALSE_DEATH = "the death was entered in error"
DOUBLE = "the same result has another alert"


@dataclass
class AlertWriter:
    """A writer works within one transaction, for one patient."""

    connection: Connection
    settings: Settings
    review: PatientReview
    now: datetime
    _pages: list[Page] = field(default_factory=list)

    def write(self) -> None:
        for service in self.review.outcomes:
            for found in self.review.changes(service):
                alert, episode, event, _ = found.change
                if alert and alert.was_closed_by_death and event != Status.ESCALATED:
                    # It is kept as it was, in case the death is taken back.
                    continue
                if episode is None:
                    assert alert and event
                    alert_log.change(self.connection, alert.id, status=event)
                    reason = DOUBLE if event == Status.CLOSED else TAKEN_BACK
                    alert_log.announce(self.connection, alert.id, event, self.now, reason=reason)
                elif alert is None:
                    self._raise(found, episode)
                else:
                    self._update(found, alert, episode)
        paging.send(self.connection, self.settings.notify, self._pages, self.now)

    def reopen_after_false_death(self) -> None:
        """An alert that nobody has answered pages as a new one does, since none pages for the dead."""
        changes = [found for service in self.review.outcomes for found in self.review.changes(service)]
        standing = {found.change.alert.id: found for found in changes if found.change.alert and found.change.episode}
        for id, status in alert_log.reopen_after_false_death(
            self.connection, self.review.patient.chart.patient
        ).items():
            if status in UNSEEN and (found := standing.get(id)) and (alert := found.change.alert):
                self._call_for_attention(id, Status.ESCALATED, found, alert.rank, reason=FALSE_DEATH)
            else:
                event = Status.ESCALATED if status in UNSEEN else status
                alert_log.announce(self.connection, id, event, self.now, reason=FALSE_DEATH)
        paging.send(self.connection, self.settings.notify, self._pages, self.now)

    def _raise(self, found: AlertChange, episode: Episode) -> None:
        rank = episode.peak.rank
        id = alert_log.add(
            self.connection,
            self.now,
            patient=self.review.patient.chart.patient,
            service=found.service,
            rule=found.rule.id,
            status=Status.ESCALATED if episode.signals[0].rank < rank else Status.RAISED,
            rank=rank,
            silent=self.settings.is_silent(found.service),
            body=found.body,
            later=found.later,
            first=episode.first,
            last=episode.last,
        )
        self._call_for_attention(id, Status.RAISED, found, rank)

    def _update(self, found: AlertChange, alert: Alert, episode: Episode) -> None:
        _, _, event, shown = found.change
        rank, goes_on = shown.rank if shown else alert.rank, episode.last > alert.last or event == Status.ESCALATED
        values: Json = {"later": found.later} | ({"rank": rank, "body": found.body} if shown else {})
        # Without the stays, two encounters look like one episode.
        if self.review.is_whole(found.service):
            first = episode.first if alert.first >= self.review.patient.at - HISTORY else alert.first
            values |= {"first": first, "last": episode.last}
        values |= {"revision": alerts.c.revision + 1} if goes_on else {}
        values |= {"status": Status.ESCALATED, "expired": None} if event == Status.ESCALATED else {}
        values |= {} if self._pages_now(found, rank) else {"remind_at": None}
        alert_log.change(self.connection, alert.id, **values)

        # An alert that began in silent mode and goes on after it must not stay hidden.
        if goes_on and not self.settings.is_silent(found.service) and alert_log.unsilence(self.connection, alert.id):
            self._call_for_attention(alert.id, Status.RAISED, found, rank)
        elif event == Status.ESCALATED:
            self._call_for_attention(alert.id, event, found, rank)
        elif event == "lowered" or (
            event and alert_log.change(self.connection, alert.id, only_from=[Status.ACKNOWLEDGED], status=event)
        ):
            self._announce(alert.id, event, found.rule)
        elif not self.settings.is_silent(found.service):
            self._ask_for_repeat(alert, found, episode)

    def _call_for_attention(self, id: object, event: str, found: AlertChange, rank: int, **detail: str) -> None:
        notify, alert = self.settings.notify, found.change.alert
        is_new_level = alert is None or event == Status.RAISED or rank > alert.rank or alert.was_closed_by_death
        pages = bool(notify.channels) and not found.is_muted and self._pages_now(found, rank, is_new_level=is_new_level)
        message = alert_log.add_event(self.connection, id, event, self.now, paged=pages, **detail)
        if pages:
            self._pages.append(Page(message, found.rule.joins_pages))
        if pages and notify.destinations:
            alert_log.change(self.connection, id, remind_at=self.now + notify.remind_after)

    def _ask_for_repeat(self, alert: Alert, found: AlertChange, episode: Episode) -> None:
        newest, within = found.newest, found.rule.timing.repeat_within
        if not (within and newest and newest.drawn == episode.last):
            return
        quiet_since = self.now - self.settings.notify.remind_after
        if found.rule.awaits_repeat(newest, self.review.patient) and alert_log.ask_for_repeat(
            self.connection, alert.id, newest.drawn, quiet_since
        ):
            reason = f"not repeated in {within / HOUR:g} hours"
            summary = f"{reason.capitalize()}: {found.later['values'] + '.' if found.later else '{}'}"
            self._pages.append(paging.reminder(self.connection, alert.id, reason, summary, self.now))

    def _pages_now(self, found: AlertChange, rank: int, *, is_new_level: bool = True) -> bool:
        all_levels = self.settings.notify.all_levels
        pages = found.rule.pages(rank, self.review.patient, all_levels=all_levels, is_new_level=is_new_level)
        return pages and not self.settings.is_silent(found.service)

    def _announce(self, id: object, event: str, rule: AlertRule) -> None:
        reason = TAKEN_BACK
        if event == Status.CLOSED and (hours := rule.timing.raised_again_after / HOUR):
            reason = f"{hours:g} hours below the threshold"
        elif event == Status.CLOSED:
            reason = "a later result did not meet the rule, or none came for a week"
        alert_log.announce(self.connection, id, event, self.now, reason=reason)

"""What monitoring reads of a period, as plain rows; and the scores that the watcher records for it."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, time
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, func, select

from labcue.cds.database.card_log import unpacked
from labcue.cds.database.schema import alerts, calls, cards, events, feedback, patients, scores, shadow_scores, tallies
from labcue.cds.database.store import inserter
from labcue.clinical.alerts import Status
from labcue.json_object import Json
from labcue.services.assessment import Assessment
from labcue.services.service import Service

AT_A_TIME = 5000


class ScoreRow(NamedTuple):
    time: datetime
    service: str
    unit: str | None
    patient: str
    # live, silent or shadow; and hook or watcher.
    mode: str
    source: str
    version: str | None
    status: str
    reason: str | None
    risk: float | None
    level: str | None


class CardRow(NamedTuple):
    time: datetime
    service: str
    unit: str | None
    topic: str
    state: str
    # The last feedback, with its reason; and the minutes to the first.
    answer: str | None
    reason: str | None
    minutes: float | None


class AlertRow(NamedTuple):
    time: datetime
    service: str
    unit: str | None
    rule: str
    silent: bool
    paged: bool
    withdrawn: bool
    # The last answer, with its reason; and the minutes to the first.
    answer: str | None
    reason: str | None
    minutes: float | None
    # How often it got worse, and how often a page went out again.
    escalations: int
    reminders: int


def score_of(service: Service, assessment: Assessment, *, is_silent: bool, is_sweep: bool = False) -> Json:
    """One result that is read many times gives one row."""
    known = [] if is_sweep else [result.known for result in assessment.selected.results.values()]
    refusal = assessment.selected.refusal
    return {
        "service": service.id,
        "at": max(known, default=_day_of(assessment.at)),
        "status": assessment.status.value,
        "version": service.version,
        "reason_code": refusal and refusal.code,
        "risk": assessment.score and assessment.score.risk,
        "level": assessment.level,
        "silent": is_silent,
    }


def failed_score(service: Service, now: datetime, *, is_silent: bool) -> Json:
    """A chart that fails many times gives one row a day."""
    about = {"service": service.id, "at": _day_of(now), "version": service.version, "silent": is_silent}
    return about | {"status": "failed", "reason_code": None, "risk": None, "level": None}


def _day_of(moment: datetime) -> datetime:
    return datetime.combine(moment.astimezone(UTC).date(), time(), UTC)


def add_scores(connection: Connection, patient: str, found: Iterable[Json], unit: str | None, now: datetime) -> None:
    if rows := [one | {"patient": patient, "unit": unit, "time": now} for one in found]:
        connection.execute(inserter(connection.dialect.name, scores), rows)


class Period(NamedTuple):
    connection: Connection
    start: datetime
    end: datetime

    def scores(self) -> Iterator[ScoreRow]:
        for row in self._rows(
            select(*calls.c["time", "service", "patient", "context", "assessment", "packed"]), calls.c.time
        ):
            call = unpacked(row)
            context, said = call["context"], call["assessment"]
            mode = "silent" if context.get("silent") else "live"
            answer = said.get("version"), said["status"], said.get("reason_code"), said.get("risk"), said.get("level")
            yield ScoreRow(row.time, row.service, context.get("unit"), row.patient, mode, "hook", *answer)
        for row in self._rows(select(scores), scores.c.time):
            answer = row.version, row.status, row.reason_code, row.risk, row.level
            yield ScoreRow(
                row.time, row.service, row.unit, row.patient, "silent" if row.silent else "live", "watcher", *answer
            )

    def shadow_scores(self, services: dict[str, str]) -> Iterator[ScoreRow]:
        """`services` has each candidate's service, by its checksum."""
        for row in self._rows(select(shadow_scores), shadow_scores.c.time):
            said, source = row.shadow, "hook" if row.source == "hook" else "watcher"
            answer = said["version"], said["status"], None, said["risk"], said["level"]
            yield ScoreRow(
                min(row.at, row.time), services.get(row.checksum, ""), None, row.patient, "shadow", source, *answer
            )

    def cards(self) -> Iterator[CardRow]:
        columns = [*calls.c["time", "service", "context", "packed"], *cards.c["id", "topic", "state"]]
        replies = [feedback.c.outcome, feedback.c.detail, feedback.c.time.label("answered")]
        query = select(*columns, *replies).select_from(calls.join(cards).outerjoin(feedback))
        for _, its in groupby(
            self._rows(query.order_by(cards.c.id, feedback.c.time), calls.c.time), lambda row: row.id
        ):
            first, *later = its
            last, context = (later or [first])[-1], unpacked(first)["context"]
            reason = last.detail and (last.detail["reason"] or {}).get("code")
            answer = last.outcome, reason, _minutes(first.time, first.answered)
            yield CardRow(first.time, first.service, context.get("unit"), first.topic, first.state, *answer)

    def alerts(self) -> Iterator[AlertRow]:
        """An alert counts in the week in which it was raised, with all that has become of it since."""
        columns = [
            *alerts.c["id", "service", "rule", "status", "silent", "raised"],
            patients.c.label,
            *events.c["event", "time", "detail"],
        ]
        query = select(*columns).select_from(alerts.join(patients).join(events)).order_by(alerts.c.id, events.c.id)
        for _, its in groupby(self._rows(query, alerts.c.raised), lambda row: row.id):
            history = list(its)
            alert, answers = (
                history[0],
                [one for one in history if one.event in (Status.ACKNOWLEDGED, Status.DISMISSED)],
            )
            # One that began in silent mode is raised again when it is first shown.
            shown = max((one.time for one in history if one.event == Status.RAISED), default=alert.raised)
            again = [bool(one.detail.get("reason")) for one in history if one.event == Status.ESCALATED]
            yield AlertRow(
                alert.raised,
                alert.service,
                alert.detail.get("unit", (alert.label or {}).get("unit")),
                alert.rule or alert.service,
                alert.silent,
                any(one.detail.get("paged") for one in history),
                alert.status == Status.WITHDRAWN,
                answers[-1].event if answers else None,
                answers[-1].detail.get("reason") if answers else None,
                _minutes(shown, answers[0].time if answers else None),
                again.count(False),
                again.count(True),
            )

    def results(self) -> Iterator[tuple[datetime, str, str, int]]:
        """The feed's results by hour, analyte and kind, such as `usual` or `high`."""
        return (
            tuple(row) for row in self._rows(select(*tallies.c["hour", "analyte", "kind", "count"]), tallies.c.hour)
        )

    def size(self) -> int:
        counts = (select(func.count()).where(t.c.time >= self.start, t.c.time < self.end) for t in (calls, scores))
        return sum(self.connection.scalar(query) or 0 for query in counts)

    def _rows(self, query: Select[Any], time: Any) -> Iterable[Any]:
        return self.connection.execute(
            query.where(time >= self.start, time < self.end).execution_options(yield_per=AT_A_TIME)
        )


def _minutes(start: datetime, end: datetime | None) -> float | None:
    """An EHR's clock may be behind ours."""
    return max(0, (end - start).total_seconds() / 60) if end else None

"""The status of surveillance. It is read from the database, so that any process can report a dead watcher."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log, feed_log, message_log, schema, tally_log
from labcue.cds.database.schema import alerts, outbox, patients, reviews
from labcue.cds.monitoring.blind_spots import BlindSpot
from labcue.cds.monitoring.drift import NO_PATIENT, SET_ASIDE, Drift, Finding
from labcue.cds.monitoring.durations import span
from labcue.cds.monitoring.hl7_status import Hl7Status, hl7_status
from labcue.clinical.alerts import UNSEEN

LATE = timedelta(minutes=5)
DAY = timedelta(hours=24)
EXPIRED_SHOWN_FOR = timedelta(days=7)


@dataclass
class FeedStatus:
    # While there is any problem, an empty worklist cannot be trusted.
    problems: list[str]
    warnings: list[str]
    polled: datetime | None
    news: datetime | None
    # Since the last whole poll, or since the oldest result that waits: whichever is longer.
    lag: timedelta | None
    waiting: int
    unreadable: int
    undelivered: int
    tallies: Counter[tuple[str, str]]
    drift: list[Finding]
    blind_spots: list[BlindSpot]
    # The last day's results that were seen and not read, by reason.
    unread: dict[str, int]
    open_alerts: dict[tuple[str, str], int]
    raised_today: dict[str, int]
    # How many alerts have lately ended without an answer.
    expired: int
    swept: datetime | None
    sweep_problem: str | None
    hl7: Hl7Status

    @property
    def unanswered(self) -> int:
        return sum(count for (_, status), count in self.open_alerts.items() if status in UNSEEN)


def feed_status(connection: Connection, catalog: Catalog, now: datetime) -> FeedStatus:
    state = feed_log.state(connection)
    config = state.config or {}
    queue = select(func.count(), func.min(patients.c.waiting)).where(patients.c.waiting.is_not(None))
    waiting, oldest = connection.execute(queue.where(patients.c.error.is_(None))).one()
    unreadable = connection.scalar(select(func.count()).where(patients.c.error.is_not(None))) or 0
    unsent = select(func.count(), func.min(outbox.c.time)).where(outbox.c.due.is_not(None))
    undelivered, first_unsent = connection.execute(unsent.where(outbox.c.channel.in_(config.get("channels", [])))).one()
    tallies = tally_log.sums(connection, schema.tallies, ("analyte", "kind"), now - DAY)
    unread = {kind: sum(n for key, n in tallies.items() if key[1] == kind) for kind in (SET_ASIDE, NO_PATIENT)}
    unread["unknown_code"] = tally_log.sums(connection, schema.unknown_tests, ["hour"], now - DAY).total()
    spots = [BlindSpot(*stored) for stored in config.get("blind_spots", [])]
    hl7 = hl7_status(connection, config, now)
    findings = list(Drift.of(catalog).findings(tallies))

    problems = [f"The last poll failed: {state.error}."] if state.error else []
    problems += catalog.problems.values()
    if state.polled is None:
        problems.append("The feed has never been read.")
    elif state.polled - now > LATE:
        problems.append("The clock has stepped back, and the feed has not been read since.")
    elif now - state.polled > max(timedelta(seconds=3 * config["poll_seconds"]), timedelta(minutes=2)):
        problems.append(f"The feed has not been read for {span(now - state.polled)}.")
    elif state.news is None or now - state.news > timedelta(minutes=config["quiet_minutes"]):
        problems.append(f"No result has arrived {f'for {span(now - state.news)}' if state.news else 'yet'}.")
    if oldest and now - oldest > LATE:
        problems.append(f"Results have waited {span(now - oldest)} to be assessed.")
    if unreadable and (stuck := _stuck(connection, now)):
        problems.append(f"Most charts cannot be read: {stuck} have results that were not assessed.")
    problems += [spot.sentence for spot in spots if spot.kind == "replaced"] + hl7.problems
    warnings = [
        f"The {service} service runs silently: its alerts are not listed." for service in config.get("silent", [])
    ]
    if unknown := config.get("unknown_patients"):
        warnings.append(f"Ids of the census that are no Patient on the server, and are not watched: {unknown}.")
    warnings += config.get("refusals", []) + hl7.warnings
    warnings += [spot.sentence for spot in spots if spot.kind != "replaced"]
    if unread[NO_PATIENT]:
        warnings.append(f"Results of the last day that name no patient, and were not assessed: {unread[NO_PATIENT]}.")
    if first_unsent and now - first_unsent > LATE:
        warnings.append(f"Notifications have not been delivered for {span(now - first_unsent)}: {undelivered}.")
    warnings += [
        f"Every recipient of {name} was refused." for name in message_log.refused_for_good(connection, now - DAY)
    ]

    by_status = select(alerts.c.service, alerts.c.status, func.count()).where(alert_log.is_open())
    recent = select(alerts.c.service, func.count()).where(alerts.c.changed >= now - DAY, alerts.c.raised >= now - DAY)
    expired = select(func.count()).where(alerts.c.expired >= now - EXPIRED_SHOWN_FOR, ~alerts.c.silent)
    return FeedStatus(
        problems,
        [*warnings, *(finding.sentence for finding in findings)],
        state.polled,
        state.news,
        state.polled and now - min(state.polled, oldest or now),
        waiting,
        unreadable,
        undelivered,
        tallies,
        findings,
        spots,
        unread,
        {(service, status): n for service, status, n in connection.execute(by_status.group_by("status", "service"))},
        {row[0]: row[1] for row in connection.execute(recent.group_by(alerts.c.service))},
        connection.scalar(expired) or 0,
        state.swept,
        _sweep_problem(state.swept, state.sweep_error, bool(config.get("sweeps")), now),
        hl7,
    )


def _stuck(connection: Connection, now: datetime) -> int:
    """Counts the charts that have failed for a while. Returns 0 if at least as many were read in the last hour."""
    failing = select(func.count()).where(patients.c.error.is_not(None), patients.c.waiting < now - LATE)
    reviewed = select(func.count(reviews.c.patient.distinct())).select_from(reviews.join(patients))
    read = reviewed.where(reviews.c.source == "poll", patients.c.error.is_(None))
    stuck = connection.scalar(failing) or 0
    return stuck if stuck > (connection.scalar(read.where(reviews.c.time >= now - timedelta(hours=1))) or 0) else 0


def _sweep_problem(swept: datetime | None, error: str | None, is_set_up: bool, now: datetime) -> str | None:
    if error:
        return f"The last sweep failed: {error}."
    if swept is None:
        return "No sweep has finished yet." if is_set_up else "No sweep is set up."
    return f"The last sweep was {span(now - swept)} ago." if now - swept > 1.5 * DAY else None

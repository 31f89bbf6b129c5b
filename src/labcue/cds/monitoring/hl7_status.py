"""What is wrong with the HL7 v2 feed, as far as the database shows it."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection

from labcue.cds.database import hl7_log, hl7_store
from labcue.cds.monitoring.durations import span
from labcue.cds.settings import Settings
from labcue.json_object import Json

DAY = timedelta(days=1)
MOST_NAMED, BASELINE_DAYS = 3, 365


class Hl7Status(NamedTuple):
    problems: list[str]
    warnings: list[str]
    # By sender, the time since its last message that could be read.
    quiet: dict[str, timedelta]
    # The last day's refused messages.
    refused: int


def hl7_config(settings: Settings, doubts: list[str]) -> Json | None:
    """What a watcher stores of its settings, for `hl7_status`."""
    warnings, days = list(doubts), settings.database.retention_days
    if days and days < BASELINE_DAYS and not settings.fhir.url:
        warnings.append(f"Results are kept for only {days} days, so an older baseline is not seen.")
    own = {"quiet_minutes": settings.hl7.quiet_minutes, "has_zone": bool(settings.site.timezone), "warnings": warnings}
    return own if settings.hl7.is_on else None


def identity_doubts(connection: Connection, *, has_server: bool, now: datetime) -> list[str]:
    """Warns of the last day's patients who may have a second chart, which labcue does not join with theirs."""
    pairs, unmatched = hl7_store.in_doubt(connection, now - DAY)
    doubts = []
    if pairs:
        names = ", ".join(sorted({pair[n] or "none" for pair in pairs for n in (1, 2)})[: 2 * MOST_NAMED])
        doubts.append(
            f"Patients whose record number also came from another authority, and is kept apart: "
            f"{len({pair[0] for pair in pairs}):,} ({names}). If these mean one number, "
            "list them in site.hl7_authorities. If they are listed, the dates of birth differ."
        )
    if has_server and unmatched:
        doubts.append(
            f"Patients of the HL7 feed who were not found on the FHIR server, and are judged on the feed alone: "
            f"{len(unmatched):,}. See site.hl7_authorities and site.mrn_system."
        )
    return doubts


def hl7_status(connection: Connection, config: Json, now: datetime) -> Hl7Status:
    """`config` is the watcher's."""
    if not (own := config.get("hl7")):
        return Hl7Status([], [], {}, 0)
    senders, refusals = hl7_log.senders(connection), hl7_log.refusal_counts(connection, now - DAY)
    quiet = {sender.name: now - sender.heard for sender in senders}
    limits = {name: timedelta(minutes=own["quiet_minutes"].get(name, config["quiet_minutes"])) for name in quiet}
    problems = [
        f"The HL7 sender {name} has sent nothing for {span(t)}." for name, t in quiet.items() if t > limits[name]
    ]
    problems = problems[:MOST_NAMED] if senders else ["No HL7 message has been read yet."]
    if not own["has_zone"] and any(sender.lacked_zone and sender.lacked_zone > now - DAY for sender in senders):
        problems.append("HL7 results whose times have no offset are not assessed: set site.timezone.")
    warnings = [
        f"Messages of {sender.name} hold stray bytes, so a unit may be unread: set site.hl7_encoding."
        for sender in senders
        if sender.garbled and sender.garbled > now - DAY
    ][:MOST_NAMED]
    if refusals:
        reasons = "; ".join(f"{count:,} as {reason}" for reason, count in list(refusals.items())[:MOST_NAMED])
        warnings.append(
            f"HL7 messages of the last day that were refused, and not assessed: {sum(refusals.values()):,} "
            f"({reasons}). `labcue hl7 refused` lists them."
        )
    return Hl7Status(problems, [*warnings, *own["warnings"]], quiet, sum(refusals.values()))

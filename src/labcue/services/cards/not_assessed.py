"""The "not assessed" card, which keeps an unreadable result from passing for good news."""

from collections.abc import Sequence
from datetime import timedelta, tzinfo
from typing import NamedTuple

from labcue.clinical.results import ROUTINE, VOID, Fault, Result, SetAside
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.prediction import MODEL_FAILED
from labcue.services.assessment import ModelAssessment
from labcue.services.cards import evidence
from labcue.services.cards.card import LONGEST_SUMMARY, Card, Course, lead, paragraphs, shortened, topic_of
from labcue.services.cards.wording import label, when

MAX_LINES = 10


class Unread(NamedTuple):
    """What could not be assessed, and why."""

    subject: str
    cause: str
    entries: Sequence[SetAside] = ()
    # Results that were read, and could not be judged together.
    results: Sequence[Result] = ()
    # Whether older results were assessed in their place.
    has_older: bool = False

    @property
    def summary(self) -> str:
        scope = " on the newest results" if self.has_older else ""
        return f"{self.subject} not assessed{scope}: {self.cause}."[:LONGEST_SUMMARY]


def unread_results(snapshot: Snapshot, analytes: Sequence[str], within: timedelta) -> list[SetAside]:
    """The entries of these analytes that were set aside, and may be newer than any result that could be read."""
    found: dict[SetAside, None] = {}
    for analyte in analytes if snapshot.chart.set_aside else ():
        usable = snapshot.latest(analyte, within)
        for entry in snapshot.set_aside([analyte], within):
            if entry.analyte and entry.fault not in ROUTINE | VOID:
                is_news = usable is None or entry.may_be_after(usable.time)
            else:
                # With nothing to read, these may be the results that were asked for.
                is_news = usable is None and entry.fault in (Fault.OTHER_PATIENT, Fault.UNIDENTIFIED)
            found |= {entry: None} if is_news else {}
    return list(found)


def set_aside_cause(entries: Sequence[SetAside]) -> str:
    newest = max(entries, key=lambda entry: entry.known)
    if newest.analyte:
        return f"the result for {label(newest.analyte)} was set aside ({newest.fault})"
    return "an entry of the chart could not be read"


def model_not_assessed_cards(assessment: ModelAssessment, subject: str, zone: tzinfo) -> list[Card]:
    if assessment.selected.refusal is MODEL_FAILED:
        cause = MODEL_FAILED.reason
    elif assessment.lacks_age:
        cause = "the chart has no usable birth date"
    elif assessment.is_withheld:
        cause = "the server withholds some results"
    elif assessment.piecemeal:
        cause = "the latest values look abnormal, and are not one complete count"
    elif assessment.unusable:
        cause = set_aside_cause(assessment.unusable)
    else:
        return []
    unread = Unread(subject, cause, assessment.unusable, assessment.piecemeal, assessment.score is not None)
    topic = topic_of(assessment.manifest.rules or assessment.manifest.name)
    return [not_assessed_card(topic, unread, evidence.provenance(assessment), zone)]


def failure_card(id: str, title: str, cause: str, is_clinician: bool) -> Card:
    """For a service that failed while others answer the same call. Only a clinician is told which one."""
    if not is_clinician:
        summary, detail = "A part of your chart could not be checked.", "Ask your care team about your results."
        return Card("failed", "info", summary, detail, {}, course=Course.FAILURE, reports=frozenset(["a failure"]))
    detail = "Read the chart yourself. This card says nothing about the patient. Any other card still holds."
    return Card(
        f"{topic_of(id)}failed", "info", shortened(f"{title} not assessed: {cause}."), detail, {}, course=Course.FAILURE
    )


def not_assessed_card(topic: str, unread: Unread, provenance: str, zone: tzinfo) -> Card:
    entries = sorted(unread.entries, key=lambda entry: entry.known, reverse=True)
    lines = dict.fromkeys(_line(entry, zone) for entry in entries)
    detail = paragraphs(
        lead(
            "Read the results in the chart yourself. This card says nothing about the patient.",
            "Any other card rests on the remaining results." if unread.has_older else None,
        ),
        "\n".join(list(lines)[:MAX_LINES]),
        evidence.values_table(unread.results, zone),
        provenance,
    )
    # Each unread result has its own grade, so that a new one shows the card again after an override.
    items: list[SetAside | Result] = [*entries, *unread.results]
    grades = dict.fromkeys([unread.cause, *(f"{item.source} {item.time}" for item in items)], 1)
    return Card(f"{topic}notassessed", "info", unread.summary, detail, grades)


def _line(entry: SetAside, zone: tzinfo) -> str:
    drawn = f", drawn {when(entry.time, zone)}" if entry.time and entry.fault is not Fault.NO_TIME else ""
    return f"- {label(entry.analyte or 'Unknown test', capital=True)}{drawn}: {entry.fault}"

"""The card that keeps a result which could not be read from passing for good news."""

from datetime import tzinfo

from labcue.cds.cards import evidence
from labcue.cds.cards.card import LONGEST_SUMMARY, Card, paragraphs, section
from labcue.cds.cards.generic import topic_of
from labcue.cds.cards.wording import label, when
from labcue.clinical.results import Fault, Result, SetAside
from labcue.model_store.assessment import Assessment

MOST_LINES = 10


def not_assessed_cards(assessment: Assessment, subject: str, zone: tzinfo) -> list[Card]:
    entries = sorted(assessment.unusable, key=lambda entry: entry.known, reverse=True)
    if assessment.lacks_age:
        cause = "the chart has no usable birth date"
    elif assessment.piecemeal:
        cause = "the latest values look abnormal, and are not one complete count"
    elif entries and entries[0].analyte:
        cause = f"the result for {label(entries[0].analyte)} was set aside ({entries[0].fault})"
    elif entries:
        cause = "an entry of the chart could not be read"
    else:
        return []
    lines = dict.fromkeys(_line(entry, zone) for entry in entries)
    detail = paragraphs(
        section("Next", "Read the results in the chart yourself. This card says nothing about the patient."),
        "\n".join(list(lines)[:MOST_LINES]),
        evidence.values_table(assessment.piecemeal, zone),
        "Any other card rests on the remaining results." if assessment.score else None,
        evidence.provenance(assessment),
    )
    scope = " on the newest results" if assessment.score else ""
    # Another unread result is news, whatever was said of the last.
    unread: list[SetAside | Result] = [*entries, *assessment.piecemeal]
    grades = dict.fromkeys([cause, *(f"{item.source} {item.time}" for item in unread)], 1)
    summary = f"{subject} not assessed{scope}: {cause}."
    topic = f"{assessment.manifest.rules or topic_of(assessment.manifest.name)}notassessed"
    return [Card(topic, "info", summary[:LONGEST_SUMMARY], detail, grades)]


def _line(entry: SetAside, zone: tzinfo) -> str:
    drawn = f", drawn {when(entry.time, zone)}" if entry.time and entry.fault is not Fault.NO_TIME else ""
    return f"- {label(entry.analyte or 'Unknown test', capital=True)}{drawn}: {entry.fault}"

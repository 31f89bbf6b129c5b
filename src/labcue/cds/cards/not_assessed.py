"""The card that keeps a result which could not be read from passing for good news."""

from datetime import tzinfo

from labcue.cds.cards import evidence
from labcue.cds.cards.card import Card, paragraphs, section
from labcue.cds.cards.wording import label, when
from labcue.model_store.assessment import Assessment

MOST_LINES = 10


def not_assessed_cards(assessment: Assessment, subject: str, zone: tzinfo) -> list[Card]:
    entries = sorted(assessment.unusable, key=lambda entry: entry.known, reverse=True)
    if assessment.lacks_age:
        cause = "the chart has no usable birth date"
    elif entries:
        cause = f"the result for {label(entries[0].analyte or '')} was set aside ({entries[0].fault})"
    else:
        return []
    lines = dict.fromkeys(
        f"- {label(e.analyte or '', capital=True)}{f', drawn {when(e.time, zone)}' if e.time else ''}: {e.fault}"
        for e in entries
    )
    detail = paragraphs(
        section("Next", "Read the results in the chart yourself. This card says nothing about the patient."),
        "\n".join(list(lines)[:MOST_LINES]),
        "Any other card rests on the remaining results." if assessment.score else None,
        evidence.provenance(assessment),
    )
    scope = " on the newest results" if assessment.score else ""
    return [Card(f"{assessment.manifest.rules}notassessed", "info", f"{subject} not assessed{scope}: {cause}.", detail)]

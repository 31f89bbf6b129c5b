"""The formats of `labcue score`."""

import json
from collections.abc import Iterable
from datetime import UTC, tzinfo
from typing import IO

from labcue.cds.cards.select import cards_for
from labcue.cds.cards.wording import percent, when
from labcue.cds.output import terminal
from labcue.cds.output.records import record
from labcue.model_store.assessment import Assessment


def write_jsonl(assessments: Iterable[Assessment], out: IO[str], zone: tzinfo | None) -> None:
    for assessment in assessments:
        out.write(json.dumps(record(assessment)) + "\n")


def write_table(assessments: Iterable[Assessment], out: IO[str], zone: tzinfo | None) -> None:
    rows = [
        (
            assessment.patient,
            when(assessment.at, zone or UTC),
            assessment.manifest.name,
            _outcome(assessment),
            " ".join(card.summary for card in cards_for(assessment, zone)) if assessment.findings else "",
            len(assessment.set_aside) or "",
        )
        for assessment in assessments
    ]
    headers = ["Patient", "At", "Model", "Risk", "Cards", "Set aside"]
    terminal.console(out, piped_width=300).print(terminal.table(headers, rows))


def write_cards(assessments: Iterable[Assessment], out: IO[str], zone: tzinfo | None) -> None:
    console = terminal.console(out, piped_width=110)
    for assessment in assessments:
        heading = f"{assessment.patient}, {assessment.manifest.name}, {when(assessment.at, zone or UTC)}"
        cards = cards_for(assessment, zone)
        console.print(terminal.plain(heading if cards else f"{heading}: no card; {_outcome(assessment)}"))
        for card in cards:
            console.print(terminal.card_panel(card.indicator, card.summary, card.detail))


def _outcome(assessment: Assessment) -> str:
    if refusal := assessment.selected.refusal:
        return f"{refusal.status.replace('_', ' ')}: {refusal.reason}"
    risk = percent(assessment.score.risk) if assessment.score else ""
    return f"{risk} {assessment.level or ''}".strip()


WRITERS = {"table": write_table, "jsonl": write_jsonl, "cards": write_cards}

"""The formats of `labcue score`: what a worker makes of an assessment, and how those are written."""

import csv
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, tzinfo
from itertools import islice
from typing import Any, NamedTuple, TextIO

import msgspec

from labcue.cds.cards.select import cards_for
from labcue.cds.cards.wording import percent, when
from labcue.cds.output import terminal
from labcue.cds.output.records import FLAT, flat_record, record
from labcue.errors import SettingsError
from labcue.model_store.assessment import Assessment


class Format(NamedTuple):
    # Of an assessment, its line in a wide table, and the site's time zone.
    render: Callable[[Assessment, int | None, tzinfo | None], Any]
    write: Callable[[Iterator[Any], TextIO], None]


def _json(assessment: Assessment, line: int | None, _: tzinfo | None) -> str:
    return msgspec.json.format(
        msgspec.json.encode(record(assessment) | ({"line": line} if line else {})), indent=0
    ).decode()


def _write_lines(lines: Iterable[str], out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in lines)


def _flat(assessment: Assessment, line: int | None, _: tzinfo | None) -> list[Any]:
    return flat_record(assessment, line)


def _write_csv(rows: Iterable[list[Any]], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(FLAT)
    # A spreadsheet would run an id that starts like a formula.
    writer.writerows([f"'{id}" if id.lstrip().startswith(tuple("=+-@")) else id, *rest] for id, *rest in rows)


def _write_parquet(rows: Iterator[list[Any]], out: TextIO) -> None:
    try:
        import pyarrow
        from pyarrow import parquet
    except ModuleNotFoundError:
        raise SettingsError("Parquet needs pyarrow: install labcue with its `train` extra") from None
    plain = pyarrow.schema(FLAT.items())
    schema = plain.set(plain.get_field_index("at"), pyarrow.field("at", pyarrow.timestamp("us", "UTC")))
    with parquet.ParquetWriter(out.buffer, schema) as writer:
        while batch := list(islice(rows, 50_000)):
            writer.write_table(pyarrow.table(list(map(list, zip(*batch, strict=True))), schema=plain).cast(schema))


def _table_row(assessment: Assessment, _: int | None, zone: tzinfo | None) -> tuple[object, ...]:
    return (
        assessment.patient,
        when(assessment.at, zone or UTC),
        assessment.manifest.name,
        _outcome(assessment),
        " ".join(card.summary for card in cards_for(assessment, zone)),
        len(assessment.set_aside) or "",
    )


def _write_table(rows: Iterator[tuple[object, ...]], out: TextIO) -> None:
    headers = ["Patient", "At", "Model", "Risk", "Cards", "Set aside"]
    while page := list(islice(rows, 1000)):
        terminal.console(out, piped_width=300).print(terminal.table(headers, page))


def _cards(assessment: Assessment, _: int | None, zone: tzinfo | None) -> tuple[str, list[tuple[str, str, str]]]:
    heading = f"{assessment.patient}, {assessment.manifest.name}, {when(assessment.at, zone or UTC)}"
    cards: list[tuple[str, str, str]] = [(c.indicator, c.summary, c.detail) for c in cards_for(assessment, zone)]
    return heading if cards else f"{heading}: no card; {_outcome(assessment)}", cards


def _write_cards(entries: Iterable[tuple[str, list[tuple[str, str, str]]]], out: TextIO) -> None:
    console = terminal.console(out, piped_width=110)
    for heading, cards in entries:
        console.print(terminal.plain(heading))
        for card in cards:
            console.print(terminal.card_panel(*card))


def _outcome(assessment: Assessment) -> str:
    if refusal := assessment.selected.refusal:
        return f"{refusal.status.replace('_', ' ')}: {refusal.reason}"
    risk = percent(assessment.score.risk) if assessment.score else ""
    return f"{risk} {assessment.level or ''}".strip()


FORMATS = {
    "table": Format(_table_row, _write_table),
    "jsonl": Format(_json, _write_lines),
    "csv": Format(_flat, _write_csv),
    "parquet": Format(_flat, _write_parquet),
    "cards": Format(_cards, _write_cards),
}

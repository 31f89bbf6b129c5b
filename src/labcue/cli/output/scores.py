"""The output formats of `labcue score`. Workers render each assessment, and the main process writes them out."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TextIO

import msgspec

from labcue.cli.output import terminal
from labcue.errors import SettingsError
from labcue.services import registry
from labcue.services.assessment import Assessment
from labcue.services.cards.wording import percent, when
from labcue.services.record import instant, record, six_digits
from labcue.services.service import Service, Viewer

# The columns of CSV and Parquet, with their Arrow types.
FINDINGS = {name: type for id in registry.BUILT_IN for name, type in registry.class_of(id).columns.items()}
FLAT = {
    "patient": "str",
    "line": "int64",
    **dict.fromkeys(("model", "version", "at", "status", "reason_code", "reason"), "str"),
    "risk": "double",
    "level": "str",
    **FINDINGS,
    "suggestions": "str",
    "missing": "str",
    "set_aside": "int64",
}


class Format(NamedTuple):
    # `render` takes a service, its assessment, and the row's line number if the input is a wide table.
    render: Callable[[Service, Assessment, int | None], Any]
    write: Callable[[Iterator[Any], TextIO], None]


def _json(service: Service, assessment: Assessment, line: int | None) -> str:
    return msgspec.json.format(
        msgspec.json.encode(record(service, assessment) | ({"line": line} if line else {})), indent=0
    ).decode()


def _write_lines(lines: Iterable[str], out: TextIO) -> None:
    out.writelines(f"{line}\n" for line in lines)


def _flat(service: Service, assessment: Assessment, line: int | None) -> list[Any]:
    refusal, score = assessment.selected.refusal, assessment.score
    return [
        *(assessment.patient, line, service.name, service.version, instant(assessment.at), assessment.status.value),
        *((refusal.code, refusal.reason) if refusal else (None, None)),
        *(score and six_digits(score.risk), assessment.level),
        *map(service.figures(assessment).get, FINDINGS),
        *(" ".join(assessment.plan.suggestions), " ".join(assessment.selected.missing), len(assessment.set_aside)),
    ]


def _write_csv(rows: Iterable[list[Any]], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(FLAT)
    writer.writerows([as_cell(id), *rest] for id, *rest in rows)


def as_cell(text: str) -> str:
    """A text that starts like a formula gets a leading quote, or a spreadsheet would execute it."""
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text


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


def _table_row(service: Service, assessment: Assessment, _: int | None) -> tuple[object, ...]:
    return (
        assessment.patient,
        when(assessment.at, service.setup.zone),
        service.name,
        _outcome(assessment),
        " ".join(card.summary for card in service.cards(assessment, Viewer())),
        len(assessment.set_aside) or "",
    )


def _write_table(rows: Iterator[tuple[object, ...]], out: TextIO) -> None:
    headers = ["Patient", "At", "Model", "Risk", "Cards", "Set aside"]
    while page := list(islice(rows, 1000)):
        terminal.console(out, piped_width=300).print(terminal.table(headers, page))


def _cards(service: Service, assessment: Assessment, _: int | None) -> tuple[str, list[tuple[str, str, str]]]:
    heading = f"{assessment.patient}, {service.name}, {when(assessment.at, service.setup.zone)}"
    cards: list[tuple[str, str, str]] = [
        (c.indicator, c.summary, c.detail) for c in service.cards(assessment, Viewer())
    ]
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

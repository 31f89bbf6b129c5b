"""Reads tables in two passes: the first sorts rows into shards by patient, and the second builds charts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.cohort.spill import Piece, shard_of, spill
from labcue.connectors.cohort.subjects import Reading, Shard, Subject, shard_count
from labcue.connectors.cohort.workers import Progress
from labcue.connectors.files import unpacked_size
from labcue.connectors.tables import charts
from labcue.connectors.tables.fractions import refuse_fractions
from labcue.connectors.tables.row import Row
from labcue.connectors.tables.table import Table
from labcue.errors import InputError

# Bytes of a table that go into one shard. This is small because a row takes far more memory as a chart.
PER_SHARD = 2**20
NO_PATIENT_COLUMN = "patients' histories (with no column `patient`, each row counts as another patient)"


@dataclass
class TableShard:
    reading: Reading
    tables: list[Table]
    # Each piece comes with the index of its table in `tables`.
    pieces: list[tuple[int, Piece]]

    def subjects(self, ledger: Ledger) -> Iterator[Subject]:
        by_patient = defaultdict(list)
        for n, piece in self.pieces:
            for patient, line, cells in piece.load():
                by_patient[patient].append((n, line, cells))
        is_long = any(table.is_long for table in self.tables)
        for patient in sorted(by_patient):
            rows = [Row(self.tables[n], (n, line), cells) for n, line, cells in by_patient.pop(patient)]
            yield from self._long(patient, rows, ledger) if is_long else self._wide(patient, rows, ledger)

    def _long(self, patient: str, rows: list[Row], ledger: Ledger) -> Iterator[Subject]:
        chart = charts.long_chart(patient, rows := charts.in_order(rows), self.reading.now, ledger)
        ledger.add_set_aside(chart.set_aside)
        yield Subject(chart, rows=tuple(rows))

    def _wide(self, patient: str, rows: list[Row], ledger: Ledger) -> Iterator[Subject]:
        lost = set()
        for row, chart, at in charts.wide_charts(patient, rows, self.reading.now, self.reading.at, ledger):
            lost.update(chart.set_aside)
            yield Subject(chart, at, (row,))
        ledger.add_set_aside(lost)


def split_tables(
    tables: list[Table], reading: Reading, progress: Progress, scratch: Path, ledger: Ledger
) -> list[Shard]:
    count, pieces = shard_count(sum(unpacked_size(table.path) for table in tables), PER_SHARD), defaultdict(list)
    is_long = any(table.is_long for table in tables)
    for n, table in enumerate(tables):
        table.check_columns(is_long=is_long)
        ledger.passed_over.update(f"column {name!r}" for name in table.unread)
        if "patient" not in table.columns:
            ledger.passed_over[NO_PATIENT_COLUMN] += 1
        batches = table.batches(ledger)
        for number, batch in enumerate(progress(batches, f"Reading {table.path.name}", 0) if count > 1 else batches):
            if number == 0:
                refuse_fractions(table, [cells for _, _, cells in batch])
            parts = defaultdict(list)
            for row in batch:
                parts[shard_of(row[0], count)].append(row)
            for shard, piece in spill(scratch, parts).items():
                pieces[shard].append((n, piece))
    if not pieces:
        raise InputError(f"{tables[0].path} has a header and no row")
    return [TableShard(reading, tables, shard_pieces) for _, shard_pieces in sorted(pieces.items())]

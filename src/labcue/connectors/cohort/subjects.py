"""The types that FHIR and table sources share. Both yield charts, one shard at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from labcue.clinical.chart import Chart
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.site import Site
from labcue.connectors.tables.columns import Columns
from labcue.connectors.tables.row import Row

MAX_SHARDS = 1024


@dataclass(frozen=True)
class Reading:
    site: Site
    now: datetime
    columns: Columns = field(default_factory=Columns)
    # The one time at which everyone is assessed, if there is one.
    at: datetime | None = None
    # The analytes that the models read. Other results are skipped, unless `reads_all` is set.
    analytes: frozenset[str] = frozenset()
    reads_all: bool = False
    # A column name that helps to find the header of a table that has none of labcue's names.
    anchor: str | None = None


class Subject(NamedTuple):
    chart: Chart
    # A row of a wide table is one assessment, at this time.
    at: datetime | None = None
    # The patient's table rows, kept for columns that a chart does not hold, such as outcomes.
    rows: tuple[Row, ...] = ()
    # Returns the ward that the patient was on at a given time.
    unit: Callable[[datetime], str | None] | None = None
    # That of a FHIR Patient.
    record_number: str | None = None

    @property
    def order(self) -> tuple[int, int] | str:
        return self.rows[0].place if self.at else self.chart.patient

    def row_with(self, column: str, time: datetime) -> Row | None:
        """Returns the last row up to `time` with a value in `column`, or else the first whose table has that column."""
        if len(self.rows) > 1:
            for row in reversed(self.rows):
                if (row.time is None or row.time.first <= time) and row.cell(column) is not None:
                    return row
        return next((row for row in self.rows if column in row.table.columns), None)


class Shard(Protocol):
    def subjects(self, ledger: Ledger) -> Iterator[Subject]: ...


def shard_count(size: float, per_shard: int) -> int:
    return min(MAX_SHARDS, int(size // per_shard) + 1)

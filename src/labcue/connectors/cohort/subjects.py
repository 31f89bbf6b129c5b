"""What every kind of source gives: charts, a shard at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol

from labcue.clinical.chart import Chart
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.site import Site
from labcue.connectors.tables.columns import Columns
from labcue.connectors.tables.row import Row

MOST_SHARDS = 1024


@dataclass(frozen=True)
class Reading:
    site: Site
    now: datetime
    columns: Columns = field(default_factory=Columns)
    # The one time at which everyone is assessed, if there is one.
    at: datetime | None = None
    # What the models read. Other results are passed over, unless it `reads_all`.
    analytes: frozenset[str] = frozenset()
    reads_all: bool = False
    # A column by which to find the header of a table that names no patients.
    anchor: str | None = None


class Subject(NamedTuple):
    chart: Chart
    # A row of a wide table is one assessment, at this time.
    at: datetime | None = None
    # For the columns that are no part of a chart.
    rows: tuple[Row, ...] = ()
    # The ward at a time.
    unit: Callable[[datetime], str | None] | None = None

    @property
    def order(self) -> tuple[int, int] | str:
        return self.rows[0].place if self.at else self.chart.patient

    def row_with(self, column: str, time: datetime) -> Row | None:
        """The last by then that has a value there, else the first whose table has the column."""
        if len(self.rows) > 1:
            for row in reversed(self.rows):
                if (row.time is None or row.time.first <= time) and row.cell(column) is not None:
                    return row
        return next((row for row in self.rows if column in row.table.columns), None)


class Shard(Protocol):
    def subjects(self, ledger: Ledger) -> Iterator[Subject]: ...


def shard_count(size: float, per_shard: int) -> int:
    return min(MOST_SHARDS, int(size // per_shard) + 1)

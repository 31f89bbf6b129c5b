"""The queries on the feed's hourly counts: of each analyte, and of the tests that labcue does not read."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, delete, func, select

from labcue.cds.database.schema import tallies
from labcue.cds.database.store import upsert


def add(connection: Connection, table: Table, counts: Mapping[Any, int]) -> None:
    """A key of `counts` holds the values of the table's primary key, in order."""
    if counts:
        insert, names = upsert(connection, table), [column.name for column in table.primary_key]
        rows = [dict(zip(names, key, strict=True), count=n) for key, n in sorted(counts.items())]
        more = {"count": table.c["count"] + insert.excluded["count"]}
        connection.execute(insert.on_conflict_do_update(index_elements=names, set_=more), rows)


def sums(connection: Connection, table: Table, by: Collection[str], since: datetime) -> Counter[Any]:
    """Returns the counts from that time on, summed for each tuple of the columns `by`."""
    columns = [table.c[name] for name in by]
    query = select(*columns, func.sum(table.c["count"])).where(table.c.hour >= since).group_by(*columns)
    return Counter({tuple(row[:-1]): int(row[-1]) for row in connection.execute(query)})


def forget_analytes(connection: Connection, analytes: Collection[str]) -> None:
    connection.execute(delete(tallies).where(tallies.c.analyte.in_(analytes)))


def forget(connection: Connection, table: Table, before: datetime) -> None:
    connection.execute(delete(table).where(table.c.hour < before))

"""Refuses shares that have lost their percent format: 88% neutrophils, read as 0.88%, would be neutropenia."""

import re
from collections import defaultdict
from collections.abc import Iterator

from labcue.connectors.tables import cells
from labcue.connectors.tables.cells import Cell
from labcue.connectors.tables.formats import Percentage
from labcue.connectors.tables.names import split_header
from labcue.connectors.tables.table import Table
from labcue.errors import InputError

# Fewer values could well be true, and are read in the unit that the file states. The limit is our own.
ENOUGH = 3
# It may have a flag, and has no percent sign.
_PLAIN_NUMBER = re.compile(r"(\d{0,3}[.,]\d+|\d{1,3})(?![\d.,])[^%]*")


def refuse_fractions(table: Table, rows: list[list[Cell]]) -> None:
    """Raises InputError for a test in % that has several plain numbers, none above 1 and not all whole."""
    shares = defaultdict(list)
    for test, cell in _cells_in_percent(table, rows):
        if not isinstance(cell, Percentage) and (number := _PLAIN_NUMBER.fullmatch(cells.text(cell))):
            shares[test].append(float(number[1].replace(",", ".")))
    for test, values in shares.items():
        if len(values) >= ENOUGH and max(values) <= 1 and not all(map(float.is_integer, values)):
            raise InputError(
                f"{table.path}: no value of {test!r} is above 1, so they may be fractions; "
                "write each with its sign, as 88% or 0.9%"
            )


def _cells_in_percent(table: Table, rows: list[list[Cell]]) -> Iterator[tuple[str, Cell]]:
    for column, _ in table.labs:
        if column.unit == "%":
            yield from ((column.header, row[column.index_]) for row in rows)
    if table.is_long:
        code, value, unit = table.columns["code"], table.columns["value"], table.columns.get("unit")
        for row in rows:
            if ((unit and row[unit.index_]) or value.unit) == "%":
                test = cells.text(row[code.index_]).rpartition("|")[2]
                if table.codes_without_system.get(test) or split_header(test)[0] in table.known_labs:
                    yield test, row[value.index_]

"""Says what a table's columns are, and which of its lines are rows."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from labcue.clinical.analytes import Analyte
from labcue.clinical.conditions import CONDITIONS
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.site import Mapped, Site
from labcue.connectors.tables import cells
from labcue.connectors.tables.cells import Cell
from labcue.connectors.tables.columns import Columns
from labcue.connectors.tables.header import find_header
from labcue.connectors.tables.names import (
    LABS,
    LONG,
    WIDE,
    Column,
    Names,
    is_other_id,
    is_unclear_id,
    patient_ids,
    split_header,
)
from labcue.connectors.tables.serials import EARLIEST_BIRTH, EARLIEST_EVENT, Serials
from labcue.errors import InputError

__all__ = ["LABS", "Column", "Table"]

DATED = ("time", "date", "birth_date", "issued")
YEARS = ("y", "a", "yr", "yrs", "year", "years", "j", "jahre")
TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "average", "mean"}
BATCH = 50_000

_MANGLED = re.compile(r"\d[.,]\d+[Ee]\+\d+")
_DURATION = re.compile(r"s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|months?|years?", re.IGNORECASE)


class Lab(NamedTuple):
    column: Column
    analyte: Analyte


class Table:
    def __init__(
        self, path: Path, columns: Columns, site: Site, wanted: Collection[str] = (), anchor: str | None = None
    ) -> None:
        """`wanted` may name a site's own markers. `anchor` helps to find a header that has no name of labcue's."""
        self.path, self.site, self._options = path, site, columns
        self._names = Names(columns, wanted)
        self._header = find_header(path, columns, self._names, anchor)
        self._style = cells.Style()
        self.known_labs = self._names.labs
        self.columns = {column.name: column._replace(unit=site.unit(column.unit)) for column in self._header.columns}
        self._asked: set[str] = set()
        self._choose_patient_column()
        if "date" in self.columns:
            self.columns.setdefault("time", self.columns["date"]._replace(name="time"))
        self.is_long = {"code", "value"} <= self.columns.keys()
        self.labs = [
            Lab(column, self.known_labs[name]) for name, column in self.columns.items() if name in self.known_labs
        ]
        self.conditions = [name for name in self.columns if name.startswith("condition:")]
        self._words = {
            self.columns[name].index_: {theirs.strip().casefold(): ours for theirs, ours in words.items()}
            for header, words in columns.values.items()
            if (name := split_header(header)[0]) in self.columns
        }
        self._ask(*WIDE, "date", *(LONG if self.is_long else ()), *self.known_labs, *self.conditions)

    def column(self, header: str) -> Column | None:
        """Finds a column by labcue's name or the site's header, and marks it as read."""
        self._ask(ours := self._names.of(header))
        return self.columns.get(ours)

    def require_patient(self, purpose: str) -> None:
        if "patient" not in self.columns:
            raise InputError(f"{self.path} has no column `patient`, which {purpose}; name yours in a --columns file")

    def first_rows(self, count: int) -> list[list[Cell]]:
        return [row for _, _, row in islice(self._rows(Ledger()), count)]

    @property
    def unread(self) -> list[str]:
        return [column.header for name, column in self.columns.items() if name not in self._asked]

    def check_columns(self, *, is_long: bool) -> None:
        if is_long:
            self.require_patient("long tables and the tables beside them need")
        for (_, name, unit, header), analyte in self.labs:
            if unit is None and analyte.unit != "1":
                fix = f"write it as '{name} [{analyte.unit}]' with your lab's unit, or map it in a --columns file"
                raise InputError(f"{self.path}: the column {header!r} has no unit; {fix}")
            if unit and not analyte.conversion(unit):
                raise InputError(f"{self.path}: in the column {header!r}, {unit!r} is no known unit of {name}")
        for name in self.conditions:
            if name.partition(":")[2] not in CONDITIONS:
                raise InputError(f"{self.path}: no {name}; choose from {', '.join(sorted(CONDITIONS))}")
        if (age := self.columns.get("age")) and (age.unit or "y").lower() not in YEARS:
            raise InputError(f"{self.path}: the column {age.header!r} must be in years")
        if "time" not in self.columns and (self.is_long or (is_long and self.labs)):
            raise InputError(f"{self.path} has no column `time`, which results in long tables need")
        if not is_long and not (self.labs or self.conditions):
            raise InputError(
                f"{self.path} has no column that labcue reads, such as 'hemoglobin [g/dL]', nor `code` and `value`; "
                f"map yours in a --columns file: {', '.join(self.unread[:30])}"
            )

    def batches(self, ledger: Ledger) -> Iterator[list[tuple[str, int, list[Cell]]]]:
        """Yields batches of (patient, line, cells).

        Parse no cell until the last batch is out, since any row may settle the decimal mark or the date order.
        """
        rows = self._rows(ledger)
        numeric = [
            column.index_
            for name, column in self.columns.items()
            if name not in DATED and (column.unit or name in ("age", "value", *self.known_labs))
        ]
        while batch := list(islice(rows, BATCH)):
            ledger.table_rows += len(batch)
            for index in (column.index_ for name, column in self.columns.items() if name != "patient"):
                written = "\n".join([cell for _, _, row in batch if isinstance(cell := row[index], str)])
                (self._style.learn_numbers if index in numeric else self._style.learn_dates)(written)
            yield batch

    @cached_property
    def decimal(self) -> str | None:
        # A file delimited by semicolons usually comes from a locale with decimal commas, so a point is not assumed.
        proven = self._style.decimals or ({"."} if self._header.sheet.delimiter != ";" else set())
        return self._options.decimal or (next(iter(proven)) if len(proven) == 1 else None)

    @cached_property
    def order(self) -> str | None:
        if len(self._style.orders) > 1 and not self._options.dates:
            raise InputError(f"{self.path} has dates that are day first, and dates that are month first")
        return self._options.dates or next(iter(self._style.orders), None)

    def has_proven(self, mark: str) -> bool:
        return bool(self._options.decimal) or mark in self._style.decimals

    def serials(self, name: str) -> Serials | None:
        """Says how a column's serial dates count. A column with a unit, such as `time [min]`, has none."""
        if (unit := self.columns[name].unit) and _DURATION.fullmatch(unit):
            return None
        return Serials(self._header.sheet.epoch, EARLIEST_BIRTH if name == "birth_date" else EARLIEST_EVENT)

    @cached_property
    def codes_without_system(self) -> dict[str, Mapped | None]:
        """Maps each bare code to its analyte, or to None if two systems give the code different analytes."""
        found: dict[str, Mapped | None] = {}
        for (_, code), mapped in self.site.code_map.items():
            if (other := found.setdefault(code, mapped)) and other.analyte.name != mapped.analyte.name:
                found[code] = None
        return found | {code: mapped for (system, code), mapped in self.site.code_map.items() if not system}

    def _ask(self, *names: str) -> None:
        """Marks columns as read. Only these must be unique, since an export may repeat a heading such as `Flag`."""
        self._asked.update(names)
        seen: dict[str, Column] = {}
        for column in self._header.columns:
            if column.name in names and (other := seen.setdefault(column.name, column)) != column:
                both = f"{other.header!r} and {column.header!r}"
                raise InputError(f"{self.path} has the column {column.name} twice: {both}")

    def _choose_patient_column(self) -> None:
        """Uses a column such as `MRN` as `patient`.

        Without it each row counts as a patient, and one patient could be in both training and test data.
        """
        ids = patient_ids(self.columns)
        if len(ids) == 1:
            self._ask(*ids)
            self.columns["patient"] = self.columns.pop(ids[0])._replace(name="patient")
        elif unclear := ids or list(filter(is_unclear_id, self.columns)):
            headers = " or ".join(repr(self.columns[name].header) for name in unclear)
            fix = 'Name it `patient`, or map it to "patient" or to "" in a --columns file'
            raise InputError(f"{self.path}: is the patient {headers}? {fix}")
        else:
            # An id that is left unread could be taken for one of an index's markers.
            self._asked.update(filter(is_other_id, self.columns))

    def _rows(self, ledger: Ledger) -> Iterator[tuple[str, int, list[Cell]]]:
        header, id = self._header, self.columns.get("patient")
        date, time = self.columns.get("date"), self.columns.get("time")
        width = max(n for row in header.rows for n, name in enumerate(row) if name) + 1
        header_rows = [(row + [""] * width)[:width] for row in header.rows]
        results = {c.index_ for name, c in self.columns.items() if name in self.known_labs or name == "value"}
        for line, row in header.sheet.rows_below(header.end, results):
            filled = len(row) - row.count("")
            if len(row) > width and row[width:].count("") < len(row) - width:
                raise InputError(
                    f"{self.path}, line {line}, has more cells than the header; a decimal comma needs quotes"
                )
            row += [""] * (width - len(row))
            patient = cells.text(row[id.index_]) if id else f"{self.path.stem}:{line}"
            # pandas writes the id 12 as 12.0 once its column has a gap, and the patient must be the same in each table.
            if patient.endswith(".0") and patient[:-2].isdecimal():
                patient = patient[:-2]
            if all(map(cells.is_empty, row)):
                ledger.passed_over["empty rows"] += 1
            elif row[:width] in header_rows:
                ledger.passed_over["repeated headers"] += 1
            elif filled == 1 and not (id and re.fullmatch(r"\w\S*", patient)):
                ledger.passed_over["rows with only a note"] += 1
            elif (patient if id else cells.text(row[0])).casefold().rstrip(":") in TOTALS:
                ledger.passed_over["rows of totals"] += 1
            elif cells.is_empty(patient):
                raise InputError(f"{self.path}, line {line}, has values and no patient")
            elif _MANGLED.fullmatch(patient):
                raise InputError(
                    f"{self.path}, line {line}: a spreadsheet has rounded the id to {patient}; save ids as text"
                )
            else:
                for index, words in self._words.items():
                    if not cells.is_empty(word := cells.text(row[index])) or word.casefold() in words:
                        row[index] = words.get(word.casefold(), words.get("*", row[index]))
                if date and time and date.index_ != time.index_:
                    row[time.index_] = cells.with_date(row[time.index_], row[date.index_])
                yield patient, line, row

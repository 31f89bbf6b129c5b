"""An outcome from a score: DASS-21 by one of the paper's schemes, or any score from a cut."""

from dataclasses import dataclass

from labcue.clinical.analytes import MISSING_CODES
from labcue.connectors.tables.row import Row
from labcue.connectors.tables.table import Table
from labcue.errors import SettingsError

# Each scale's items, and the doubled sums from which it is mild and moderate.
DASS = {
    "depression": ((3, 5, 10, 13, 16, 17, 21), 10, 14),
    "anxiety": ((2, 4, 7, 9, 15, 19, 20), 8, 10),
    "stress": ((1, 6, 8, 11, 12, 14, 18), 15, 19),
}
NO_SCORES = MISSING_CODES | {-9, 999, 9999}
SEVERITIES = {"normal": 0, "subclinical": 0, "mild": 1, "moderate": 2, "severe": 3, "extremely severe": 3}
# The severity from which a scheme says yes, and the share of rows that the paper's cut leaves unflagged.
SCHEMES = {"1x3": (1, 0.25), "2x2": (2, 0.5)}


@dataclass
class Cut:
    header: str
    lowest: float
    name: str = ""

    def column(self, table: Table) -> str | None:
        self.name = found.name if (found := table.column(self.header)) else self.name
        return found.name if found else None

    def __call__(self, row: Row) -> bool | None:
        if (score := row.number(self.name, signed=True)) in NO_SCORES:
            raise row.wrong(self.name, "looks like a code for a missing score; leave the cell empty")
        return None if score is None else score >= self.lowest


class Dass:
    """From a column of doubled scores or of severities, else from the items `dass1` to `dass21`."""

    def __init__(self, header: str, scheme: str) -> None:
        if len(scales := [name for name in DASS if name in header.lower()]) != 1:
            raise SettingsError(f"with --scheme, the name of --outcome must hold one of {', '.join(DASS)}")
        self._header, self._from = header, SCHEMES[scheme][0]
        self._items, self._mild, self._moderate = DASS[scales[0]]
        self._columns: list[str] = []

    def column(self, table: Table) -> str | None:
        whole = table.column(self._header)
        found = [whole] if whole else [table.column(f"dass{n}") or table.column(f"dass_{n}") for n in self._items]
        if all(found):
            self._columns = [column.name for column in found if column]
        return self._columns[0] if all(found) else None

    def __call__(self, row: Row) -> bool | None:
        first = self._columns[0]
        if len(self._columns) == 1 and (word := row.text(first)) and word[0].isalpha():
            return (row.word(first, SEVERITIES) or 0) >= self._from
        values = [row.number(name) for name in self._columns]
        for name, value in zip(self._columns, values, strict=True):
            if len(values) > 1 and value not in (None, 0, 1, 2, 3):
                raise row.wrong(name, "is no answer from 0 to 3")
            if len(values) == 1 and value is not None and (value % 2 or value > 42):
                raise row.wrong(name, "is no doubled sum of seven items, which is even and at most 42")
        if None in values:
            return None
        score = sum(filter(None, values)) * (2 if len(values) > 1 else 1)
        return (score >= self._mild) + (score >= self._moderate) >= self._from

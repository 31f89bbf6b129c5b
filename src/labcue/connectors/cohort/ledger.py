"""The account of what a source held that reached no chart."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from labcue.clinical.results import Fault, SetAside

# With these the detail names a unit or a code system, and nothing of a patient.
NAMED = (Fault.UNKNOWN_UNIT, Fault.CONFLICTING_UNITS, Fault.UNREADABLE_CODE)


# A system, and a code in it.
Code = tuple[str, str]


class Loss(NamedTuple):
    analyte: str
    fault: Fault
    detail: str


@dataclass
class Ledger:
    # Results of tests that labcue does not read; and the name and unit that the first of each had.
    unread: Counter[Code] = field(default_factory=Counter)
    names: dict[Code, tuple[str, str]] = field(default_factory=dict)
    set_aside: Counter[Loss] = field(default_factory=Counter)
    # Files, columns and rows, each by why.
    passed_over: Counter[str] = field(default_factory=Counter)
    table_rows: int = 0

    def add_set_aside(self, entries: Iterable[SetAside]) -> None:
        for entry in entries:
            self.set_aside[Loss(entry.analyte or "", entry.fault, entry.detail if entry.fault in NAMED else "")] += 1

    def absorb(self, other: "Ledger") -> None:
        self.unread.update(other.unread)
        self.names = other.names | self.names
        self.set_aside.update(other.set_aside)
        self.passed_over.update(other.passed_over)
        self.table_rows += other.table_rows

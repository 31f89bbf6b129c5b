"""The columns that are no part of a chart: the outcome, follow-up, subgroups and the survey design."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import inf, nan
from typing import NamedTuple

from labcue.clinical.outcomes import RULES, End, Ending, next_ending
from labcue.clinical.results import NEVER
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.tables import cells
from labcue.connectors.tables.row import Row
from labcue.connectors.tables.table import Table
from labcue.errors import InputError, SettingsError
from labcue.spans import HOUR
from labcue.training.validation.question import Grading, Question

EMPTY = "the outcome is empty"
SHORTEST_BY_DAYS = timedelta(days=7)
HOURS_IN = {
    name: hours
    for hours, names in {
        1: "h hour hours",
        24: "d day days",
        168: "weeks",
        730.5: "months",
        8766: "y year years",
    }.items()
    for name in names.split()
}


class Result(NamedTuple):
    kind: End
    # Until follow-up ended. NaN for a plain yes or no.
    hours: float


def since(ending: Ending | str, at: datetime) -> Result | str:
    if isinstance(ending, str):
        return ending
    return Result(ending.kind, inf if ending.time == NEVER else (ending.time - at) / HOUR)


@dataclass
class Labels:
    """By our names for the columns of one table, or of the several that are the input."""

    outcome: str | None = None
    follow_up: str | None = None
    # None if follow-up is a date.
    hours_each: float | None = None
    competing: str | None = None
    grading: Grading | None = None
    until: datetime = NEVER
    horizon: timedelta = timedelta.max
    # By the name that the rows get: the column, and whether it holds numbers.
    extras: dict[str, tuple[str, bool]] = field(default_factory=dict)

    def told(self, row: Row) -> Result | Ending | str:
        assert self.outcome
        is_date = self.follow_up == self.outcome
        event = row.cell(self.outcome) is not None if is_date else self._is_event(row, self.outcome)
        if event is None:
            return EMPTY
        competes = self.competing and row.word(self.competing, cells.FLAGS)
        kind = End.EVENT if event else End.COMPETING if competes else End.CENSORED
        if not self.follow_up:
            return Result(kind, nan)
        if self.hours_each:
            span = row.number(self.follow_up)
            return "the follow-up time is empty" if span is None else Result(kind, span * self.hours_each)
        if (day := row.moment(self.follow_up)) is None and kind:
            return "the outcome has no date"
        if day and kind and day.first != day.last and self.horizon < SHORTEST_BY_DAYS:
            raise row.wrong(self.follow_up, "has no time of day, which so short a horizon needs")
        return Ending(kind, day.last) if day and day.last <= self.until else Ending(End.CENSORED, self.until)

    def _is_event(self, row: Row, column: str) -> bool | None:
        return self.grading(row) if self.grading else row.word(column, cells.FLAGS)

    def extra(self, key: str, row: Row | None) -> float | str | None:
        name, is_number = self.extras[key]
        if row is None:
            return None
        return row.number(name, signed=key != "weight") if is_number else row.text(name)


def result_of(told: Sequence[Result | Ending | str], at: datetime) -> Result | str:
    if endings := [one for one in told if isinstance(one, Ending)]:
        return since(next_ending(endings, at), at)
    first = told[0]
    assert not isinstance(first, Ending)
    return first


def find_labels(question: Question, inputs: list[Table], outcomes: Table | None) -> tuple[Labels, Labels]:
    """Those in the input, and those in the outcome table."""
    own, separate = Labels(), Labels()
    holders, labels = ([outcomes], separate) if outcomes else (inputs, own)

    def finder(tables: list[Table]) -> Callable[[str], str | None]:
        return lambda header: next(iter([column.name for t in tables if (column := t.column(header))]), None)

    def require(header: str, option: str) -> str:
        if (name := finder(holders)(header)) is None:
            names = ", ".join(dict.fromkeys(c.header for table in holders for c in table.columns.values()))
            rules = f"; the rules over FHIR are {' and '.join(RULES)}" if option == "--outcome" else ""
            there = (
                f"the columns are {names[:400]}" if holders else "FHIR has no columns, so give a table with --outcomes"
            )
            raise SettingsError(f"{option} {header}: {there}{rules}")
        return name

    if holders or question.outcome not in RULES or question.follow_up or question.competing:
        graded = question.grading and next(filter(None, map(question.grading.column, holders)), None)
        labels.outcome, labels.grading = graded or require(question.outcome, "--outcome"), question.grading
        labels.follow_up, labels.competing = (
            require(header, f"--{name.replace('_', '-')}") if header else finder(holders)(name)
            for name, header in (("follow_up", question.follow_up), ("competing", question.competing))
        )
        labels.horizon = question.horizon
        labels.until = question.until if isinstance(question.until, datetime) else NEVER
        if unit := next((t.columns[labels.follow_up].unit for t in holders if labels.follow_up in t.columns), None):
            if (hours := HOURS_IN.get(unit.lower())) is None:
                raise InputError(f"the follow-up's unit must be hours, days, weeks, months or years, and not {unit!r}")
            labels.hours_each = hours
        elif labels.follow_up and inputs and not any("time" in table.columns for table in inputs):
            raise InputError(
                "without a column `time`, follow-up is a duration with its unit, such as 'follow_up [days]'"
            )

    takes_day = not labels.outcome or (labels.follow_up and not labels.hours_each)
    takes_span = not labels.outcome and question.outcome == "death"
    if question.until and not (takes_day if isinstance(question.until, datetime) else takes_span):
        raise SettingsError("--until takes a day for a rule or for follow-up dates, and a span only for the rule death")

    wanted = {f"by:{header}": (header, False) for header in question.by}
    wanted |= {f"baseline:{header}": (header, True) for header in question.baselines}
    wanted |= {key: (header, key == "weight") for key, header in question.design.items()}
    for key, (header, is_number) in wanted.items():
        if name := finder(inputs)(header):
            own.extras[key] = (name, is_number)
        else:
            labels.extras[key] = (require(header, f"--{key.partition(':')[0]}"), is_number)
    if ward := finder([table for table in inputs if not table.is_long])("unit") or finder(inputs)("ward"):
        own.extras["unit"] = (ward, False)
    return own, separate


def read_outcomes(table: Table, labels: Labels) -> dict[str, tuple[list[Result | Ending | str], Row]]:
    """By patient: all that the table tells, and its first row."""
    rows = defaultdict(list)
    for patient, line, its in [row for batch in table.batches(Ledger()) for row in batch]:
        rows[patient].append(Row(table, (0, line), its))
    found = {patient: (list(map(labels.told, its)), its[0]) for patient, its in rows.items()}
    for told, row in found.values():
        if len({repr(one) for one in told}) > 1 and not (labels.follow_up and not labels.hours_each):
            fix = "give one row a patient, or the date of each with --follow-up"
            raise InputError(f"{table.path}: the patient of line {row.place[1]} has several outcomes; {fix}")
    return found

"""A result in its canonical unit, or the reason why it cannot be used."""

from datetime import UTC, datetime, timedelta
from enum import IntEnum, StrEnum
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from labcue.clinical.analytes import ANALYTES, Analyte

Comparator = Literal["<", "<=", ">=", ">"]

ALWAYS = datetime.min.replace(tzinfo=UTC)
NEVER = datetime.max.replace(tzinfo=UTC)


class Standing(IntEnum):
    """Of two results for one draw, the higher standing replaces the lower."""

    PRELIMINARY = 0
    FINAL = 1
    CORRECTED = 2


class Fault(StrEnum):
    """Why something was set aside. The phrases are ours, so a card can show them as they are."""

    MALFORMED = "malformed entry"
    UNIDENTIFIED = "unreadable entry"
    NO_STATUS = "no valid status"
    RETRACTED = "retracted (entered in error)"
    CANCELLED = "cancelled"
    PENDING = "no result yet"
    REPLACED = "replaced by a later version"
    SECOND_VALUE = "a second, similar value of one draw"
    CONFLICTING_VALUES = "conflicting values for one draw"
    CONFLICTING_CODES = "conflicting codes"
    UNKNOWN_SYSTEM = "code of an unknown system"
    UNKNOWN_CODE = "unknown code with this test's name"
    MODIFIED = "unknown modifier"
    OTHER_PATIENT = "another patient's result"
    NO_PATIENT = "names no patient"
    NO_TIME = "no usable time"
    FUTURE_TIME = "future time"
    NO_VALUE = "no value"
    TEXT_VALUE = "text in place of a number"
    NO_UNIT = "no unit"
    UNKNOWN_UNIT = "unknown unit"
    CONFLICTING_UNITS = "conflicting units"
    IMPOSSIBLE_VALUE = "impossible value"
    UNCLEAR_PROCEDURE = "unclear procedure"
    UNREADABLE_CODE = "diagnosis in no known code system"


# These are the ordinary course of lab work.
ROUTINE = frozenset({Fault.REPLACED, Fault.SECOND_VALUE, Fault.PENDING})
# These hide no true value of this patient.
VOID = frozenset({Fault.RETRACTED, Fault.CANCELLED, Fault.OTHER_PATIENT})
# The site has yet to map the code of such an entry, and its analyte is a guess.
UNMAPPED = frozenset({Fault.UNKNOWN_SYSTEM, Fault.UNKNOWN_CODE})
# Such an entry has a number, which labcue could not place.
GARBLED = UNMAPPED | {Fault.NO_UNIT, Fault.UNKNOWN_UNIT, Fault.CONFLICTING_UNITS, Fault.NO_STATUS, Fault.MALFORMED}
# The time of such an entry is at best a guess.
UNDATED = frozenset({Fault.NO_TIME, Fault.FUTURE_TIME})
# How far a time without an offset may be from UTC.
ANY_ZONE = timedelta(hours=14)


class SetAside(Struct, frozen=True, gc=False):
    source: str
    fault: Fault
    # Quotes the chart, so it is untrusted text.
    detail: str = ""
    analyte: str | None = None
    time: datetime | None = None
    known: datetime = ALWAYS
    standing: Standing = Standing.FINAL
    # The result, if it was read and then gave way to another of its draw. A critical one must still be seen.
    result: "Result | None" = None
    # The value that was retracted, if it is still stated.
    value: float | None = None

    @property
    def reason(self) -> str:
        return f"{self.fault}: {self.detail}" if self.detail else str(self.fault)

    def may_be_after(self, time: datetime) -> bool:
        if self.time and self.fault not in UNDATED:
            return self.time > time
        # It was drawn no later than it was issued, if it says when that was.
        issued = NEVER if self.known == ALWAYS else self.known
        return min(issued, self.time + ANY_ZONE if self.time else NEVER) > time


class Remarks(NamedTuple):
    """What the lab said beside a value."""

    # The reference range, in the canonical unit.
    low: float | None = None
    high: float | None = None
    # Its flag in our words, such as "critically high".
    flag: str | None = None
    is_hemolysed: bool = False


class Report(Protocol):
    """Holds a lab's remarks unread, since those of few results are ever shown."""

    def remarks(self, result: "Result") -> Remarks: ...


class Result(Struct, frozen=True, gc=False):
    analyte: str
    value: float
    time: datetime
    known: datetime
    source: str
    comparator: Comparator | None = None
    standing: Standing = Standing.FINAL
    specimen: str | None = None
    # The factor from the reported unit, for limits that a guideline rounds differently in each.
    factor: float = 1.0
    report: Report | None = None
    replaced: datetime = NEVER
    # For a derived result: what it came from, and its two ends when the sex is unknown.
    parts: tuple["Result", ...] = ()
    span: tuple[float, float] | None = None

    @property
    def unit(self) -> str:
        return ANALYTES[self.analyte].unit

    @property
    def remarks(self) -> Remarks:
        return self.report.remarks(self) if self.report else Remarks()

    def set_aside(self, fault: Fault, known: datetime) -> SetAside:
        return SetAside(self.source, fault, "", self.analyte, self.time, known, result=self)

    def is_at_least(self, limit: float) -> bool:
        """Whether the true value certainly reaches the limit."""
        return self.comparator not in ("<", "<=") and self.value >= limit

    def is_below(self, limit: float) -> bool:
        """Whether the true value is certainly below the limit."""
        if self.comparator == "<":
            return self.value <= limit
        return self.comparator in (None, "<=") and self.value < limit

    def is_above(self, limit: float) -> bool:
        """Whether the true value is certainly above the limit."""
        if self.comparator == ">":
            return self.value >= limit
        return self.comparator in (None, ">=") and self.value > limit


class NoValue(NamedTuple):
    fault: Fault
    detail: str = ""


# A number in its canonical unit, its bound, and the factor from the reported unit.
Canonical = tuple[float, Comparator | None, float]


def canonical(analyte: Analyte, value: float, comparator: Comparator | None, unit: str | None) -> Canonical | NoValue:
    """Every number passes through here, whether it comes from FHIR, a table or a training file."""
    if not (unit := unit or analyte.implied_unit):
        return NoValue(Fault.NO_UNIT, f"{comparator or ''}{value:g}")
    if (conversion := analyte.conversion(unit)) is None:
        return NoValue(Fault.UNKNOWN_UNIT, repr(unit[:40]))
    if not analyte.is_possible(converted := conversion(value)):
        return NoValue(Fault.IMPOSSIBLE_VALUE, f"{value:g} {unit[:40]}")
    return converted, comparator, conversion.factor


def measure(
    analyte: Analyte,
    value: float,
    comparator: Comparator | None,
    unit: str | None,
    time: datetime,
    known: datetime,
    source: str,
    standing: Standing = Standing.FINAL,
) -> Result | SetAside:
    if isinstance(found := canonical(analyte, value, comparator, unit), NoValue):
        return SetAside(source, *found, analyte.name, time, known, standing)
    return Result(analyte.name, found[0], time, known, source, comparator, standing, None, found[2])

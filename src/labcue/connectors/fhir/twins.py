"""One result that has come both in an HL7 v2 message and as FHIR."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from math import isclose

from msgspec.structs import replace

from labcue.clinical.corrections import agree
from labcue.clinical.results import Fault, Result, SetAside, Standing

# How the ids begin of all that the feed's store holds, and of what it has from an OBX.
OF_THE_STORE, OF_AN_OBX = "hl7v2.", "hl7v2.obx."
# A version that a correction has replaced. It serves only to retract its twin.
SUPERSEDED = f"{OF_AN_OBX}was."
# Our own limits: how far apart the two ways may put one draw. A message often has no seconds.
ONE_DRAW, WITH_ONE_VALUE = timedelta(seconds=59), timedelta(minutes=15)
# The two ways may round one value differently.
ROUNDING = 0.01

Entry = Result | SetAside


def is_of_the_store(source: str) -> bool:
    return source.startswith(f"Observation/{OF_THE_STORE}")


def joined(entries: list[Entry]) -> list[Entry]:
    """Gives each twin from a message the time of the other. Of two that agree, it is set aside."""
    prefix = f"Observation/{OF_AN_OBX}"
    if not (sent := _each_of_its_own_order([entry for entry in entries if entry.source.startswith(prefix)])):
        return entries
    unsent = [entry for entry in entries if not entry.source.startswith(prefix)]
    standing_sent = [entry for entry in sent if not entry.source.startswith(f"Observation/{SUPERSEDED}")]
    if not unsent:
        return standing_sent
    messages, others, kept = _Draws(sent), _Draws(unsent), {id(entry): entry for entry in [*unsent, *standing_sent]}
    for entry in standing_sent:
        if (twin := next(others.twins_of(entry), None)) is None:
            continue
        kept[id(entry)] = moved = replace(entry, time=twin.time)
        if isinstance(moved, Result) and moved.value == twin.value and agree(moved, twin):
            standing, known = max(moved.standing, twin.standing), max(min(moved.known, twin.known), twin.time)
            kept[id(twin)] = replace(twin, standing=standing, known=known)
            kept[id(entry)] = SetAside(moved.source, Fault.SECOND_VALUE, "", twin.analyte, twin.time, known)
    for own, other in ((messages, others), (others, messages)):
        for retraction in own.retractions():
            for twin in other.twins_of(retraction):
                # A result that came later was entered anew.
                if twin.known <= retraction.known + ONE_DRAW:
                    kept[id(twin)] = SetAside(twin.source, Fault.RETRACTED, "", twin.analyte, twin.time, twin.known)
    return list(kept.values())


def _each_of_its_own_order(sent: list[Entry]) -> list[Entry]:
    """A message's correction has replaced its original already, and must not replace another order's result too."""
    if all(entry.standing is not Standing.CORRECTED for entry in sent):
        return sent
    draws = Counter((e.analyte, e.time) for e in sent if isinstance(e, Result) or e.fault is not Fault.RETRACTED)
    return [replace(e, standing=min(e.standing, Standing.FINAL)) if draws[e.analyte, e.time] > 1 else e for e in sent]


class _Draws:
    """The entries that came one way."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries, self._results = entries, defaultdict[str | None, list[Result]](list)
        for result in sorted((entry for entry in entries if isinstance(entry, Result)), key=_time):
            self._results[result.analyte].append(result)

    def twins_of(self, entry: Entry) -> Iterator[Result]:
        """Yields the results that may be of the same draw, the most likely first."""
        if (time := entry.time) is None:
            return iter(())
        results, value = self._results[entry.analyte], entry.value
        first, last = (
            bisect_left(results, time - WITH_ONE_VALUE, key=_time),
            bisect_right(results, time + WITH_ONE_VALUE, key=_time),
        )
        near = [r for r in results[first:last] if r.value == value or abs(r.time - time) <= ONE_DRAW]
        if isinstance(entry, SetAside) and value is not None:
            near = [result for result in near if isclose(result.value, value, rel_tol=ROUNDING)]
        return iter(sorted(near, key=lambda r: (abs(r.time - time) > ONE_DRAW, r.value != value, abs(r.time - time))))

    def retractions(self) -> list[SetAside]:
        """Only those of a draw that has no result left this way."""
        found = [entry for entry in self._entries if isinstance(entry, SetAside) and entry.fault is Fault.RETRACTED]
        return [entry for entry in found if not any(self.twins_of(entry))]


def _time(result: Result) -> datetime:
    return result.time

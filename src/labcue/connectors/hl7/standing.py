"""Which version of each result stands, after all that the lab has sent. The order of arrival does not matter."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import tzinfo
from typing import NamedTuple

from labcue.connectors.fhir.twins import OF_AN_OBX
from labcue.connectors.hl7.news import Report, short_hash
from labcue.connectors.hl7.orders import CANCELLED, PENDING, PRELIMINARY, RETRACTED
from labcue.connectors.hl7.times import seconds
from labcue.json_object import Json

VALUES = ("valueQuantity", "valueString", "valueCodeableConcept")
VOID = (RETRACTED, CANCELLED)
# In seconds: how far a final result's draw time may be from that of its preliminary one. The limit is our own.
MOST_MOVED = 12 * 3600


class _Result(NamedTuple):
    service: str
    observation: Json


# The results of one test of one order, by their time of draw.
Draws = dict[float, _Result]


def observations(reports: Iterable[Report], zone: tzinfo | None) -> list[Json]:
    """Gives each result an id that stays the same through its versions."""
    orders: dict[str, dict[str, Draws]] = defaultdict(lambda: defaultdict(dict))
    # The same, by test and time of draw.
    by_draw: dict[tuple[str, float], list[_Result]] = defaultdict(list)
    for report in sorted(reports, key=lambda report: report.version):
        if not report.test:
            _cancel(report, orders[report.order].values())
            continue
        new, draws = report.observation, orders[report.order][report.test]
        drawn = seconds(new["effectiveDateTime"], zone)
        if (earlier := _earlier_draw(report, drawn, draws)) is not None:
            result = draws.pop(earlier)
            _revise(result.observation, new)
        else:
            # A deletion may have lost its order's number on the way.
            for other in by_draw[report.test, drawn] if new["status"] == RETRACTED else ():
                other.observation["status"] = RETRACTED
            result = _Result(report.service, new | {"id": OF_AN_OBX + short_hash(report.order, report.test, drawn)})
        draws[drawn or earlier or 0] = result
        by_draw[report.test, drawn].append(result)
    return [result.observation for tests in orders.values() for draws in tests.values() for result in draws.values()]


def _earlier_draw(report: Report, drawn: float, draws: Draws) -> float | None:
    """The result of which this is a new version. Some senders use one order's number for many draws."""
    if drawn in draws:
        return drawn
    if not report.order or len(draws) != 1:
        return None
    [(earlier, result)] = draws.items()
    was_open = result.observation["status"] in (PRELIMINARY, PENDING) and abs(drawn - earlier) <= MOST_MOVED
    return earlier if report.version.is_revision or was_open or not (drawn and earlier) else None


def _revise(held: Json, new: Json) -> None:
    has_value = any(name in new for name in VALUES)
    if new["status"] in VOID or (new["status"] == "final" and not has_value and held["status"] not in VOID):
        held.update(status=new["status"], issued=new["issued"] if new["status"] in VOID else held["issued"])
        return
    kept = {"id": held["id"], "effectiveDateTime": new["effectiveDateTime"] or held["effectiveDateTime"]}
    # A lab sends the whole panel again whenever one of its tests changes. A value is known from when it first came.
    if held["status"] not in (*VOID, PENDING) and all(held.get(name) == new.get(name) for name in VALUES):
        kept["issued"] = held["issued"]
    held.clear()
    held.update(new | kept)


def _cancel(order: Report, tests: Iterable[Draws]) -> None:
    """Several OBRs may share one number."""
    for result in (result for draws in tests for result in draws.values()):
        if order.service in ("", result.service):
            result.observation["status"] = CANCELLED

"""Which version of each result stands, after all that the lab has sent. The order of arrival does not matter."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo

from labcue.connectors.fhir.twins import OF_AN_OBX, SUPERSEDED
from labcue.connectors.hl7.news import (
    CANCELLED,
    CORRECTED,
    FINAL,
    PENDING,
    PRELIMINARY,
    RETRACTED,
    UNRELEASED,
    Report,
    short_hash,
)
from labcue.connectors.hl7.times import seconds
from labcue.json_object import Json

VALUES = ("valueQuantity", "valueString", "valueCodeableConcept")
VOID, UNRESULTED = (RETRACTED, CANCELLED), (PENDING, UNRELEASED)
# In seconds: how far a new value of a result may move its time of draw. The limit is our own.
MOST_MOVED = 12 * 3600


@dataclass
class _Result:
    order: str
    service: str
    observation: Json
    # The versions that a correction has replaced.
    superseded: list[Json] = field(default_factory=list)


# The results of one test of one order, by their time of draw.
Draws = dict[float, _Result]


def observations(reports: Iterable[Report], zone: tzinfo | None) -> Iterator[Json]:
    """Gives each result an id that stays the same through its versions. A superseded version comes as retracted."""
    by_order: dict[tuple[str, str], list[Report]] = defaultdict(list)
    for report in reports:
        by_order[report.order, "" if report.order else report.sender].append(report)
    results = [found for key, its in by_order.items() for found in _results(key, its, zone)]
    # A deletion or its result may have lost the order's number on the way.
    deleted: dict[tuple[str, float], list[_Result]] = defaultdict(list)
    for test, drawn, result in results:
        if result.observation["status"] == RETRACTED:
            deleted[test, drawn].append(result)
    for test, drawn, result in results:
        own = result.observation
        for deletion in deleted.get((test, drawn), ()):
            is_later = seconds(deletion.observation["issued"], zone) >= seconds(own["issued"], zone)
            if is_later and bool(deletion.order) != bool(result.order):
                own["status"] = RETRACTED
        yield own
        for number, old in enumerate(result.superseded):
            yield old | {"id": f"{SUPERSEDED}{own['id']}.{number}", "status": RETRACTED, "issued": own["issued"]}


def _results(order: tuple[str, str], reports: list[Report], zone: tzinfo | None) -> list[tuple[str, float, _Result]]:
    """Returns one order's results, each with its test and its time of draw."""
    tests: dict[str, Draws] = defaultdict(dict)
    # Times of reporting can be compared only if every report states one.
    is_dated = all(report.reported for report in reports if report.status not in UNRESULTED)
    for report in _in_order(reports, is_dated=is_dated):
        if not report.test:
            _cancel(report, tests.values())
            continue
        draws, drawn = tests[report.test], seconds(report.observation["effectiveDateTime"], zone)
        if report.status in UNRESULTED and drawn in draws and draws[drawn].observation["status"] != PENDING:
            continue
        if (earlier := _earlier_draw(report, drawn, draws)) is None:
            id = OF_AN_OBX + short_hash(*order, report.test, drawn)
            draws[drawn] = _Result(report.order, report.service, report.observation | {"id": id})
        elif is_dated or not _is_sent_again(report, draws[earlier]):
            draws[drawn or earlier] = result = draws.pop(earlier)
            _revise(result, report.observation)
    return [(test, drawn, result) for test, draws in tests.items() for drawn, result in draws.items()]


def _in_order(reports: list[Report], *, is_dated: bool) -> list[Report]:
    """Whatever a wrong clock says, a correction comes after the first final report of its test.

    What is still pending comes last, and fills only the draws that have no result.
    """

    def place(report: Report) -> tuple[bool, float, bool, float, bool]:
        time = report.reported if is_dated else report.sent
        return report.status in UNRESULTED, time, report.status != PRELIMINARY, report.sent, report.is_revision

    if not any(report.is_revision for report in reports):
        return sorted(reports, key=place)
    first_final = {r.test: place(r) for r in sorted(reports, key=place, reverse=True) if r.status == FINAL}
    return sorted(
        reports,
        key=lambda r: (
            max(place(r), first_final.get(r.test, place(r))) if r.status == CORRECTED else place(r),
            r.is_revision,
            place(r),
        ),
    )


def _is_sent_again(report: Report, result: _Result) -> bool:
    """An engine may stamp an old message anew: a preliminary result after its final one, or a corrected value."""
    held = result.observation["status"]
    if report.status == PRELIMINARY:
        return held in (FINAL, CORRECTED)
    return (
        report.status == FINAL
        and held == CORRECTED
        and any(_has_same_value(old, report.observation) for old in result.superseded)
    )


def _earlier_draw(report: Report, drawn: float, draws: Draws) -> float | None:
    """The result of which this is a new version. Some senders use one order's number for many draws."""
    if drawn in draws:
        return drawn
    if not report.order or len(draws) != 1 or report.status in UNRESULTED:
        return None
    [(earlier, result)] = draws.items()
    is_near, takes_back = abs(drawn - earlier) <= MOST_MOVED, report.status in (CORRECTED, RETRACTED)
    is_same = (
        not (drawn and earlier)
        or (is_near and result.observation["status"] == PRELIMINARY and report.status != CANCELLED)
        or (takes_back and (is_near or _has_same_value(result.observation, report.observation)))
    )
    return earlier if is_same else None


def _revise(result: _Result, new: Json) -> None:
    held, has_value = result.observation, any(name in new for name in VALUES)
    if new["status"] in VOID or (new["status"] == FINAL and not has_value and held["status"] not in VOID):
        held.update(status=new["status"], issued=new["issued"] if new["status"] in VOID else held["issued"])
        return
    kept = {"id": held["id"], "effectiveDateTime": new["effectiveDateTime"] or held["effectiveDateTime"]}
    # A lab sends the whole panel again whenever one of its tests changes. A value is known from when it first came.
    is_unchanged = held["status"] not in (*VOID, *UNRESULTED) and _has_same_value(held, new)
    if is_unchanged:
        kept["issued"] = held["issued"]
    if new["status"] == CORRECTED and not (is_unchanged and kept["effectiveDateTime"] == held["effectiveDateTime"]):
        result.superseded.append(held)
    result.observation = new | kept


def _has_same_value(one: Json, other: Json) -> bool:
    return all(one.get(name) == other.get(name) for name in VALUES)


def _cancel(order: Report, tests: Iterable[Draws]) -> None:
    """Several OBRs may share one number."""
    for result in (result for draws in tests for result in draws.values()):
        if order.service in ("", result.service):
            result.observation["status"] = CANCELLED

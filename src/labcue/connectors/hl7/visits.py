"""A patient's movements as Encounters and Locations."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from msgspec.structs import astuple, replace

from labcue.connectors.fhir.encounter_classes import V2_SYSTEM
from labcue.connectors.hl7.news import Movement, Place, short_hash
from labcue.connectors.hl7.patients import BEGINNINGS, CANCEL_DISCHARGE, CANCELS, DISCHARGE, RESULT
from labcue.connectors.hl7.times import seconds
from labcue.connectors.site import Site
from labcue.json_object import Json

IN_HOSPITAL = ("I", "E")
# In seconds. Results without a visit number that lie further apart are of two visits. The limit is our own.
LONGEST_PAUSE = 7 * 24 * 3600
# In seconds. So long after a move a result may still name the ward that ordered it. The limit is our own.
PLACE_LAGS = 12 * 3600
# FHIR's physical types of a ward, a room and a bed.
PHYSICAL_TYPES = ("wa", "ro", "bd")

Clock = Callable[[str | None], float]


@dataclass
class _Visit:
    # Each change of class or place. The first has the time at which the visit began.
    moves: list[Movement]
    end: str | None = None

    @property
    def is_in_hospital(self) -> bool:
        return self.end is None and self.moves[-1].patient_class in IN_HOSPITAL


def visit_resources(movements: list[Movement], site: Site) -> list[Json]:
    """`movements` are in the order in which they were sent. The Encounters have no subject yet."""
    at = partial(seconds, zone=site.timezone)
    events = list(_adt_events(movements, site, at))
    visits = [visit for its in _standing(events).values() for visit in _visits(its, at)]
    # The visit that a result names counts only where no ADT message tells of that time.
    if not any(visit.is_in_hospital for visit in visits):
        told, numbers = max((at(m.time) for m in events), default=0), {m.visit for m in events} - {""}
        named = [m for m in movements if m.event == RESULT and at(m.time) > told and m.visit not in numbers]
        visits += _visits_of_results(sorted(named, key=lambda m: at(m.time)), at)
    places = {move.place for visit in visits for move in visit.moves}
    locations = {location["id"]: location for place in places for location in _locations(place)}
    return [*locations.values(), *(encounter for visit in visits for encounter in _encounters(visit))]


def _adt_events(movements: list[Movement], site: Site, at: Clock) -> Iterator[Movement]:
    """A result from another ward stands in for a missed transfer out of the ICU, where alerts are held back."""
    last: Movement | None = None
    for one in movements:
        if one.event != RESULT:
            yield (last := one)
        elif last and one.visit in ("", last.visit) and site.is_icu(*astuple(last.place)):
            is_elsewhere = one.place.ward and not site.is_icu(*astuple(one.place))
            if is_elsewhere and at(one.time) - at(last.time) > PLACE_LAGS:
                yield (last := Movement("A08", one.time, last.visit, place=one.place))


def _standing(events: list[Movement]) -> dict[str, list[Movement]]:
    """By visit number, the events that have not been cancelled."""
    by_visit: dict[str, list[Movement]] = defaultdict(list)
    for event in events:
        its = by_visit[event.visit]
        if event.event not in CANCELS:
            its.append(event)
            continue
        found = [n for n, earlier in enumerate(its) if earlier.event in CANCELS[event.event]]
        if event.event not in ("A12", CANCEL_DISCHARGE):
            del its[found[-1] if found and event.event == "A11" else 0 :]
            continue
        # It says where the patient is after all. Updates since then may repeat what it takes back.
        since = its[found[-1]].time if found else event.time
        its[:] = [replace(m, discharged=None) if event.visit else m for m in its[: found[-1] if found else None]]
        its.append(replace(event, time=since, discharged=None))
    return by_visit


def _visits(events: list[Movement], at: Clock) -> list[_Visit]:
    """The events share their visit number, which may be empty."""
    visits: list[_Visit] = []
    for event in events:
        last = visits[-1] if visits else None
        if last is None or (event.event in BEGINNINGS and (not event.visit or at(event.time) >= at(last.end) > 0)):
            if last and last.is_in_hospital and event.patient_class not in IN_HOSPITAL:
                continue
            if last and not last.end:
                last.end = event.time
            visits.append(_begun(event, at) if last is None else _Visit([event]))
        _follow(visits[-1], event, at)
    return visits


def _visits_of_results(named: list[Movement], at: Clock) -> list[_Visit]:
    """No discharge comes, so a visit ends when the next begins."""
    visits: list[_Visit] = []
    for before, one in zip([None, *named], named, strict=False):
        is_apart = before and not (one.visit or one.admitted) and at(one.time) - at(before.time) > LONGEST_PAUSE
        if before is None or is_apart or (one.visit or one.admitted) != (before.visit or before.admitted):
            visit = _begun(one, at)
            if before and not visits[-1].end:
                visits[-1].end = before.time if is_apart else max(before.time, visit.moves[0].time, key=at)
            visits.append(visit)
        _follow(visits[-1], one, at)
    return visits


def _begun(first: Movement, at: Clock) -> _Visit:
    return _Visit([replace(first, time=min(first.admitted or first.time, first.time, key=at))])


def _follow(visit: _Visit, event: Movement, at: Clock) -> None:
    last = visit.moves[-1]
    visit.end = event.discharged or (event.time if event.event == DISCHARGE else visit.end)
    patient_class, place = event.patient_class or last.patient_class, event.place if event.place.ward else last.place
    is_over = visit.end and at(event.time) >= at(visit.end)
    if not is_over and (patient_class, place) != (last.patient_class, last.place):
        time = max(event.time, last.time, key=at)
        visit.moves.append(replace(event, time=time, patient_class=patient_class, place=place))


def _encounters(visit: _Visit) -> Iterator[Json]:
    """A visit is one Encounter for each class that it has had."""
    spans = zip(visit.moves, [*(move.time for move in visit.moves[1:]), visit.end], strict=True)
    for number, (patient_class, group) in enumerate(groupby(spans, lambda span: span[0].patient_class)):
        its = list(group)
        places = [
            {
                "location": {"reference": f"Location/{locations[-1]['id']}"},
                "status": "completed" if end else "active",
                "period": {"start": move.time, "end": end},
            }
            for move, end in its
            if (locations := _locations(move.place))
        ]
        yield {
            "resourceType": "Encounter",
            "id": short_hash(visit.moves[0].visit, visit.moves[0].time, number),
            "status": "finished" if its[-1][1] else "in-progress",
            "class": {"system": V2_SYSTEM, "code": patient_class},
            "period": {"start": its[0][0].time, "end": its[-1][1]},
            "location": places,
        }


def _locations(place: Place) -> list[Json]:
    """The ward, and within it the room and the bed, as far as they are named."""
    found: list[Json] = []
    for name, kind in zip(astuple(place), PHYSICAL_TYPES, strict=True):
        if name:
            parent = found[-1]["id"] if found else ""
            location = {
                "id": short_hash(parent, kind, name),
                "name": name,
                "physicalType": {"coding": [{"code": kind}]},
            }
            within = {"partOf": {"reference": f"Location/{parent}"}} if parent else {}
            found.append({"resourceType": "Location", **location, **within})
    return found

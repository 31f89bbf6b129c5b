"""A message as news of its patients."""

import hashlib
import re
from datetime import datetime

from labcue.connectors.hl7 import patients
from labcue.connectors.hl7.messages import ABSENT, Message, Refused, Segment, Unsupported, header_of, parse
from labcue.connectors.hl7.news import News, RecordNumber
from labcue.connectors.hl7.orders import orders_in, reports_of
from labcue.connectors.hl7.times import Times, has_offset
from labcue.connectors.site import Site

# The ORUs of point-of-care devices have the same segments as R01.
RESULT_EVENTS = ("", "R01", "R03", "R30", "R31", "R32")
# The events that merge two records, or give one a new number.
MERGES = ("A18", "A30", "A34", "A36", "A39", "A40", "A46", "A47")
MOST_MERGED = 50


def read_message(raw: bytes, site: Site, now: datetime) -> list[News]:
    """Raises Refused. `now` stands in for a time of sending that cannot be read, to order the messages."""
    message = parse(raw, site.hl7_encoding)
    event, groups = _event(message), list[list[Segment]]()
    for segment in message.segments:
        if segment.name == "PID":
            groups.append([segment])
        elif groups:
            groups[-1].append(segment)
        elif segment.name == "OBX":
            raise Refused("an OBX comes before any PID")
    if not groups:
        raise Refused("it has no PID")
    evn = _first(message.segments, "EVN")
    return [_news(message, event, evn, group, site, now) for group in groups]


def digests(raw: bytes, count: int) -> list[bytes]:
    """One for each of a message's patients. A repeat gives the same, though an engine may stamp it anew."""
    header = header_of(raw)
    # A control id alone would not do: some senders use theirs again.
    own = "|".join(header.field(n).whole for n in (3, 4, 9, 10)).encode() + raw.partition(b"\r")[2]
    return [hashlib.blake2b(own, digest_size=16).digest() + bytes(str(n or ""), "ascii") for n in range(count)]


def sender_of(header: Segment) -> str:
    """The sending application and facility."""
    name = "@".join(filter(None, (header.text(n) or header.text(n, 2) for n in (3, 4))))
    return "".join(filter(str.isprintable, name[:100])) or "unnamed"


def _event(message: Message) -> str:
    kind, event = (message.header.text(9, n).upper() for n in (1, 2))
    if kind == "ORU" and event in RESULT_EVENTS:
        return patients.RESULT
    if kind != "ADT":
        named = f"{kind}^{event}".rstrip("^")
        shown = named if re.fullmatch(r"[A-Z]{3}(\^[A-Z0-9]{3})?", named) else "unknown"
        raise Unsupported(f"its type is {shown}, and only ORU^R01 and ADT are read")
    if not (event := event or _first(message.segments, "EVN").text(1).upper()):
        raise Refused("an ADT names no event")
    return event


def _news(message: Message, event: str, evn: Segment, group: list[Segment], site: Site, now: datetime) -> News:
    header, pid, pv1 = message.header, group[0], _first(group, "PV1")
    times, facility = Times(header.text(7), site.timezone), header.text(4) or header.text(4, 2)
    if not (number := patients.record_number(pid.repetitions(3) or pid.repetitions(2), facility, site)):
        raise Refused("PID-3 holds no record number")
    reports = [report for order in orders_in(group) for report in reports_of(order, sender_of(header), times)]
    draws = sorted(filter(None, (r.observation.get("effectiveDateTime") for r in reports)), key=times.seconds)
    sent = times.seconds(times.sent) or now.timestamp()
    time = patients.event_time(evn, pv1, event, times)
    return News(
        number,
        sent,
        latest=min(max(sent, times.seconds(draws[-1]) if draws else 0), now.timestamp()),
        received=now.timestamp(),
        person=patients.person(pid, event, times),
        died_by=time if patients.has_died(pid, pv1, event) else None,
        is_adt=event != patients.RESULT,
        movement=patients.movement(pid, pv1, event, draws[0] if draws and event == patients.RESULT else time, times),
        reports=reports,
        diagnoses=[patients.diagnosis(segment, times) for segment in group if segment.name == "DG1"],
        replaces=_replaced(group, number, site) if event in MERGES else [],
        lacks_zone=not site.timezone and any("T" in draw and not has_offset(draw) for draw in draws),
        is_garbled=message.is_garbled,
    )


def _replaced(group: list[Segment], survivor: RecordNumber, site: Site) -> list[RecordNumber]:
    merges = [segment.repetitions(1) or segment.repetitions(4) for segment in group if segment.name == "MRG"]
    if len(merges) > MOST_MERGED:
        raise Refused(f"a merge names more than {MOST_MERGED} records")
    if not (numbers := [n for fields in merges if (n := patients.record_number(fields, survivor.authority, site))]):
        raise Refused("a merge names no earlier record number in MRG-1")
    return numbers


def _first(segments: list[Segment], name: str) -> Segment:
    return next((segment for segment in segments if segment.name == name), ABSENT)

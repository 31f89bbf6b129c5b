"""A patient's OBR groups as reports of results."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf

from labcue.connectors.fhir.observations import NOT_BLOOD_WORDS
from labcue.connectors.hl7.messages import ABSENT, Segment
from labcue.connectors.hl7.news import CANCELLED, CORRECTED, FINAL, PENDING, PRELIMINARY, RETRACTED, UNRELEASED, Report
from labcue.connectors.hl7.times import Times
from labcue.connectors.hl7.values import LONGEST_CODE, LONGEST_TEXT, concept, remark_fields, value_fields

# HL7's table 0085. Of U, which makes a result final, the value need not be sent again.
STATUSES = {
    **dict.fromkeys("IO", PENDING),
    **dict.fromkeys("PRS", PRELIMINARY),
    **dict.fromkeys("FUVB", FINAL),
    **dict.fromkeys("CA", CORRECTED),
    **dict.fromkeys("DW", RETRACTED),
    **dict.fromkeys("XN", CANCELLED),
}
# Table 0123, for an OBX without a status of its own. A letter that is not here is read as in an OBX.
ORDER_STATUSES = dict.fromkeys("AIOS", PRELIMINARY)
# In ORC-1 or ORC-5.
ORDER_CANCELLED = ("CA", "OC", "CR")
# The specimens of tables 0070 and 0487 that are not blood, in the words that the reader looks for.
NOT_BLOOD = {
    **dict.fromkeys(["UR", "URC", "URNS", "URINB", "URINC", "URINM", "URINN", "URINP", "RANDU"], "urine"),
    **{"CSF": "CSF", "PLR": "pleural", "PRT": "peritoneal", "SNV": "synovial", "STL": "stool", "DIAF": "dialysate"},
}
# A specimen's condition in table 0493, and the reason to reject it in table 0490.
HEMOLYSED = {24: "HEM", 21: "RH"}
# A sender puts these where it has no time.
NO_TIME = ("0001", "1753", "1800", "1840", "1841", "1899", "1900", "19700101")
DAY = 24 * 3600


@dataclass
class Order:
    request: Segment = ABSENT
    control: Segment = ABSENT
    specimen: Segment = ABSENT
    # Each OBX with its notes; and the notes that hold for all of them.
    results: list[tuple[Segment, list[str]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def orders_in(segments: list[Segment]) -> list[Order]:
    """The first order has no OBR: it holds any OBX that comes before one, such as a weight."""
    orders, control = [Order()], ABSENT
    notes: list[str] = []
    for segment in segments:
        if segment.name == "ORC":
            control, notes = segment, []
        elif segment.name == "OBR":
            orders.append(Order(segment, control))
            control, notes = ABSENT, orders[-1].notes
        elif segment.name == "OBX":
            orders[-1].results.append((segment, notes := []))
        elif segment.name == "SPM" and orders[-1].specimen is ABSENT:
            orders[-1].specimen, notes = segment, orders[-1].notes
        elif segment.name == "NTE":
            notes += [line.whole for line in segment.repetitions(3)]
    return orders if orders[0].results else orders[1:]


def reports_of(order: Order, sender: str, times: Times) -> Iterator[Report]:
    obr, orc, spm = order.request, order.control, order.specimen
    number = (obr.text(3) or orc.text(3) or obr.text(2) or orc.text(2))[:LONGEST_CODE]
    service, order_status = obr.text(4)[:LONGEST_CODE], obr.text(25).upper()
    is_cancelled = order_status == "X" or orc.text(1) in ORDER_CANCELLED or orc.text(5) in ORDER_CANCELLED
    sent, stated = times.seconds(times.sent), times.first(obr.text(22)) or ""
    reported = min(times.seconds(stated), sent or inf) if "T" in stated else 0
    if number and not order.results and (is_cancelled or STATUSES.get(order_status) == RETRACTED):
        yield Report(CANCELLED, reported, sent, sender, number, service)

    usual_status = ORDER_STATUSES.get(order_status) or STATUSES.get(order_status, "unknown")
    drawn, received = _real(spm.text(17, 1, 1), obr.text(7)), _real(spm.text(18), obr.text(14))
    specimen, notes = _specimen(order), " ".join([*order.notes, *_hemolysis(spm)])[:LONGEST_TEXT]
    other_fluid = found[0].lower() if (found := NOT_BLOOD_WORDS.search(specimen)) else ""
    codes = [concept(obx.field(3)) for obx, _ in order.results]
    tests = [code["coding"][0]["code"] if code["coding"] else code["text"] for code in codes]
    numbers = Counter(test for test, (obx, _) in zip(tests, order.results, strict=True) if obx.text(2) in ("NM", "SN"))
    seen = Counter[tuple[str, str | None]]()
    for test, code, (obx, own_notes) in zip(tests, codes, order.results, strict=True):
        letter = obx.text(11).upper()[:10]
        status = STATUSES.get(letter, letter) if letter else CANCELLED if is_cancelled else usual_status
        # OBX-14 is often the time of the analysis. It is that of the draw in a series, which has a test twice.
        own = _real(obx.text(14))
        time = times.first(*(own if numbers[test] > 1 else ()), *drawn, *own) or times.first(*received)
        issued, value = times.first(obr.text(22), obx.text(19)), value_fields(obx)
        issued = issued if issued and "T" in issued else times.sent or issued
        if status == PENDING and value.get("valueQuantity", {}).get("value"):
            status = UNRELEASED
        observation = {
            "status": status,
            "code": code,
            "effectiveDateTime": None if _has_last_years_number(time, issued, times) else time,
            "issued": issued,
            **value,
            **remark_fields(obx),
        }
        if texts := [text for text in (" ".join(own_notes)[:LONGEST_TEXT], notes) if text]:
            observation["note"] = [{"text": text} for text in texts]
        if specimen:
            observation["specimen"] = {"display": specimen}
        seen[key := f"{test}|{obx.text(4)[:LONGEST_CODE]}|{other_fluid}", time] += 1
        yield Report(status, reported, sent, sender, number, service, f"{key}|{seen[key, time]}", observation)


def _real(*times: str) -> list[str]:
    return [time for time in times if time and not time.startswith(NO_TIME)]


def _has_last_years_number(drawn: str | None, issued: str | None, times: Times) -> bool:
    """A draw of January that seems just a year old would pass for history. Its time of issue stands in."""
    return (issued or "")[5:7] == "01" and 365 * DAY <= times.seconds(issued) - times.seconds(drawn) <= 373 * DAY


def _specimen(order: Order) -> str:
    spm, obr = order.specimen, order.request
    code, name = (spm.text(4), spm.text(4, 2)) if spm.text(4) else (obr.text(15, 1, 1), obr.text(15, 1, 2))
    return f"{NOT_BLOOD.get(code.upper(), code)} {name}".strip()[:LONGEST_CODE]


def _hemolysis(spm: Segment) -> list[str]:
    stated = [(entry, code) for number, code in HEMOLYSED.items() for entry in spm.repetitions(number)]
    return ["hemolysed" if entry.text().upper() == code else entry.text(2) for entry, code in stated]

"""What PID, MRG, PV1 and DG1 say: who the patient is, where, and with what."""

import re

from labcue.connectors.hl7.messages import GARBLED, Field, Refused, Segment
from labcue.connectors.hl7.news import Movement, Place, RecordNumber
from labcue.connectors.hl7.times import Times
from labcue.connectors.hl7.values import LONGEST_CODE, concept
from labcue.connectors.site import Site
from labcue.json_object import Json

# The types of an identifier, from the most likely to be the record number. Any other comes after these.
NUMBER_TYPES = ("MR", "MRN", "PI", "PT", "")
# These count accounts, visits or documents, so an equal record number of the same authority is another person's.
OTHER_SERIES = ("AN", "VN", "SS", "DL", "PPN", "MA", "MC", "MB", "SN", "ACSN")
LONGEST_NUMBER = 64
# A sender puts these where it has no number, for any patient.
_NO_NUMBER = re.compile(r"[0\W]*|unk(nown)?|none|null|n/?a", re.IGNORECASE)
SEXES = {**dict.fromkeys(["F", "W", "FEMALE"], "female"), **dict.fromkeys(["M", "MALE"], "male")}
# The dispositions of HL7's table 0112 for a patient who has died.
EXPIRED = ("20", "40", "41", "42")

RESULT, DISCHARGE, CANCEL_DISCHARGE = "R01", "A03", "A13"
BEGINNINGS = ("A01", "A04")
# The events that say where a patient is, and those that take one back. The others only announce or plan one.
MOVES = (*BEGINNINGS, "A02", DISCHARGE, "A06", "A07", "A08", "A17")
CANCELS = {"A11": BEGINNINGS, "A12": ("A02",), CANCEL_DISCHARGE: (DISCHARGE,), "A23": MOVES}
# Table 0004: a preadmission, an account without a visit, and none.
NO_VISIT = ("P", "C", "N")


def is_record_number(text: str) -> bool:
    return not _NO_NUMBER.fullmatch(text)


def record_number(candidates: list[Field], usual_authority: str, site: Site) -> RecordNumber | None:
    """`usual_authority` is that of a number which names none."""

    def number(field: Field) -> RecordNumber:
        name, universal = field.text(4, 1), field.text(4, 2)
        oid = universal if re.fullmatch(r"\d(\.\d+)+", universal) else ""
        authority = (name or universal or usual_authority)[:LONGEST_NUMBER]
        if (kind := field.text(5).upper()) in OTHER_SERIES:
            return RecordNumber(field.text(), f"{authority} {kind}")
        return RecordNumber(field.text(), authority, oid[:LONGEST_NUMBER])

    def preference(field: Field) -> tuple[bool, int, bool]:
        kind, found = field.text(5).upper(), number(field)
        rank = NUMBER_TYPES.index(kind) if kind in NUMBER_TYPES else len(NUMBER_TYPES)
        return not site.is_own_authority(found.authority, found.oid), rank, found.authority != usual_authority

    if not (usable := [field for field in candidates[:50] if is_record_number(field.text())]):
        return None
    best = number(min(usable, key=preference))
    if len(best.value) > LONGEST_NUMBER or GARBLED in best.value:
        raise Refused(f"a record number is garbled, or longer than {LONGEST_NUMBER} characters")
    return best


def person(pid: Segment, event: str, times: Times) -> Json:
    """Only the fields that the message states. With `deceasedDateTime` as None, it says that the patient lives."""
    fields: Json = {}
    if name := " ".join(filter(None, [pid.text(5, 2), pid.text(5, 3), pid.text(5, 1, 1)])):
        fields["name"] = [{"text": name[:LONGEST_CODE]}]
    if born := times.first(pid.text(7)):
        fields["birthDate"] = born.partition("T")[0]
    if sex := pid.text(8).upper():
        fields["gender"] = SEXES.get(sex, "unknown")
    flag = pid.text(30).upper()
    if flag != "N" and (died := times.first(pid.text(29))):
        fields["deceasedDateTime"] = died
    elif event != RESULT and flag != "Y" and (flag == "N" or pid.is_null(29) or event == CANCEL_DISCHARGE):
        fields["deceasedDateTime"] = None
    return fields


def has_died(pid: Segment, pv1: Segment, event: str) -> bool:
    flag = pid.text(30).upper()
    return flag == "Y" or (flag != "N" and event == DISCHARGE and pv1.text(36) in EXPIRED)


def event_time(evn: Segment, pv1: Segment, event: str, times: Times) -> str | None:
    ended, began = pv1.text(45) if event == DISCHARGE else "", pv1.text(44) if event in BEGINNINGS else ""
    return times.first(ended, evn.text(6), began, evn.text(2)) or times.sent


def movement(pid: Segment, pv1: Segment, event: str, time: str | None, times: Times) -> Movement | None:
    patient_class = pv1.text(2).upper()[:LONGEST_NUMBER]
    if not (time and pv1.name) or (
        event not in CANCELS and (event not in (*MOVES, RESULT) or patient_class in NO_VISIT)
    ):
        return None
    place = Place(*(pv1.text(3, n, 1)[:LONGEST_CODE] for n in (1, 2, 3)))
    visit = (pv1.text(19) or pid.text(18))[:LONGEST_CODE]
    return Movement(event, time, visit, patient_class, place, times.first(pv1.text(44)), times.first(pv1.text(45)))


def diagnosis(dg1: Segment, times: Times) -> Json:
    """It is known from when it was sent: its own date is often that of the admission."""
    code = concept(dg1.field(3), dg1.text(2)[:LONGEST_CODE])
    condition = {"code": code | {"text": code["text"] or dg1.text(4)[:LONGEST_CODE]}, "recordedDate": times.sent}
    is_working = dg1.text(6).upper() == "W"
    return condition | ({"verificationStatus": {"coding": [{"code": "provisional"}]}} if is_working else {})

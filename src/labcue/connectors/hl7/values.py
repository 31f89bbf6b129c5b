"""An OBX's code, value, unit, range and flags as the fields of an Observation."""

import re
from functools import lru_cache

from labcue.connectors.hl7.messages import Field, Segment
from labcue.connectors.site import LOINC, SNOMED
from labcue.json_object import Json

_ICD10, _ICD9 = "http://hl7.org/fhir/sid/icd-10", "http://hl7.org/fhir/sid/icd-9-cm"
# HL7's table 0396, and the usual misspellings. Any other system keeps its name, by which a site maps its codes.
SYSTEMS = {
    **dict.fromkeys(["LN", "LOINC"], LOINC[0]),
    **dict.fromkeys(["SCT", "SNOMED", "SNOMEDCT"], SNOMED),
    **dict.fromkeys(["I10", "I10C", "I10G", "ICD10", "ICD10CM", "ICD10GM"], _ICD10),
    **dict.fromkeys(["I9", "I9C", "I9CDX", "ICD9", "ICD9CM"], _ICD9),
}
CODED, ATTACHED = ("CE", "CWE", "CNE"), ("ED", "RP")
LONGEST_CODE, LONGEST_TEXT = 200, 2000

_NUMBER = r"[+-]?(?:\d{1,15}\.?\d{0,30}|\.\d{1,30})(?:[eE][+-]?\d\d?)?"
_BOUND_OR_NUMBER = re.compile(rf"(<=|>=|<|>|=|) *({_NUMBER})", re.ASCII)
# A power in a unit, whose caret the sender has not escaped.
_POWER = re.compile(r".*(10|m)\^\d[^^]*")
_RANGE = re.compile(r"[\[( ]*(\d[\d.]*) *[-_] *(\d[\d.]*)[\]) ]*")


def _cut(field: Field) -> Field:
    """No long text may fill a cache."""
    return field if len(field.raw) <= LONGEST_TEXT else Field(field.raw[:LONGEST_TEXT], field.grammar)


def concept(field: Field, usual_system: str = "") -> Json:
    """A coded field has two codes, each with its name and its system. The result is shared, and must not be changed."""
    return _concept(_cut(field), usual_system)


@lru_cache(maxsize=4096)
def _concept(field: Field, usual_system: str) -> Json:
    codings = [
        {
            "system": _system(field.text(n + 2)[:LONGEST_CODE] or usual_system),
            "code": code[:LONGEST_CODE],
            "display": field.text(n + 1)[:LONGEST_CODE] or None,
        }
        for n in (1, 4)
        if (code := field.text(n))
    ]
    return {"coding": codings, "text": (field.text(2) or field.text(5) or field.text(9))[:LONGEST_CODE] or None}


def _system(name: str) -> str:
    return SYSTEMS.get(name.upper().replace("-", "").replace(" ", ""), name)


def value_fields(obx: Segment) -> Json:
    """What is no plain number or bound is left as text, for the reader of FHIR to make out or set aside."""
    kind, values, unit = obx.text(2).upper(), obx.repetitions(5), _unit(_cut(obx.field(6)))
    if kind in ATTACHED:
        return {"valueString": "an attachment"}
    if kind in CODED and len(values) == 1:
        coded = concept(values[0])
        return {"valueCodeableConcept": coded | {"text": coded["text"] or values[0].text()}, "valueQuantity": unit}
    texts = (value.whole.replace("^", "") if kind == "SN" and _is_joinable(value) else value.whole for value in values)
    text = "; ".join(filter(None, texts))[:LONGEST_TEXT]
    if match := _BOUND_OR_NUMBER.fullmatch(text):
        return {
            "valueQuantity": unit | {"value": float(match[2]), "comparator": (match[1].strip("=") and match[1]) or None}
        }
    return {"valueString": text, "valueQuantity": unit} if text else {}


def remark_fields(obx: Segment) -> Json:
    fields: Json = {}
    if written := obx.field(7).whole[:LONGEST_CODE]:
        ends = _RANGE.fullmatch(written)
        fields["referenceRange"] = [{"text": f"{ends[1]}-{ends[2]}" if ends else written}]
    if flags := [flag for flag in obx.repetitions(8)[:10] if flag.text()]:
        fields["interpretation"] = [
            {"coding": [{"code": flag.text()[:LONGEST_CODE].upper()}], "text": flag.text(2)[:LONGEST_CODE]}
            for flag in flags
        ]
    return fields


def _is_joinable(value: Field) -> bool:
    """A structured number is a comparator, a number, a separator and a number. Two numbers must not run together."""
    return not (value.text(1)[-1:].isdigit() and value.text(2)) and bool(value.text(3) or not value.text(4))


@lru_cache(maxsize=1024)
def _unit(field: Field) -> Json:
    code, name = field.text(1)[:LONGEST_CODE], field.text(2)[:LONGEST_CODE]
    if _POWER.fullmatch(power := f"{code}^{name}"):
        return {"unit": power}
    return {"unit": code or name or None} | ({"code": code, "unit": name} if code and name else {})

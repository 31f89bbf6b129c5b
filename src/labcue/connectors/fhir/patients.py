"""Reading a Patient as a Person, and as the label by which a nurse finds them."""

import re
from contextlib import suppress
from datetime import UTC

import msgspec

from labcue.clinical.person import Person, Sex
from labcue.clinical.results import ALWAYS
from labcue.connectors.fhir import times
from labcue.connectors.fhir.decoding import items_of
from labcue.connectors.fhir.views import Identifier, Patient
from labcue.connectors.site import Site

SEXES: dict[str, Sex] = {"female": "female", "male": "male"}
_MRN = re.compile(r"\b(mrn|mr|medical.record|hospital.number)\b", re.IGNORECASE)
# Numbers of social security, a passport, a driver's licence or an insurer, and ids that no person reads.
_NO_MRN = re.compile(
    r"ssn|social|passport|licen[cs]e|insur|kvid|medicare|2\.16\.840\.1\.113883\.4\.|\b\d{3}-\d\d-\d{4}\b| \S{25,}$",
    re.IGNORECASE,
)


def read_patient(patient: Patient, site: Site) -> Person:
    # De-identified records give only the year or month of birth: take its middle.
    born = times.parse(patient.birthDate, UTC)
    birth_date = (born.first + (born.last - born.first) / 2).date() if born else None
    died = None
    if patient.deceasedDateTime or patient.deceasedBoolean not in (None, False, "false"):
        when = times.parse(str(patient.deceasedDateTime)[:100], site.timezone)
        # With no date, there is no time at which the patient is known to have been alive.
        died = when.last if when else ALWAYS
    return Person(birth_date, SEXES.get((patient.gender or "").lower()), died)


class _Name(msgspec.Struct):
    use: str | None = None
    text: str | None = None
    family: str | None = None
    given: list[str | None] = []


_IDENTIFIERS = msgspec.json.Decoder(list[Identifier])


def read_identifiers(patient: Patient) -> list[Identifier]:
    return items_of(_IDENTIFIERS, patient.identifier)


def read_label(patient: Patient, site: Site) -> dict[str, str | None]:
    """The name and the medical record number. Both are untrusted text."""
    name = None
    with suppress(msgspec.DecodeError, UnicodeDecodeError, ValueError):
        best = min(
            msgspec.json.decode(patient.name, type=list[_Name]), key=lambda n: n.use not in ("official", "usual")
        )
        name = (best.text or " ".join(filter(None, [*best.given, best.family])))[:200]
    return {"name": name, "mrn": record_number(read_identifiers(patient), site), "born": patient.birthDate}


def record_number(identifiers: list[Identifier], site: Site) -> str | None:
    """Where none is marked as one, the first identifier without a type is taken, unless it is a citizen's number."""
    found = []
    for one in (one for one in identifiers if one.value and one.use != "old"):
        codes, words = (one.type.codes, f"{one.system} {one.type.text}") if one.type else (set(), one.system or "")
        tests = [one.system == site.mrn_system] if site.mrn_system else ["MR" in codes, _MRN.search(words)]
        is_plain = not (site.mrn_system or codes or _NO_MRN.search(f"{words} {one.value}"))
        found += [(n, one.value) for n, holds in enumerate([*tests, is_plain]) if holds]
    return (min(found, key=lambda pair: pair[0])[1] or "")[:64] if found else None

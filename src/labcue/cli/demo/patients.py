"""Synthetic patients, with dates relative to now."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple
from zlib import crc32

from labcue.clinical.analytes import ANALYTES, BY_LOINC
from labcue.json_object import Json

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
TURNAROUND = HOUR / 2
# What the demo's lab can send, each with the words on its button.
DRAWS_TO_SEND: dict[str, tuple[str, dict[str, float]]] = {
    "count": (
        "a septic count",
        {"hemoglobin": 10.1, "mcv": 97, "platelets": 74, "rbc": 3.3, "wbc": 27.8, "procalcitonin": 14},
    ),
    "potassium": ("a potassium of 7.9", {"potassium": 7.9}),
}
SENT_AS_HL7 = {"sodium": 116}
# The reference ranges of the demo's invented lab, in the canonical units.
RANGES = {"creatinine": (0.6, 1.2), "potassium": (3.5, 5.1)}


class Draw(NamedTuple):
    ago: timedelta
    # By analyte or LOINC code: a value in the canonical unit, or a value with its unit.
    values: dict[str, float | tuple[float, str | None]]


@dataclass(frozen=True)
class SamplePatient:
    id: str
    title: str
    story: str
    age: int
    gender: str
    draws: tuple[Draw, ...]
    # ICD-10-CM codes with their titles.
    diagnoses: tuple[tuple[str, str], ...] = ()
    # The unit and the bed of a patient who is in hospital.
    place: tuple[str, ...] = ()
    drugs: tuple[str, ...] = ()
    allergies: tuple[str, ...] = ()
    # How long ago each stay of five days began.
    admissions: tuple[timedelta, ...] = ()

    @property
    def record_number(self) -> str:
        return f"{crc32(self.id.encode()) % 10**7:07}"

    def resources(self, now: datetime) -> list[Json]:
        now = now.replace(second=0, microsecond=0)
        born = f"{now - (self.age * 365.25 + 150) * DAY:%Y-%m-%d}"
        subject = {"subject": {"reference": f"Patient/{self.id}"}}
        others = [
            *(observation(key, value, now - draw.ago) for draw in self.draws for key, value in draw.values.items()),
            *(condition(code, title, now - 1500 * DAY) for code, title in self.diagnoses),
            *([_current_stay(self.place, now)] if self.place else []),
            *(encounter("IMP", now - ago, now - ago + 5 * DAY) for ago in self.admissions),
            *(drug(name) for name in self.drugs),
        ]
        name = [{"given": [self.title], "family": "(synthetic)"}]
        person = {"name": name, "identifier": [{"value": self.record_number}], "gender": self.gender, "birthDate": born}
        return [
            {"resourceType": "Patient", "id": self.id, **person},
            *({**resource, "id": f"{self.id}-{n}", **subject} for n, resource in enumerate(others, start=1)),
            *(
                _allergy(name) | {"id": f"{self.id}-a{n}", "patient": subject["subject"]}
                for n, name in enumerate(self.allergies)
            ),
        ]


def _current_stay(place: tuple[str, ...], now: datetime) -> Json:
    stay = encounter("EMER", now - 3 * HOUR) if place[0] == "Emergency" else encounter("IMP", now - 4 * DAY)
    return stay | {"location": [{"location": {"display": name}} for name in place]}


def _concept(system: str, code: str, text: str | None = None) -> Json:
    return {"coding": [{"system": system, "code": code}]} | ({"text": text} if text else {})


def observation(key: str, value: float | tuple[float, str | None], time: datetime) -> Json:
    analyte = BY_LOINC.get(key) or ANALYTES[key]
    number, unit = value if isinstance(value, tuple) else (value, analyte.unit)
    return {
        "resourceType": "Observation",
        "status": "final",
        "category": [_concept("http://terminology.hl7.org/CodeSystem/observation-category", analyte.category)],
        "code": _concept("http://loinc.org", key if key in BY_LOINC else analyte.loinc[0], analyte.label),
        "effectiveDateTime": time.isoformat(),
        "issued": (time + TURNAROUND).isoformat(),
        "meta": {"lastUpdated": (time + TURNAROUND).isoformat()},
        "valueQuantity": {"value": number} | ({"unit": unit} if unit else {}),
    } | (
        {"referenceRange": [{"low": {"value": ends[0]}, "high": {"value": ends[1]}}]}
        if (ends := RANGES.get(key))
        else {}
    )


def condition(code: str, title: str, recorded: datetime) -> Json:
    return {
        "resourceType": "Condition",
        "clinicalStatus": _concept("http://terminology.hl7.org/CodeSystem/condition-clinical", "active"),
        "code": _concept("http://hl7.org/fhir/sid/icd-10-cm", code, title),
        "recordedDate": f"{recorded:%Y-%m-%d}",
    }


def drug(name: str) -> Json:
    return {
        "resourceType": "MedicationRequest",
        "status": "active",
        "intent": "order",
        "medicationCodeableConcept": {"text": name},
    }


def _allergy(name: str) -> Json:
    active = _concept("http://terminology.hl7.org/CodeSystem/allergyintolerance-clinical", "active")
    return {"resourceType": "AllergyIntolerance", "clinicalStatus": active, "code": {"text": name}}


def encounter(kind: str, start: datetime, end: datetime | None = None) -> Json:
    return {
        "resourceType": "Encounter",
        "status": "finished" if end else "in-progress",
        "class": {"system": "http://terminology.hl7.org/CodeSystem/v3-ActCode", "code": kind},
        "period": {"start": start.isoformat()} | ({"end": end.isoformat()} if end else {}),
    }


HYPERTENSION = ("I10", "Hypertension")

PATIENTS = (
    SamplePatient(
        "septic",
        "Septic picture",
        "In the emergency department, with a high WBC, low platelets and a raised CRP.",
        74,
        "male",
        (
            Draw(
                2 * HOUR,
                {
                    "hemoglobin": 10.4,
                    "mcv": 96,
                    "platelets": 88,
                    "rbc": 3.4,
                    "wbc": 24.6,
                    "crp": 212,
                    "creatinine": 1.1,
                },
            ),
            Draw(200 * DAY, {"creatinine": 1.0}),
        ),
        place=("Emergency", "Bay 3"),
    ),
    SamplePatient(
        "dialysis",
        "Missed dialysis",
        "In the emergency department after two missed sessions, with a potassium of 7.9.",
        61,
        "female",
        (Draw(HOUR, {"potassium": 7.9, "creatinine": 11.2}), Draw(20 * DAY, {"potassium": 5.1, "creatinine": 8.4})),
        (("N18.6", "End-stage renal disease"), ("Z99.2", "Dependence on renal dialysis")),
        place=("Emergency", "Bay 7"),
    ),
    SamplePatient(
        "injury",
        "Kidney injury",
        "Three days after a hip operation, with a doubled creatinine and three drugs to review.",
        77,
        "female",
        (
            Draw(2 * HOUR, {"creatinine": 2.1, "potassium": 5.2}),
            Draw(DAY, {"creatinine": 1.2, "potassium": 4.7}),
            Draw(3 * DAY, {"creatinine": 0.9, "potassium": 4.3}),
        ),
        (("E11.9", "Type 2 diabetes"), HYPERTENSION),
        place=("4 North", "Room 12", "Bed B"),
        drugs=("Ramipril 5 mg", "Metformin 850 mg", "Naproxen 500 mg"),
    ),
    SamplePatient(
        "diabetic-ckd",
        "Diabetic CKD",
        "Type 2 diabetes and hypertension, with a falling eGFR and albuminuria for over a year.",
        68,
        "female",
        (
            Draw(12 * DAY, {"creatinine": 1.5, "uacr": 410, "hba1c": 8.4, "hemoglobin": 11.2, "potassium": 4.4}),
            Draw(12 * DAY - HOUR, {"sbp": 148, "dbp": 78, "bmi": 32.4}),
            Draw(190 * DAY, {"creatinine": 1.4, "uacr": 330}),
            Draw(400 * DAY, {"creatinine": 1.2, "uacr": 180}),
        ),
        (("E11.9", "Type 2 diabetes"), HYPERTENSION),
        drugs=("Metformin 500 mg", "Amlodipine 5 mg"),
        allergies=("Simvastatin",),
    ),
    SamplePatient(
        "multimorbid",
        "Multimorbid",
        "Heart failure and COPD, with three admissions this year and a low albumin.",
        83,
        "male",
        (Draw(9 * DAY, {"creatinine": 1.0, "uacr": 22, "hemoglobin": 11.4, "rdw_cv": 16.2, "albumin": 3.2}),),
        (("I50.9", "Heart failure"), ("J44.9", "COPD")),
        drugs=("Ramipril 5 mg", "Furosemide 40 mg"),
        admissions=(70 * DAY, 160 * DAY, 280 * DAY),
    ),
    SamplePatient(
        "si-units",
        "SI units",
        "A European lab's units: mmol/L, Gpt/l, µmol/l and mg/mmol.",
        79,
        "male",
        (
            Draw(
                5 * HOUR,
                {
                    "59260-0": (7.6, "mmol/L"),
                    "mcv": (91, "fl"),
                    "platelets": (190, "Gpt/l"),
                    "rbc": (4.1, "Tpt/l"),
                    "wbc": (13.9, "Gpt/l"),
                    "14682-9": (124, "µmol/l"),
                    "32294-1": (2.1, "mg/mmol"),
                },
            ),
            Draw(150 * DAY, {"14682-9": (119, "µmol/l")}),
        ),
        (HYPERTENSION,),
    ),
    SamplePatient(
        "gaps",
        "Chart with gaps",
        "Today's WBC came without a unit, and there has never been a UACR despite diabetes.",
        59,
        "female",
        (
            Draw(3 * HOUR, {"hemoglobin": 12.8, "mcv": 88, "platelets": 240, "rbc": 4.3, "wbc": (17.2, None)}),
            Draw(90 * DAY, {"creatinine": 0.8}),
        ),
        (("E11.9", "Type 2 diabetes"),),
    ),
    SamplePatient(
        "healthy",
        "Healthy",
        "Normal results at a check-up. No service has anything to say.",
        36,
        "female",
        (
            Draw(
                4 * HOUR,
                {"hemoglobin": 13.6, "mcv": 89, "platelets": 262, "rbc": 4.5, "wbc": 6.4, "creatinine": 0.7, "uacr": 6},
            ),
        ),
    ),
)

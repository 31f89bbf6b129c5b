"""Synthetic hook calls that give a card, with Observations as full as an EHR's: about 1.2 kB each."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import islice
from uuid import uuid4

from labcue.connectors.fhir.queries import SHARED_LAB_KEYS
from tests.support.resources import LOINC, NORMAL, SEPTIC, TESTS, concept, condition, drug, encounter, patient

# The newest draw, the earlier ones, and the time that they span. All lie within what the service reads.
HISTORIES = {
    "sepsis": (SEPTIC, NORMAL, timedelta(days=29)),
    "kidney": (
        *[{"creatinine": 1.7, "uacr": 340, "potassium": 4.4, "bicarbonate": 24, "hemoglobin": 13}] * 2,
        timedelta(days=1500),
    ),
}
HISTORIES["all"] = (SEPTIC | HISTORIES["kidney"][0], NORMAL | HISTORIES["kidney"][0], timedelta(days=1500))
EMPTY = ["otherLabs", "vitals", "pregnancy", "medicationStatements", "allergies", "orders"]
READ = {
    service: {TESTS[name][0] for name in names}
    for service, names in {
        "sepsis": [*SEPTIC, "creatinine"],
        "kidney": HISTORIES["kidney"][0],
        "mortality": ["creatinine", "uacr", "bicarbonate", "hemoglobin", "mcv", "wbc", "platelets"],
    }.items()
}
SHARED_KEYS = {
    TESTS[name][0]: "longLabs" if name in ("creatinine", "uacr") else "recentLabs" if name == "rbc" else "routineLabs"
    for name in HISTORIES["all"][0]
}


def observation(name, value, time):
    code, unit = TESTS[name]
    id, title = str(uuid4()), name.replace("_", " ").capitalize()

    def quantity(number):
        return {"value": round(number, 2), "unit": unit, "system": "http://unitsofmeasure.org", "code": unit}

    category = concept("http://terminology.hl7.org/CodeSystem/observation-category", "laboratory", display="Laboratory")
    return {
        "resourceType": "Observation",
        "id": id,
        "meta": {"versionId": "1", "lastUpdated": (time + timedelta(minutes=31)).isoformat()},
        "identifier": [{"system": "https://lab.example.org/results", "value": id[:13]}],
        "status": "final",
        "category": [category | {"text": "Laboratory"}],
        "code": concept(LOINC, code, display=f"{title} in blood") | {"text": title},
        "subject": {"reference": "Patient/p1", "display": "Synthetic, Sam"},
        "encounter": {"reference": "Encounter/e1"},
        "effectiveDateTime": time.isoformat(),
        "issued": (time + timedelta(minutes=30)).isoformat(),
        "valueQuantity": quantity(value),
        "specimen": {"reference": f"Specimen/{time:%y%m%d%H%M}"},
        "referenceRange": [{"low": quantity(0.8 * value), "high": quantity(1.2 * value)}],
    }


def searchset(resources):
    entries = [
        {
            "fullUrl": f"https://ehr.example.org/fhir/{r['resourceType']}/{r['id']}",
            "resource": r,
            "search": {"mode": "match"},
        }
        for r in resources
    ]
    return {"resourceType": "Bundle", "type": "searchset", "total": len(entries), "entry": entries}


def lean(observation):
    """With only what labcue must have: about 400 bytes."""
    kept = ("resourceType", "id", "status", "code", "subject", "effectiveDateTime", "valueQuantity")
    return {key: observation[key] for key in kept} | {
        "code": {"coding": observation["code"]["coding"]},
        "subject": {"reference": "Patient/p1"},
    }


def bodies(service, observations, **options):
    """So many, each with other times and values, that no cache of the server's holds them."""
    return [body(service, observations, seed, **options) for seed in range(max(3, 15_000 // observations))]


def body(service, observations, seed=0, *, is_lean=False, chart=None):
    """With `chart`, the service gets its own part of the chart that another would get."""
    rng, now = random.Random(seed), datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=seed)
    newest, earlier, span = HISTORIES[chart or service]
    results = (
        observation(
            name, value * rng.gauss(1, 0.01), now - timedelta(hours=2) - span * (len(newest) * n / observations)
        )
        for n in range(observations)
        for name, value in (earlier if n else newest).items()
    )
    own = [
        one for one in islice(results, observations) if not chart or one["code"]["coding"][0]["code"] in READ[service]
    ]
    visit = encounter("AMB", (now - timedelta(hours=3)).isoformat())
    prefetch = dict.fromkeys(EMPTY) | {
        "patient": patient(74, "male"),
        "labs": searchset(map(lean, own) if is_lean else own),
        "conditions": searchset([condition("E11.9"), condition("I10")]),
        "encounters": searchset([visit]),
        "medications": searchset([drug("Metformin")]) if service in ("kidney", "all") else None,
    }
    if service == "all":
        labs = {key: [] for key in SHARED_LAB_KEYS}
        for one in own:
            labs[SHARED_KEYS[one["code"]["coding"][0]["code"]]].append(one)
        del prefetch["labs"]
        prefetch |= {key: searchset(its) for key, its in labs.items()}
    context = {"userId": "Practitioner/d1", "patientId": "p1"}
    call = {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, "prefetch": prefetch}
    return json.dumps(call, separators=(",", ":")).encode()

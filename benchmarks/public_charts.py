"""Hook calls of Synthea's and the MIMIC-IV demo's charts, each moved so that its newest result is of yesterday."""

import gzip
import json
import re
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from uuid import uuid4

from benchmarks.calls import EMPTY, searchset

DATE = re.compile(r'(?<=")\d{4}-\d\d-\d\d(?=[T"])')
# The most patients of one source.
PATIENTS = 30


def synthea(folder):
    for path in sorted((folder / "synthea").glob("*.json.gz")):
        text = gzip.decompress(path.read_bytes()).decode()
        resources = [entry["resource"] for entry in json.loads(text)["entry"]]
        # A server would have turned the transaction's references into its own.
        own = {one["id"]: f"{one['resourceType']}/{one['id']}" for one in resources}
        yield json.loads(
            re.sub(r"urn:uuid:([\w-]+)", lambda found, own=own: own.get(found[1], found[0]), json.dumps(resources))
        )


def mimic(folder):
    charts = defaultdict(list)
    for path in sorted((folder / "mimic-demo").glob("*.ndjson.gz")):
        with gzip.open(path) as lines:
            for one in map(json.loads, lines):
                charts[one["subject"]["reference"].removeprefix("Patient/") if "subject" in one else one["id"]].append(
                    one
                )
    return charts.values()


def bodies(charts, codes, observations):
    """Of the patients who have so many results with these codes: the newest of them, and the chart up to then."""
    found = []
    for chart in charts:
        of_type = defaultdict(list)
        for one in chart:
            of_type[one["resourceType"]].append(one)
        labs = [one for one in of_type["Observation"] if one["code"]["coding"][0]["code"] in codes]
        if len(labs) >= observations and len(found) < PATIENTS:
            found.append(_body(of_type, sorted(labs, key=lambda one: one["effectiveDateTime"])[-observations:]))
    return found


def _body(of_type, labs):
    [patient], newest = of_type["Patient"], labs[-1]["effectiveDateTime"]
    prefetch = dict.fromkeys(EMPTY) | {
        "patient": {key: value for key, value in patient.items() if not key.startswith("deceased")},
        "labs": searchset(labs),
        "conditions": searchset(of_type["Condition"]),
        "encounters": searchset(one for one in of_type["Encounter"] if one["period"]["start"] <= newest),
        "medications": searchset(one for one in of_type["MedicationRequest"] if one["status"] == "active"),
    }
    context = {"userId": "Practitioner/d1", "patientId": patient["id"]}
    call = {"hook": "patient-view", "hookInstance": str(uuid4()), "context": context, "prefetch": prefetch}
    shift = datetime.now(UTC).date() - datetime.fromisoformat(newest).astimezone(UTC).date() - timedelta(days=1)
    return DATE.sub(
        lambda day: str(date.fromisoformat(day[0]) + shift), json.dumps(call, separators=(",", ":"))
    ).encode()

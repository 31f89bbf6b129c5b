"""The MIMIC-IV demo's labs and stays as HL7 v2, and whether they give the scores and alerts that they do as FHIR.

python -m benchmarks.mimic_as_hl7 ../shared/data/fhir/mimic-demo
"""

import gzip
import json
import re
import sys
import tempfile
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from labcue.clinical.stays import is_overnight
from tests.support import hl7
from tests.support.outside import ROOT, labcue

CLASSES = {"EMER": "E", "AMB": "O"}
_FRACTION = re.compile(r"\d+\.\d+(?:e-\d+)?")
_ESCAPES = str.maketrans(
    {mark: f"\\{letter}\\" for mark, letter in zip("|^~\\&", "FSRET", strict=True)} | {"\n": " ", "\r": " "}
)


def resources_by_patient(folder):
    found = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.glob("*.ndjson.gz")):
        with gzip.open(path) as lines:
            for resource in map(json.loads, lines):
                owner = resource["subject"]["reference"][8:] if "subject" in resource else resource["id"]
                found[None if resource["resourceType"] == "Location" else owner][resource["resourceType"]].append(
                    resource
                )
    return found


def dtm(text):
    return text and (f"{datetime.fromisoformat(text):%Y%m%d%H%M%S%z}" if "T" in text else text.replace("-", ""))


def escaped(text):
    return str(text).translate(_ESCAPES)


def message(kind, sent, *segments):
    return "\r".join([hl7.header(kind, dtm(sent), "MIMIC|BIDMC", "UNICODE UTF-8"), *segments])


def result_messages(results, pid):
    orders = defaultdict(list)
    for result in results:
        orders[result["specimen"]["reference"], result["effectiveDateTime"], result.get("issued")].append(result)
    for n, ((_, drawn, issued), its) in enumerate(orders.items()):
        request = hl7.segment("OBR", f1=1, f3=n + 1, f4="LAB", f7=dtm(drawn), f22=dtm(issued), f25="F")
        yield issued or drawn, message("ORU^R01", issued or drawn, pid, request, *(s for r in its for s in obx(r)))


def obx(result):
    [code], quantity = result["code"]["coding"], result.get("valueQuantity", {})
    [normal] = result.get("referenceRange", [{}])
    ends = [normal[end] for end in ("low", "high") if end in normal]
    number = f"{quantity.get('comparator', '')}^{quantity.get('value')}"
    yield hl7.segment(
        "OBX",
        f2="SN" if quantity else "ST",
        f3=f"{code['code']}^{escaped(code.get('display', ''))}^{code['system']}",
        f5=number if quantity else escaped(result.get("valueString", "")),
        f6=escaped((quantity or next(iter(ends), {})).get("unit", "")),
        f7="-".join(str(end["value"]) for end in ends) if len(ends) == 2 else "",
        f11="F",
    )
    yield from (hl7.segment("NTE", f3=escaped(note["text"])) for note in result.get("note", []))


def stay_messages(stay, wards, pid):
    """MIMIC's admissions have any class, so one that goes on overnight is sent as an inpatient's."""
    start, end = (datetime.fromisoformat(stay["period"][key]) for key in ("start", "end"))
    patient_class = "I" if is_overnight(start, end) else CLASSES.get(stay["class"]["code"], "I")
    places = [(datetime.fromisoformat(p["period"]["start"]), p) for p in stay.get("location", [])]
    moves = {min([start, *(time for time, _ in places)]): "Elsewhere"} if patient_class != "O" else {start: "Elsewhere"}
    moves |= {datetime.fromisoformat(place["period"]["end"]): "Elsewhere" for _, place in places}
    moves |= {time: wards[place["location"]["reference"]] for time, place in places}
    events = [
        ("A02" if n else "A01", time, ward)
        for n, (time, ward) in enumerate(sorted(moves.items()))
        if time < end or not n
    ]
    for event, time, ward in [*events, ("A03", end, "")]:
        visit = hl7.pv1(patient_class, escaped(ward), stay["id"])
        yield time.isoformat(), message(f"ADT^{event}", time.isoformat(), pid, visit)


def messages(chart, wards):
    [person] = chart["Patient"]
    pid = hl7.pid(
        person["id"],
        "BIDMC",
        dtm(person["birthDate"]),
        person["gender"][0].upper(),
        f29=dtm(person.get("deceasedDateTime")),
    )
    timed = [
        *result_messages(chart["Observation"], pid),
        *(m for s in chart["Encounter"] for m in stay_messages(s, wards, pid)),
    ]
    return [text for _, text in sorted(timed, key=lambda pair: datetime.fromisoformat(pair[0]))]


def judgement(line):
    """What a line says, without the ids of results and the inputs. The risks are apart, as they may round apart."""
    kept = json.dumps({key: value for key, value in line.items() if key not in ("inputs", "set_aside")})
    text = re.sub(r"Observation/[\w.-]+", "", kept)
    return _FRACTION.sub("", text), [float(number) for number in _FRACTION.findall(text)]


def differing(fhir, v2):
    """The last digit of a risk depends on the rows that were scored with it."""
    pairs = zip(map(judgement, fhir), map(judgement, v2), strict=True)
    return sum(one[0] != other[0] or not np.allclose(one[1], other[1], rtol=2e-5, atol=0) for one, other in pairs)


def compare(mimic, folder, patients=None):
    """For each command, its lines from FHIR and from HL7 v2. Neither has the diagnoses."""
    charts = resources_by_patient(mimic)
    locations = charts.pop(None)["Location"]
    charts, wards = (
        [chart for _, chart in sorted(charts.items())][:patients],
        {f"Location/{w['id']}": w["name"] for w in locations},
    )
    kept = [
        *locations,
        *(r for chart in charts for kind in ("Patient", "Encounter", "Observation") for r in chart[kind]),
    ]
    (folder / "mimic.ndjson").write_text("\n".join(map(json.dumps, kept)))
    (folder / "mimic.hl7").write_text(
        "\n".join(text for chart in charts for text in messages(chart, wards)), "utf-8", newline=""
    )

    def lines(command, name):
        done = labcue(
            *command, folder / name, "--config", ROOT / "examples/mimic.toml", "--format", "jsonl", check=True
        )
        return [json.loads(line) for line in done.stdout.splitlines()]

    commands = {"scores": ["score", "--at", "each", "--no-explain"], "days of alerts": ["replay"]}
    return {
        what: [lines(command, name) for name in ("mimic.ndjson", "mimic.hl7")] for what, command in commands.items()
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        for what, (fhir, v2) in compare(Path(sys.argv[1]), Path(folder)).items():
            alerts = f", with {sum(line['alerts'] for line in fhir):,} alerts" if "alerts" in fhir[0] else ""
            print(f"{len(fhir):,} {what} from FHIR{alerts}; {len(v2):,} from HL7 v2; {differing(fhir, v2):,} differ")


if __name__ == "__main__":
    main()

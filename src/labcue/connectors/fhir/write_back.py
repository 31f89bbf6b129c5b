"""An alert as a RiskAssessment and a Task on the FHIR server. Every write is safe to repeat."""

from urllib.parse import quote

from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.twins import is_of_the_store
from labcue.errors import FetchError
from labcue.json_object import Json

# One identifier finds all of an alert's resources, and the other those of one of its levels.
ALERT, STEP = "urn:labcue:alert", "urn:labcue:alert-step"
# Some servers take no resource without it.
SOURCE = "urn:labcue"
OPEN_TASK = ("draft", "requested", "received", "accepted", "ready", "in-progress", "on-hold")


def risk_assessment(event: Json) -> Json:
    prediction: Json = {"outcome": {"text": event["outcome"]}, "qualitativeRisk": {"text": event["level"]}}
    if event["risk"] is not None:
        # In R4 it is a percentage.
        prediction["probabilityDecimal"] = round(100 * event["risk"], 6)
    return {
        "resourceType": "RiskAssessment",
        "meta": {"source": SOURCE},
        "identifier": _identifiers(event),
        "status": "final",
        "method": {"text": f"labcue {event['service']} {event['version']}"},
        "subject": {"reference": f"Patient/{event['patient']}"},
        "occurrenceDateTime": event["time"],
        "basis": [{"reference": source} for source in event["sources"] if not is_of_the_store(source)],
        "prediction": [prediction],
        "note": [{"text": event["summary"]}],
    }


def task(event: Json) -> Json:
    return {
        "resourceType": "Task",
        "meta": {"source": SOURCE},
        "identifier": _identifiers(event),
        "status": "requested",
        "intent": "proposal",
        "priority": "urgent",
        "code": {"text": "Assess the patient"},
        "description": event["summary"],
        "for": {"reference": f"Patient/{event['patient']}"},
        "authoredOn": event["time"],
        "reasonReference": {"type": "RiskAssessment", "identifier": _identifiers(event)[1]},
    }


async def write_back(client: FhirClient, event: Json) -> None:
    if event["event"] in ("raised", "escalated"):
        for resource in (risk_assessment(event), task(event)):
            await _create(client, resource, event)
    elif event["event"] in ("withdrawn", "lowered"):
        await _set_status(client, event, "RiskAssessment", ("final",), "entered-in-error")
        if event["event"] == "lowered":
            await _create(client, risk_assessment(event), event)
    if event["event"] in ("withdrawn", "dismissed", "closed"):
        await _set_status(client, event, "Task", OPEN_TASK, "cancelled")


def _identifiers(event: Json) -> list[Json]:
    return [{"system": ALERT, "value": event["alert"]}, {"system": STEP, "value": event["id"]}]


async def _create(client: FhirClient, resource: Json, event: Json) -> None:
    await client.send("POST", resource["resourceType"], resource, {"If-None-Exist": f"identifier={STEP}|{event['id']}"})


async def _set_status(client: FhirClient, event: Json, kind: str, before: tuple[str, ...], after: str) -> None:
    """Edits the server's own copy, so that what a nurse has added to a Task is kept."""
    found = await client.send("GET", f"{kind}?identifier={ALERT}|{event['alert']}&_count=100")
    try:
        resources = [entry["resource"] for entry in found.get("entry", [])]
        # A server may ignore the filter.
        ours = [r for r in resources if any(i.get("value") == event["alert"] for i in r.get("identifier", []))]
        due = [(r, quote(r["id"], safe=""), r.get("meta", {}).get("versionId")) for r in ours if r["status"] in before]
    except (KeyError, TypeError, AttributeError):
        raise FetchError(f"the server's answer is no Bundle of {kind}") from None
    for resource, id, version in due:
        if {"system": STEP, "value": event["id"]} not in resource["identifier"]:
            unchanged = {"If-Match": f'W/"{version}"'} if version else {}
            await client.send("PUT", f"{kind}/{id}", resource | {"status": after}, unchanged)

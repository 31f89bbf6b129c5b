"""An EHR's side of a hook call, over real HTTP on loopback."""

from dataclasses import dataclass
from uuid import uuid4

import httpx2

from tests.support.resources import NOW, bundle, flat

TOKEN = "secret-token-of-this-call"


@dataclass
class Ehr:
    """A FHIR server with the resources that a test puts there."""

    url: str
    resources: list
    requests: list

    def holds(self, *resources):
        self.resources[:] = flat(resources)

    @property
    def access(self):
        grant = {"access_token": TOKEN, "token_type": "Bearer", "expires_in": 300, "scope": "user/*.read"}
        return {"fhirServer": self.url, "fhirAuthorization": grant | {"subject": "labcue"}}

    def prefetch(self, labcue, service, *, whole=True, patient="p1"):
        """Runs the templates of discovery. Unless `whole`, a search stops at its first page."""
        entry = next(entry for entry in labcue.get("/cds-services").json()["services"] if entry["id"] == service)
        filled = {}
        with httpx2.Client(headers={"Authorization": f"Bearer {TOKEN}"}, trust_env=False) as http:
            for key, template in entry["prefetch"].items():
                pages = [http.get(f"{self.url}/{template.replace('{{context.patientId}}', patient)}").json()]
                while whole and (link := _next(pages[-1])):
                    pages.append(http.get(link).json())
                found = [entry["resource"] for page in pages for entry in page.get("entry", [])]
                filled[key] = bundle(found, type="searchset") if len(pages) > 1 else pages[0]
        self.requests.clear()
        return filled


def _next(page):
    return next((link["url"] for link in page.get("link", []) if link.get("relation") == "next"), None)


def request(user="Practitioner/d1", hook="patient-view", context=None, **fields):
    context = {"userId": user, "patientId": "p1"} | (context or {})
    return {"hook": hook, "hookInstance": str(uuid4()), "context": context, **fields}


def call(labcue, service, **fields):
    return labcue.post(f"/cds-services/{service}", json=request(**fields))


def shown(response):
    """The cards, without the ids that differ from call to call."""
    assert response.status_code == 200, response.text
    return [without_uuids(card) for card in response.json()["cards"]]


def without_uuids(value):
    if isinstance(value, dict):
        return {key: without_uuids(item) for key, item in value.items() if key != "uuid"}
    return [without_uuids(item) for item in value] if isinstance(value, list) else value


def offered(response):
    return [suggestion["label"] for card in shown(response) for suggestion in card.get("suggestions", [])]


def reply(labcue, service, card, outcome="overridden", **fields):
    item = {"card": card["uuid"], "outcome": outcome, "outcomeTimestamp": NOW.isoformat(), **fields}
    return labcue.post(f"/cds-services/{service}/feedback", json={"feedback": [item]})


def topics(response):
    return [card["source"]["topic"]["code"] for card in shown(response)]

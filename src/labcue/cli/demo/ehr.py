"""The CDS client's side: what an EHR does when a chart opens, and when a clinician answers a card."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from uuid import NAMESPACE_URL, uuid4, uuid5

import httpx2

from labcue.cli.demo import lab_feed
from labcue.cli.demo.patients import DRAWS_TO_SEND, PATIENTS, SENT_AS_HL7, TURNAROUND, SamplePatient, drug, observation
from labcue.json_object import Json

# A fixed token is safe here, since it guards only synthetic patients.
TOKEN = "demo-token"


@dataclass(frozen=True)
class Ehr:
    url: str
    service_url: str
    http: httpx2.Client
    clock: Callable[[], datetime]
    # When the demo started. The patients' dates count back from this time.
    opened: datetime
    # The token of the worklist, if labcue watches the feed.
    pages_token: str | None
    database: Path
    hl7_port: int
    # The results that were sent from the page.
    sent: list[Json] = field(default_factory=list)
    # By patient, the last HL7 v2 message and its acknowledgement.
    messages: dict[str, tuple[str, str]] = field(default_factory=dict)
    # What clinicians have ordered from a card.
    orders: list[Json] = field(default_factory=list)
    # By patient, service and topic: the summary of each card that was overridden, and the reason.
    overridden: dict[tuple[str, str, str], tuple[str, str]] = field(default_factory=dict)

    def resources(self) -> list[Json]:
        return [*(r for patient in PATIENTS for r in patient.resources(self.opened)), *self.sent, *self.orders]

    def send(self, patient: str, draw: str) -> None:
        drawn, subject = self.clock().replace(microsecond=0) - TURNAROUND, {"reference": f"Patient/{patient}"}
        self.sent.extend(
            observation(*test, drawn) | {"id": str(uuid4()), "subject": subject}
            for test in DRAWS_TO_SEND[draw][1].items()
        )

    def send_message(self, patient: SamplePatient) -> None:
        """The result goes only to labcue, and never reaches the FHIR server."""
        drawn = self.clock().replace(microsecond=0) - TURNAROUND
        results = [observation(*test, drawn) for test in SENT_AS_HL7.items()]
        message = lab_feed.result_message(patient, patient.resources(self.opened)[0], results)
        self.messages[patient.id] = message, lab_feed.send(self.hl7_port, message)

    def retract(self, patient: str) -> None:
        for result in self.sent:
            if result["subject"]["reference"] == f"Patient/{patient}":
                result.update(status="entered-in-error", meta={"lastUpdated": self.clock().isoformat()})

    def calls(self, patient: str, draft: str | None = None) -> dict[str, Json]:
        """Builds a call with its prefetch for each service of patient-view, or of order-sign if a drug is drafted."""
        context: Json = {"userId": "Practitioner/demo", "patientId": patient}
        if draft:
            order = drug(draft) | {"id": "draft", "status": "draft", "subject": {"reference": f"Patient/{patient}"}}
            context["draftOrders"] = {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": order}]}
        services = self._get(f"{self.service_url}/cds-services")["services"]
        return {
            service["id"]: {
                "hook": service["hook"],
                "hookInstance": str(uuid4()),
                "context": context,
                "prefetch": {
                    key: self._get(f"{self.url}/fhir/{template.replace('{{context.patientId}}', patient)}", TOKEN)
                    for key, template in service["prefetch"].items()
                },
            }
            for service in services
            if service["hook"] == ("order-sign" if draft else "patient-view")
        }

    def open_chart(self, patient: str, draft: str | None = None) -> dict[str, list[Json]]:
        """Returns each service's cards. Like `accept` and `override`, it raises httpx2.HTTPError if a service fails."""
        return {id: self._post(id, call)["cards"] for id, call in self.calls(patient, draft).items()}

    def accept(self, patient: str, service: str, card: Json, suggestion: Json) -> None:
        """The order's id stands for what is ordered, so that two tabs cannot order it twice."""
        self._send_feedback(service, card, "accepted", acceptedSuggestions=[{"id": suggestion["uuid"]}])
        [action], id = suggestion["actions"], str(uuid5(NAMESPACE_URL, f"{patient} {suggestion['label']}"))
        if id not in [order["id"] for order in self.orders]:
            self.orders.append(action["resource"] | {"id": id, "status": "active", "intent": "order"})

    def override(self, patient: str, service: str, card: Json, reason: Json) -> None:
        self._send_feedback(service, card, "overridden", overrideReason={"reason": reason})
        self.overridden[patient, service, card["source"]["topic"]["code"]] = card["summary"], reason["display"]

    def _send_feedback(self, service: str, card: Json, outcome: str, **more: object) -> None:
        item = {"card": card["uuid"], "outcome": outcome, "outcomeTimestamp": self.clock().isoformat(), **more}
        self._post(f"{service}/feedback", {"feedback": [item]})

    def _post(self, path: str, body: Json) -> Json:
        answer: Json = self.http.post(f"{self.service_url}/cds-services/{path}", json=body).raise_for_status().json()
        return answer

    def _get(self, url: str, token: str | None = None) -> Json:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        body: Json = self.http.get(url, headers=headers).raise_for_status().json()
        return body

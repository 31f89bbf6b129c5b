"""The CDS client's side: what an EHR does when a chart opens."""

from dataclasses import dataclass
from uuid import uuid4

import httpx

from labcue.cds.demo.patients import Json

# It guards synthetic patients only.
TOKEN = "demo-token"


@dataclass(frozen=True)
class Ehr:
    url: str
    service_url: str
    http: httpx.Client

    def calls(self, patient: str) -> dict[str, Json]:
        """For each service in discovery, a call with its prefetch filled."""
        services = self._get(f"{self.service_url}/cds-services")["services"]
        return {
            service["id"]: {
                "hook": service["hook"],
                "hookInstance": str(uuid4()),
                "context": {"userId": "Practitioner/demo", "patientId": patient},
                "prefetch": {
                    key: self._get(f"{self.url}/fhir/{template.replace('{{context.patientId}}', patient)}", TOKEN)
                    for key, template in service["prefetch"].items()
                },
            }
            for service in services
        }

    def open_chart(self, patient: str) -> dict[str, list[Json]]:
        """Each service's cards. Raises httpx.HTTPError when one fails."""
        return {
            id: self.http.post(f"{self.service_url}/cds-services/{id}", json=call).raise_for_status().json()["cards"]
            for id, call in self.calls(patient).items()
        }

    def _get(self, url: str, token: str | None = None) -> Json:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        body: Json = self.http.get(url, headers=headers).raise_for_status().json()
        return body

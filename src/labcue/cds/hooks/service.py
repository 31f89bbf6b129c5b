"""One CDS service: its entry in discovery, and its answer to a call."""

import logging
from datetime import datetime
from typing import Any

import httpx

from labcue.cds.cards.select import cards_for
from labcue.cds.hooks.gather import Gathering
from labcue.cds.hooks.queries import queries_for
from labcue.cds.hooks.wire import HookRequest, wire_card
from labcue.cds.settings import Settings
from labcue.connectors.client import FhirClient
from labcue.model_store.assess import assess
from labcue.model_store.bundle import Bundle
from labcue.model_store.needs import needs_of

log = logging.getLogger(__name__)

HOOK = "patient-view"
DESCRIPTIONS = {
    "sepsis": "Flags a blood count of the last 24 hours that suggests sepsis, in adults outside the ICU.",
    "kidney": "Stages chronic kidney disease with a follow-up tier, and flags acute injury and overdue tests.",
}


class HookService:
    def __init__(self, id: str, bundle: Bundle, settings: Settings, http: httpx.AsyncClient) -> None:
        self._id, self._bundle, self._settings, self._http = id, bundle, settings, http
        self._needs = needs_of(bundle.manifest)
        self._queries = queries_for(self._needs, settings.site)

    def discovery(self) -> dict[str, Any]:
        return {
            "hook": HOOK,
            "id": self._id,
            "title": self._bundle.manifest.title,
            "description": DESCRIPTIONS[self._id],
            "prefetch": {query.key: query.template for query in self._queries},
            "usageRequirements": "Send the prefetch whole, or a fhirAuthorization that can read Patient, "
            "Observation, Condition, Encounter and Location.",
        }

    async def call(self, request: HookRequest, now: datetime) -> dict[str, Any]:
        site = self._settings.site
        gathering = Gathering(
            request.patient,
            request.prefetch or {},
            self._client(request),
            site,
            now,
            self._needs.history,
            self._settings.fhir.timeout_seconds,
        )
        chart = await gathering.chart(self._queries, needs_wards="icu" in self._bundle.manifest.excluded)
        [assessment] = assess([chart], self._bundle, now, now=now, region=site.kfre_region)
        cards = cards_for(assessment, site.timezone, clinician=request.by_clinician)
        refusal = assessment.selected.refusal
        outcome = f"{refusal.status} ({refusal.code})" if refusal else "scored"
        log.info("%s: %s, %d set aside, %d cards", self._id, outcome, len(assessment.set_aside), len(cards))
        return {"cards": [wire_card(card, request) for card in cards]}

    def _client(self, request: HookRequest) -> FhirClient | str:
        """A call fetches only with its own token, and only from a server that the settings name."""
        if not (request.fhirServer and request.fhirAuthorization):
            return "the call has no fhirServer and fhirAuthorization to fetch with"
        if not self._settings.fhir.allows(request.fhirServer):
            return "the call's fhirServer is not in the setting fhir.allowed"
        return FhirClient(self._http, request.fhirServer, request.fhirAuthorization.access_token)

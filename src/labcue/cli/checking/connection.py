"""The connection diagnosis of `labcue check URL`: each step that labcue takes with a server, and what to set."""

import re
from collections.abc import Awaitable
from typing import NamedTuple, TypeVar

from labcue.cds.settings import Settings
from labcue.connectors.fhir.outcomes import withheld
from labcue.connectors.fhir.queries import PATIENT, PATIENT_QUERY, Query, queries_for
from labcue.connectors.fhir.source import FhirSource
from labcue.connectors.fhir.vendors import VENDORS
from labcue.errors import FetchError
from labcue.services.service import Service

T = TypeVar("T")

BY_STATUS = {
    401: "the credentials are missing or were refused: see [fhir.auth]",
    403: "allow it to labcue's client, and in fhir.auth.scope",
}


class Step(NamedTuple):
    name: str
    is_ok: bool
    # What was found, or what failed and what to set.
    note: str = ""


class Diagnosis:
    def __init__(self, settings: Settings, source: FhirSource) -> None:
        self._settings, self._source = settings, source
        self.steps: list[Step] = []

    async def step(self, name: str, work: Awaitable[T], remedy: str = "") -> T | None:
        try:
            result = await work
        except FetchError as error:
            remedies = filter(None, [BY_STATUS.get(error.status or 0), error.status not in (None, 401) and remedy])
            self.steps.append(Step(name, False, "; ".join([str(error), *map(str, remedies)])))
            return None
        self.steps.append(Step(name, True))
        return result

    async def connect(self, *, tries_export: bool) -> bool:
        """Returns whether the server answered at all. Not every server has a CapabilityStatement."""
        name = "connection and token" if self._settings.fhir.auth else "connection"
        try:
            statement = await self._source.client.send("GET", "metadata")
        except FetchError as error:
            self.steps.append(
                Step(name, bool(error.status), f"for its metadata, {error}" if error.status else str(error))
            )
            return bool(error.status)
        self.steps.append(Step(name, True))
        statement = statement if isinstance(statement, dict) else {}
        maker = f"{statement.get('software')} {statement.get('publisher')}"
        for vendor, quirks in VENDORS.items():
            if re.search(rf"\b({quirks.software})\b", maker, re.IGNORECASE) and self._settings.site.vendor != vendor:
                self.steps.append(Step("vendor", False, f'set site.vendor = "{vendor}"'))
        # To start an export would use up one of the few that some servers allow.
        has_export = "export" in str([statement.get("rest"), statement.get("instantiates")]).casefold()
        note = "it is declared" if has_export else "none is declared, so `labcue export` may fail"
        self.steps += [] if tries_export else [Step("export", has_export, f"{note}; --export tries one")]
        return True

    async def search(self, patient: str, services: list[Service]) -> None:
        """Makes each search for one patient: as an EHR does from the template, and as labcue does itself."""
        site, client = self._settings.site, self._source.client
        for service in services:
            for query in (PATIENT_QUERY, *queries_for(service.needs, site)):
                own, template = query.url(patient, self._source.now), query.template.replace(PATIENT, patient)
                for kind, url in {"prefetch": template, "search": own}.items():
                    name = f"{service.id}: {kind} {query.key}"
                    page = await self.step(name, client.read(url), _remedy(query, kind))
                    if page and (parts := withheld(page, query.key, site.withheld_is_empty)):
                        remedy = (
                            f"allow it{', or if it is empty name it in site.withheld_is_empty' * bool(query.covers)}"
                        )
                        self.steps[-1] = Step(name, False, f"the server withholds {', '.join(parts)}; {remedy}")
        if group := self._settings.sweep.patients or self._settings.sweep.patients_file:
            await self.step("sweep", self._source.members(group), "see sweep.patients")


def _remedy(query: Query, kind: str) -> str:
    if query.resource_type == "MedicationStatement":
        return "if the server has none, set site.medication_statements = false"
    if query.is_extra and query.resource_type != "MedicationRequest":
        return f"if the server has none, name {query.resource_type} in site.skip_searches"
    return "see site.vendor, or leave this key out of the prefetch" if kind == "prefetch" else "see site.vendor"

"""The searches that a service needs, as prefetch templates and as URLs of its own."""

import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, PREGNANCY
from labcue.connectors.fhir.diagnoses import PREGNANCY_STATUS
from labcue.connectors.site import LOINC, Site
from labcue.model_store.needs import Needs

PATIENT = "{{context.patientId}}"
# The most that Oracle Health gives.
PAGE = 200


@dataclass(frozen=True, slots=True)
class Query:
    key: str
    resource_type: str
    search: str
    # What the chart does not know without it. With nothing here, the service cannot answer without it.
    covers: tuple[str, ...] = ()

    @property
    def template(self) -> str:
        """A template cannot name a relative date, so it asks for the newest first."""
        return self.search + ("&_sort=-date" if self.resource_type in ("Observation", "Encounter") else "")

    def url(self, patient: str, since: datetime) -> str:
        """Without `_sort`, which not every server has."""
        bound = f"&date=ge{since:%Y-%m-%d}" if self.resource_type == "Observation" else ""
        return self.search.replace(PATIENT, patient) + bound


def queries_for(needs: Needs, site: Site) -> list[Query]:
    queries = [
        Query("patient", "Patient", f"Patient/{PATIENT}"),
        Query("labs", "Observation", _observations("laboratory", needs.essential, site)),
    ]
    for key, category in (("otherLabs", "laboratory"), ("vitals", "vital-signs")):
        if analytes := tuple(name for name in needs.optional if ANALYTES[name].category == category):
            queries.append(Query(key, "Observation", _observations(category, analytes, site), analytes))
    return [
        *queries,
        Query("conditions", "Condition", f"Condition?patient={PATIENT}&_count={PAGE}", (DIAGNOSES,)),
        Query("pregnancy", "Observation", _search("social-history", PREGNANCY_STATUS), (PREGNANCY,)),
        Query("encounters", "Encounter", f"Encounter?patient={PATIENT}&_count={PAGE}", (ENCOUNTERS,)),
    ]


def _observations(category: str, analytes: tuple[str, ...], site: Site) -> str:
    # LOINC codes go without their system, which would triple the URL's length. Every result is checked anyway.
    tokens = [code for name in analytes for code in (*ANALYTES[name].loinc, *ANALYTES[name].panels)]
    for (system, code), mapped in site.code_map.items():
        is_standard = system in LOINC and code in mapped.analyte.loinc
        if mapped.analyte.name in analytes and not is_standard:
            tokens.append(quote(f"{_escape(system)}|{_escape(code)}", safe=":/"))
    return _search(category, ",".join(dict.fromkeys(tokens)))


def _search(category: str, codes: str) -> str:
    return f"Observation?patient={PATIENT}&category={category}&code={codes}&_count={PAGE}"


def _escape(text: str) -> str:
    return re.sub(r"([\\,|$])", r"\\\1", text)

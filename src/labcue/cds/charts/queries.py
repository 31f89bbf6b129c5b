"""The searches that a service needs, as prefetch templates and as URLs of its own."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, PREGNANCY
from labcue.clinical.populations import LONGEST_PREGNANCY
from labcue.connectors.fhir.diagnoses import PREGNANCY_STATUS
from labcue.connectors.site import LOINC, Site
from labcue.model_store.needs import Needs

PATIENT = "{{context.patientId}}"
# The most that Oracle Health gives.
PAGE = 200
LABORATORY, VITALS = "laboratory", "vital-signs"

DRUG_TYPES = ("MedicationRequest", "MedicationStatement")
# The key, the resource type, the section of the chart that it fills, and the statuses that count.
SECTIONS = (
    ("conditions", "Condition", DIAGNOSES, None),
    ("encounters", "Encounter", ENCOUNTERS, None),
    ("medications", "MedicationRequest", Kind.DRUG, "active,on-hold,draft,unknown"),
    ("medicationStatements", "MedicationStatement", Kind.DRUG, "active,intended,on-hold,unknown"),
    ("allergies", "AllergyIntolerance", Kind.ALLERGY, None),
    ("orders", "ServiceRequest", Kind.ORDER, "active,on-hold,draft,unknown"),
)


@dataclass(frozen=True, slots=True)
class Query:
    key: str
    resource_type: str
    search: str
    # What the chart does not know without it. With nothing here, the service cannot answer without it.
    covers: tuple[str, ...] = ()
    # For results: how far back they count.
    history: timedelta = timedelta(0)

    @property
    def template(self) -> str:
        """A template cannot name a relative date, so it asks for the newest first."""
        if self.resource_type in DRUG_TYPES:
            return f"{self.search}&_include={self.resource_type}:medication"
        return self.search + ("&_sort=-date" if self.resource_type in ("Observation", "Encounter") else "")

    @property
    def reads(self) -> list[str]:
        """The resource types that a token needs for it."""
        named = ["Medication"] if self.resource_type in DRUG_TYPES else []
        return [self.resource_type, *named, *(["Location"] if self.resource_type == "Encounter" else [])]

    def since(self, now: datetime) -> datetime:
        # A search's date is in the server's time zone, which we do not know.
        return now - self.history - timedelta(days=1)

    def url(self, patient: str, now: datetime) -> str:
        """Without `_sort` and `_include`, which not every server has."""
        bound = f"&date=ge{self.since(now):%Y-%m-%d}" if self.resource_type == "Observation" else ""
        return self.search.replace(PATIENT, patient) + bound


def queries_for(needs: Needs, site: Site) -> list[Query]:
    queries = [Query("patient", "Patient", f"Patient/{PATIENT}")]
    labs, vitals = ([n for n in needs.essential if ANALYTES[n].category == kind] for kind in (LABORATORY, VITALS))
    if labs:
        queries.append(Query("labs", "Observation", observations(LABORATORY, labs, site), (), needs.history))
    if optional := tuple(name for name in needs.optional if ANALYTES[name].category == LABORATORY):
        key, history = ("otherLabs", needs.max_age) if labs else ("labs", needs.history)
        queries.append(Query(key, "Observation", observations(LABORATORY, optional, site), optional, history))
    if every := (*vitals, *(name for name in needs.optional if ANALYTES[name].category == VITALS)):
        search = observations(VITALS, every, site)
        queries.append(Query("vitals", "Observation", search, () if vitals else every, needs.max_age))
    if needs.asks_pregnancy:
        search = _search("social-history", PREGNANCY_STATUS)
        queries.append(Query("pregnancy", "Observation", search, (PREGNANCY,), LONGEST_PREGNANCY))

    for key, kind, section, status in SECTIONS:
        is_wanted = section in (DIAGNOSES, ENCOUNTERS, *needs.care)
        if is_wanted and (kind != "MedicationStatement" or site.medication_statements):
            search = f"{kind}?patient={PATIENT}{f'&status={status}' if status else ''}&_count={PAGE}"
            queries.append(Query(key, kind, search, () if section in needs.sections else (section,)))
    return queries


def observations(category: str, analytes: Collection[str], site: Site) -> str:
    return _search(category, codes(analytes, site))


def codes(analytes: Collection[str], site: Site) -> str:
    # LOINC codes go without their system, which would triple the URL's length. Every result is checked anyway.
    tokens = [code for name in analytes for code in (*ANALYTES[name].loinc, *ANALYTES[name].panels)]
    for (system, code), mapped in site.code_map.items():
        is_standard = system in LOINC and code in mapped.analyte.loinc
        if mapped.analyte.name in analytes and not is_standard:
            tokens.append(quote(f"{_escape(system)}|{_escape(code)}", safe=":/"))
    return ",".join(dict.fromkeys(tokens))


def _search(category: str, codes: str) -> str:
    return f"Observation?patient={PATIENT}&category={category}&code={codes}&_count={PAGE}"


def _escape(text: str) -> str:
    return re.sub(r"([\\,|$])", r"\\\1", text)

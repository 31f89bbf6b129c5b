"""The searches that a service needs, as prefetch templates and as URLs of its own."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from urllib.parse import quote

from labcue.clinical.analytes import ANALYTES, LABORATORY, VITALS
from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, PREGNANCY, PROCEDURES, REPORTS
from labcue.clinical.needs import Needs, merged
from labcue.clinical.results import ALWAYS
from labcue.connectors.fhir.pregnancy import PREGNANCY_CODES
from labcue.connectors.site import Site

PATIENT = "{{context.patientId}}"
# The most that Oracle Health gives.
PAGE = 200

UNDATED = "&date:missing=true"
# A lab may file a whole panel as one Observation with components. Each panel stands under one of its tests.
LAB_PANELS = {
    "wbc": ("58410-2", "57021-8", "57782-5", "69742-5", "57022-6"),
    **dict.fromkeys(
        ["creatinine", "potassium"], ("51990-0", "24321-2", "24320-4", "24322-0", "24323-8", "24362-6", "24326-1")
    ),
}
# The prefetch keys of one service's lab results, and of those that several services share.
OWN_LAB_KEYS, SHARED_LAB_KEYS = ("labs", "otherLabs"), ("recentLabs", "routineLabs", "longLabs")
LAB_KEYS = (*OWN_LAB_KEYS, *SHARED_LAB_KEYS)
DRUG_TYPES = ("MedicationRequest", "MedicationStatement", "MedicationDispense", "MedicationAdministration")
# What the models read. Drug advice also needs the medication, allergy and order resources, and Procedure.
EXPORTED_TYPES = ("Patient", "Observation", "Condition", "Encounter", "Location")
# The search parameter of each type's date.
DATES = {
    **dict.fromkeys(["Observation", "DiagnosticReport", "Encounter"], "date"),
    "MedicationRequest": "authoredon",
    "MedicationDispense": "whenhandedover",
    "MedicationAdministration": "effective-time",
}
# A prescription is renewed within a year.
PAST_DRUGS = timedelta(days=400)
SHORT_HISTORY = timedelta(days=45)


@dataclass(frozen=True, slots=True)
class Query:
    key: str
    resource_type: str
    search: str
    # The parts of the chart that are unknown if the query fails. If there are none, its failure is an error.
    covers: tuple[str, ...] = ()
    # How far back it asks. With None, it has no limit.
    history: timedelta | None = None
    # It asks for what many servers do not keep or offer, so a refusal leaves nothing unknown. An outage does.
    is_extra: bool = False
    # The parts of the chart that it is for, essential or not.
    parts: tuple[str, ...] = ()
    # The parameters that the server does not take.
    drops: frozenset[str] = frozenset()

    @property
    def sort(self) -> str | None:
        is_sorted = self.history is not None or self.resource_type == "Encounter"
        return f"-{DATES[self.resource_type]}" if is_sorted else None

    @property
    def template(self) -> str:
        """A template cannot name a relative date, so it asks for the newest first."""
        include = f"&_include={self.resource_type}:medication" if self.resource_type in DRUG_TYPES else ""
        return self._taken(self.search + include + (f"&_sort={self.sort}" if self.sort else ""))

    def _taken(self, search: str) -> str:
        for name in (name.removeprefix(f"{self.resource_type}.") for name in self.drops):
            search = re.sub(f"&{name}=[^&]*", "", search)
        return search

    @property
    def reads(self) -> list[str]:
        """The resource types that a token needs for it."""
        named = {"Observation": "Specimen", "Encounter": "Location", **dict.fromkeys(DRUG_TYPES, "Medication")}
        return [self.resource_type, *filter(None, [named.get(self.resource_type)])]

    def since(self, now: datetime) -> datetime:
        # A search's date is in the server's time zone, which we do not know.
        return ALWAYS if self.history is None else now - self.history - timedelta(days=1)

    def url(self, patient: str, now: datetime) -> str:
        """The URL has no `_sort` and no `_include`, which not every server has."""
        # A report often has no date of its own.
        is_whole = self.history is None or self.resource_type == "DiagnosticReport"
        bound = "" if is_whole else f"&{DATES[self.resource_type]}=ge{self.since(now):%Y-%m-%d}"
        return self._taken(self.search).replace(PATIENT, patient) + bound

    def undated(self) -> "Query":
        """The same search for the results that state no time of draw, which no search by date finds."""
        return replace(self, search=self.search + UNDATED, history=None)

    def by_identifier(self, token: str) -> "Query":
        """The same search for the results that name their patient by this identifier."""
        return replace(self, search=self.search.replace(f"patient={PATIENT}", f"subject:identifier={as_token(token)}"))


def _section(key: str, kind: str, section: str, status: str = "", history: timedelta | None = None) -> Query:
    search = f"{kind}?patient={PATIENT}{f'&status={status}' if status else ''}&_count={PAGE}"
    return Query(key, kind, search, (section,), history, parts=(section,))


def _extra(key: str, kind: str, section: str, status: str = "", history: timedelta | None = None) -> Query:
    return replace(_section(key, kind, section, status, history), is_extra=True)


# The searches for each section of a chart.
SECTIONS: dict[str, list[Query]] = {
    DIAGNOSES: [_section("conditions", "Condition", DIAGNOSES), _extra("procedures", "Procedure", PROCEDURES)],
    ENCOUNTERS: [_section("encounters", "Encounter", ENCOUNTERS)],
    Kind.DRUG: [
        _section("medications", "MedicationRequest", Kind.DRUG, "active,on-hold,draft,unknown"),
        _section(
            "medicationStatements",
            "MedicationStatement",
            Kind.DRUG,
            "active,intended,on-hold,unknown,completed,stopped",
        ),
        _extra("pastMedications", "MedicationRequest", Kind.DRUG, "completed,stopped", PAST_DRUGS),
        _extra("dispenses", "MedicationDispense", Kind.DRUG, history=PAST_DRUGS),
        _extra("administrations", "MedicationAdministration", Kind.DRUG, history=timedelta(days=7)),
    ],
    Kind.ALLERGY: [_section("allergies", "AllergyIntolerance", Kind.ALLERGY)],
    Kind.ORDER: [_section("orders", "ServiceRequest", Kind.ORDER, "active,on-hold,draft,unknown")],
}
# Lab results of any code, which show the codes that the other searches do not ask for.
SAMPLE = "Observation?category=laboratory,LAB"
ANY_LABS = Query("anyLabs", "Observation", f"{SAMPLE}&patient={PATIENT}&_count={PAGE}", history=timedelta(days=30))
PATIENT_QUERY = Query("patient", "Patient", f"Patient/{PATIENT}")


def queries_for(needs: Needs, site: Site, lab_keys: Mapping[str, str] | None = None) -> list[Query]:
    """Returns every search but the Patient's. Their prefetch keys must not change, since EHRs have them typed in.

    `lab_keys` gives each lab test's prefetch key. Without it, the essential tests have one and the others the other.
    """

    def results(key: str, analytes: list[str]) -> Query:
        covers = () if needs.essential.intersection(analytes) else tuple(analytes)
        history = max(needs.parts[name] for name in analytes)
        return Query(key, "Observation", _search(codes(analytes, site)), covers, history, parts=tuple(analytes))

    labs, vitals = labs_and_vitals(needs.analytes)
    keys, groups = lab_keys or _own_lab_keys(labs, needs), defaultdict(list)
    for name in labs:
        groups[keys[name], name in needs.essential].append(name)
    queries = [results(key, analytes) for (key, _), analytes in sorted(groups.items())]
    if vitals:
        queries.append(results("vitals", vitals))
    if PREGNANCY in needs.parts:
        search = _search(",".join(PREGNANCY_CODES))
        queries.append(
            Query("pregnancy", "Observation", search, (PREGNANCY,), needs.parts[PREGNANCY], parts=(PREGNANCY,))
        )
    if labs:
        queries.append(_extra(REPORTS, "DiagnosticReport", REPORTS, history=max(needs.parts[name] for name in labs)))
    for section in filter(needs.parts.__contains__, SECTIONS):
        is_essential = section in needs.essential
        queries += [replace(q, covers=()) if is_essential and not q.is_extra else q for q in SECTIONS[section]]
    skipped = {*site.skip_searches, *([] if site.medication_statements else ["MedicationStatement"])}
    return [replace(query, drops=site.quirks.drops) for query in queries if query.resource_type not in skipped]


def shared_lab_keys(each: Sequence[Needs]) -> dict[str, str]:
    """Deals several services' lab tests out to three prefetch keys, so that few are crowded off a search's first page.

    They are those that are read only for some weeks, the others, and those of which a service must have years.
    """
    recent, routine, long = SHARED_LAB_KEYS
    needs = merged(each)
    for_years = {name for one in each for name in one.essential if one.parts[name] > SHORT_HISTORY}
    return {
        name: long if name in for_years else recent if needs.parts[name] <= SHORT_HISTORY else routine
        for name in labs_and_vitals(needs.analytes)[0]
    }


def _own_lab_keys(labs: list[str], needs: Needs) -> dict[str, str]:
    first, second = OWN_LAB_KEYS
    has_essential = not needs.essential.isdisjoint(labs)
    return {name: second if has_essential and name not in needs.essential else first for name in labs}


def types_read(site: Site) -> list[str]:
    """Every resource type that labcue may read from this site's server."""
    needs = Needs.results("creatinine", within=timedelta(0)) | Needs.sections(*SECTIONS)
    return list(dict.fromkeys(kind for query in (PATIENT_QUERY, *queries_for(needs, site)) for kind in query.reads))


def labs_and_vitals(analytes: Collection[str]) -> tuple[list[str], list[str]]:
    labs, vitals = ([n for n in analytes if ANALYTES[n].category == kind] for kind in (LABORATORY, VITALS))
    return labs, vitals


def codes(analytes: Collection[str], site: Site) -> str:
    # LOINC codes go without their system, which would triple the URL's length. Every result is checked anyway.
    tokens = [code for name in analytes for code in (*ANALYTES[name].loinc, *ANALYTES[name].panels)]
    tokens += [code for name, panels in LAB_PANELS.items() if name in analytes for code in panels]
    for (system, code), analyte in site.own_codes.items():
        if analyte in analytes:
            tokens.append(as_token(f"{system}|{code}"))
    return ",".join(dict.fromkeys(tokens))


def as_token(text: str) -> str:
    """Writes `system|code` for a URL."""
    return quote("|".join(map(_escape, text.split("|", 1))), safe=":/")


def _search(codes: str) -> str:
    """It names no category, since a result may have none or a local one."""
    return f"Observation?patient={PATIENT}&code={codes}&_count={PAGE}"


def _escape(text: str) -> str:
    return re.sub(r"([\\,|$])", r"\\\1", text)

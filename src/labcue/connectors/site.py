"""What a site says about its own codes, units, wards and time zone: the [site] settings."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from labcue.clinical.analytes import ANALYTES, BY_LOINC, MEASURED, Analyte
from labcue.clinical.conditions import CONDITIONS, CodeSystem, conditions_of, hints_of, with_implied
from labcue.clinical.drug_table import DRUGS
from labcue.clinical.drugs import CLASSES, UNKNOWN, Tags, by_atc, by_rxnorm, either, of_class
from labcue.clinical.kfre import Region
from labcue.clinical.markers import own_marker
from labcue.clinical.orders import ORDERS
from labcue.connectors.concept_maps import loinc_mappings
from labcue.connectors.drugs.names import identify, identify_with
from labcue.connectors.fhir.vendors import VENDORS, Vendor
from labcue.connectors.value_sets import codes_in
from labcue.errors import SettingsError

if TYPE_CHECKING:
    # It reads tables, which need a Site themselves.
    from labcue.connectors.drugs.site_lists import DrugLists

LOINC = ("http://loinc.org", "urn:oid:2.16.840.1.113883.6.1")
SNOMED = "http://snomed.info/sct"
RXNORM = ("http://www.nlm.nih.gov/research/umls/rxnorm", "urn:oid:2.16.840.1.113883.6.88")
ATC = ("http://www.whocc.no/atc", "http://fhir.de/CodeSystem/bfarm/atc", "urn:oid:2.16.840.1.113883.6.73")

DIAGNOSIS_SYSTEMS: dict[str, CodeSystem] = {
    "http://hl7.org/fhir/sid/icd-10": "icd10",
    "http://hl7.org/fhir/sid/icd-10-cm": "icd10",
    "http://fhir.de/CodeSystem/bfarm/icd-10-gm": "icd10",
    "http://fhir.de/CodeSystem/dimdi/icd-10-gm": "icd10",
    "urn:oid:2.16.840.1.113883.6.3": "icd10",
    "urn:oid:2.16.840.1.113883.6.90": "icd10",
    "http://hl7.org/fhir/sid/icd-9-cm": "icd9",
    "urn:oid:2.16.840.1.113883.6.103": "icd9",
    SNOMED: "snomed",
    "urn:oid:2.16.840.1.113883.6.96": "snomed",
}


# What a code of each system looks like. ICD-9's digits are too like a local code's, unless they have their point.
CODE_SHAPES: dict[CodeSystem, re.Pattern[str]] = {
    "icd10": re.compile(r"[A-Z]\d[\dA-Z]\.?[\dA-Z]{0,4}"),
    "icd9": re.compile(r"[\dVE]\d{2,3}\.\d\d?"),
    "snomed": re.compile(r"\d{6,18}"),
}
# The resource types that few servers need: labcue goes on if a search for one is refused.
ExtraType = Literal["DiagnosticReport", "Procedure", "MedicationDispense", "MedicationAdministration"]
# A site maps a code to this to say that it is none of our analytes, whatever its name suggests.
NOT_OURS = "none"


def _bare(system: str) -> str:
    return re.sub(r"^(https?:/*(www\.)?|www\.|urn:oid:)|/+$", "", system.strip().casefold())


_STANDARD_SYSTEMS = {_bare(system): system for system in (*LOINC, *RXNORM, *ATC, *DIAGNOSIS_SYSTEMS)} | {
    **dict.fromkeys(["loinc", "ln"], LOINC[0]),
    **dict.fromkeys(["snomed.info", "snomed", "snomed-ct", "sct"], SNOMED),
    "rxnorm": RXNORM[0],
}


@lru_cache(maxsize=1024)
def standard(system: str | None) -> str:
    """The URL of a standard system as it should be written, for one with https, a last slash or only its name."""
    return _STANDARD_SYSTEMS.get(_bare(system or ""), system or "")


class Mapped(NamedTuple):
    analyte: Analyte
    # For a result that comes without a unit: any result, or only a bound sent as text.
    unit: str | None = None
    bound_unit: str | None = None


def _by_loinc(code: str) -> Mapped:
    return Mapped(BY_LOINC[code], None, BY_LOINC[code].bound_units.get(code))


class LocalCode(BaseModel):
    model_config = ConfigDict(extra="forbid")

    analyte: str
    unit: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"analyte": value} if isinstance(value, str) else value

    @property
    def target(self) -> Analyte:
        return MEASURED.get(self.analyte) or ANALYTES[self.analyte]

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if self.analyte == NOT_OURS:
            return self
        if self.analyte not in MEASURED and not own_marker(self.analyte):
            raise ValueError(f"no analyte {self.analyte!r}; choose from {', '.join(sorted(MEASURED))}")
        if self.unit and not self.target.conversion(self.unit):
            raise ValueError(f"{self.unit!r} is no unit of {self.analyte}")
        return self


class OrderCode(BaseModel):
    model_config = ConfigDict(extra="forbid")

    system: str = Field(pattern=r"^\S+$")
    code: str = Field(pattern=r"^\S+( \S+)*$")
    display: str = Field(pattern=r"\S")


def _one_of(names: Collection[str], kind: str) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names:
            raise ValueError(f"no {kind} {name!r}; choose from {', '.join(sorted(names))}")
        return name

    return AfterValidator(check)


def _known_unit(unit: str) -> str:
    if not any(analyte.conversion(unit) for analyte in MEASURED.values()):
        raise ValueError(f"{unit!r} is no unit of any analyte")
    return unit


def _known_encoding(name: str) -> str:
    with suppress(LookupError, ValueError):
        if b"MSH|^~\\&".decode(name, "replace") == "MSH|^~\\&":
            return name
    raise ValueError(f"{name!r} is no character set for HL7 v2, such as utf-8 or cp1252")


class Site(BaseModel):
    model_config = ConfigDict(extra="forbid")

    timezone: ZoneInfo | None = None
    kfre_region: Region = "north-america"
    vendor: Annotated[str, _one_of(VENDORS, "vendor")] | None = None
    # The parts that a server withholds, and in which the site keeps nothing that labcue reads.
    withheld_is_empty: frozenset[str] = frozenset()
    mrn_system: str | None = None
    # The assigning authorities of HL7 v2 that all mean the site's own record numbers.
    hl7_authorities: list[str] = []
    hl7_encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    icu_locations: frozenset[str] = frozenset()
    # By system, then by code.
    encounter_classes: dict[str, dict[str, Literal["home", "emergency", "inpatient", "icu"]]] = {}
    codes: dict[str, dict[str, LocalCode]] = {}
    conditions: dict[str, dict[str, list[Annotated[str, _one_of(CONDITIONS, "condition")]]]] = {}
    drugs: dict[str, dict[str, list[Annotated[str, _one_of(CLASSES, "drug class")]]]] = {}
    formulary: list[Path] = []
    rxnorm: Path | None = None
    orders: dict[Annotated[str, _one_of(ORDERS, "order")], OrderCode] = {}
    value_sets: dict[Annotated[str, _one_of(CONDITIONS, "condition")], list[Path]] = {}
    # Not every EHR has the resource, and a search that always fails would withhold every drug.
    medication_statements: bool = True
    skip_searches: frozenset[ExtraType] = frozenset()
    diagnosis_systems: dict[str, CodeSystem] = {}
    concept_maps: list[Path] = []
    # The site's own spellings, each with the unit that it stands for.
    units: dict[str, Annotated[str, AfterValidator(_known_unit)]] = {}

    @model_validator(mode="after")
    def _drugs_are_of_their_class(self) -> Self:
        for name, own in self.orders.items():
            if name in DRUGS and DRUGS[name].classes.isdisjoint(identify(own.display)):
                raise ValueError(f"orders.{name}.display must name the ingredient of {DRUGS[name].title}")
        return self

    def read_files(self, folder: Path) -> None:
        """Finds relative paths from `folder`, and reads the lists now, so that a bad one stops the start."""
        self.concept_maps = [folder / path for path in self.concept_maps]
        self.formulary = [folder / path for path in self.formulary]
        self.rxnorm = self.rxnorm and folder / self.rxnorm
        self.value_sets = {name: [folder / path for path in paths] for name, paths in self.value_sets.items()}
        _ = self.condition_map, self.drug_lists

    @property
    def quirks(self) -> Vendor:
        return VENDORS[self.vendor] if self.vendor else Vendor()

    @cached_property
    def code_map(self) -> dict[tuple[str, str], Mapped]:
        """Every (system, code) that feeds an analyte."""
        mapped = {(system, code): _by_loinc(code) for system in LOINC for code in BY_LOINC}
        for path in self.concept_maps:
            for local, loinc in loinc_mappings(path, LOINC):
                if loinc in BY_LOINC and mapped.setdefault(local, _by_loinc(loinc)).analyte != BY_LOINC[loinc]:
                    raise SettingsError(f"{path} maps {'|'.join(local)} to two analytes")
        for system, codes in self.codes.items():
            for code, entry in codes.items():
                if entry.analyte == NOT_OURS:
                    mapped.pop((system, code), None)
                else:
                    mapped[system, code] = Mapped(entry.target, entry.unit)
        return mapped

    @cached_property
    def own_codes(self) -> dict[tuple[str, str], str]:
        """Those of `code_map` that are not the analyte's own LOINC codes, each with the analyte's name."""
        return {
            key: m.analyte.name
            for key, m in self.code_map.items()
            if key[0] not in LOINC or key[1] not in m.analyte.loinc
        }

    def mapped(self, system: str | None, code: str | None) -> Mapped | None:
        return self.code_map.get((system or "", code or "")) or self.code_map.get((standard(system), code or ""))

    def has_placed(self, system: str | None, code: str | None) -> bool:
        """Whether the code is read, or the site has said that it need not be."""
        return bool(self.mapped(system, code)) or code in self.codes.get(system or "", {})

    def unit(self, written: str | None) -> str | None:
        return written and self.units.get(written.strip(), written)

    def conditions_of(self, system: str, code: str) -> frozenset[str] | None:
        """Returns None for an unreadable code, and an empty set for one that names none of our conditions."""
        own = self.own_conditions(system, code)
        return conditions_of(kind, code).union(own or ()) if (kind := self._kind(system)) else own

    def own_conditions(self, system: str, code: str) -> frozenset[str] | None:
        return self.condition_map.get((standard(system), code))

    @cached_property
    def condition_map(self) -> dict[tuple[str, str], frozenset[str]]:
        """Every (system, code) that the site lists itself or in a ValueSet, with its conditions."""
        listed = [(s, code, names) for s, codes in self.conditions.items() for code, names in codes.items()]
        listed += [
            (*key, [*with_implied(name)])
            for name, paths in self.value_sets.items()
            for p in paths
            for key in codes_in(p)
        ]
        found: dict[tuple[str, str], frozenset[str]] = defaultdict(frozenset)
        for system, code, names in listed:
            found[standard(system), code] |= frozenset(names)
        return dict(found)

    def settles(self, system: str, code: str) -> bool:
        """Whether an unmatched code rules out our conditions. A SNOMED CT concept does not: it may be a descendant."""
        return self._kind(system) in ("icd10", "icd9") or code in self.conditions.get(system, {})

    def hints_of(self, system: str, code: str) -> frozenset[str]:
        """A code of a system that we do not know hints at whatever it would mean in ICD-10 or SNOMED CT."""
        if kind := self._kind(system):
            return hints_of(kind, code)
        shapes = [kind for kind, shape in CODE_SHAPES.items() if shape.fullmatch(code)]
        kinds = [] if code in self.conditions.get(system, {}) else shapes
        return frozenset().union(*(conditions_of(kind, code) | hints_of(kind, code) for kind in kinds))

    def _kind(self, system: str) -> CodeSystem | None:
        return self.diagnosis_systems.get(system) or DIAGNOSIS_SYSTEMS.get(standard(system))

    def drug_by_code(self, system: str, code: str) -> Tags:
        if (own := self.drugs.get(system, {}).get(code)) is not None:
            return frozenset().union(*map(of_class, own))
        if ours := [own for own in self.orders.values() if (own.system, own.code) == (system, code)]:
            return identify(ours[0].display)
        system = RXNORM[0] if standard(system) in RXNORM else standard(system)
        known = by_atc(code) if system in ATC else by_rxnorm(code) if system in RXNORM else UNKNOWN
        # A formulary's code without a system is a local one, and must not be taken for a standard system's.
        is_local = system not in _STANDARD_SYSTEMS.values()
        return either([known, self.drug_lists.of_code(system, code, is_local=is_local)]) if self.drug_lists else known

    def drug_by_name(self, text: str) -> Tags:
        return identify_with(text, self.drug_lists.of_name) if self.drug_lists else identify(text)

    @cached_property
    def drug_lists(self) -> "DrugLists | None":
        if not (self.formulary or self.rxnorm):
            return None
        from labcue.connectors.drugs.site_lists import DrugLists

        lists = DrugLists()
        if self.rxnorm:
            lists.add_rxnorm(self.rxnorm, RXNORM[0])
        for path in self.formulary:
            lists.add_formulary(path)
        return lists

    @cached_property
    def order_map(self) -> dict[tuple[str, str], set[str]]:
        """Every (system, code) of a ServiceRequest, with the orders of ours whose job it does."""
        names: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, order in ORDERS.items():
            keys = [key for key, mapped in self.code_map.items() if mapped.analyte.name in order.analytes]
            keys += [(system, code) for system in LOINC for code in (order.loinc, *order.panels) if code]
            keys += [(SNOMED, order.snomed)] if order.snomed else []
            keys += [(own.system, own.code)] if (own := self.orders.get(name)) else []
            for key in keys:
                names[key].add(name)
        return dict(names)

    def is_own_authority(self, *names: str) -> bool:
        return any(name and name in self.hl7_authorities for name in names)

    def is_icu(self, *names: str | None) -> bool:
        return any(name and name.strip().casefold() in self._icu_names for name in names)

    @cached_property
    def _icu_names(self) -> frozenset[str]:
        return frozenset(name.removeprefix("Location/").strip().casefold() for name in self.icu_locations)

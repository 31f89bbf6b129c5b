"""Finding a patient of the feed on the FHIR server, by record number."""

from dataclasses import dataclass

from labcue.connectors.fhir import views
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.identities import Identities
from labcue.connectors.fhir.patients import SEXES, read_identifiers, record_number
from labcue.connectors.fhir.queries import as_token
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.connectors.hl7.feed_store import Renaming
from labcue.connectors.hl7.news import RecordNumber
from labcue.connectors.hl7.patient_index import Holder
from labcue.connectors.site import Site
from labcue.errors import GoneError
from labcue.json_object import Json

OID = "urn:oid:"
# So many of a patient's record numbers are looked for.
MOST_NUMBERS = 5


@dataclass
class ServerMatch:
    client: FhirClient
    site: Site
    # The id that the patient has so far, and their numbers, the surviving record's first.
    patient: str
    holders: list[Holder]
    # The other patients who have one of these numbers, from another authority.
    namesakes: set[str]

    async def better_id(self, person: Json) -> Renaming | None:
        """That is the server's id; or else the plain record number, for as long as no one on the server has it."""
        number = self.holders[0].number
        is_plain = all(self.patient != holder.number.full_id for holder in self.holders)
        for holder in self.holders[:MOST_NUMBERS]:
            if id := await self._find(holder.number, person):
                return Renaming(id, True, is_plain and id != self.patient and await self._exists(self.patient))
        if is_plain:
            return Renaming(number.full_id, False, True) if await self._exists(self.patient) else None
        is_taken = self.namesakes or self._is_foreign(number) or await self._exists(number.plain_id)
        return None if is_taken else Renaming(number.plain_id, False)

    async def _find(self, number: RecordNumber, person: Json) -> str | None:
        if self._is_foreign(number) and not number.oid:
            return None
        system = OID + number.oid if self._is_foreign(number) else self.site.mrn_system
        token = as_token(f"{system}|{number.value}") if system else as_token(number.value.replace("|", " "))
        page = await self.client.read(f"Patient?identifier={token}")
        # A server may ignore the filter, and may still list a record that was merged.
        identities, found = Identities(str(self.client.base)), []
        for item in page.others:
            if isinstance(item.resource, views.Patient) and item.id and self._fits(item.resource, number, person):
                identities.add_links(item.resource, item.id, page.full_urls)
                found.append(item.id)
        survivors = list(filter(PATIENT_ID.fullmatch, set(map(identities.survivor, found))))
        return survivors[0] if len(survivors) == 1 else None

    def _fits(self, patient: views.Patient, number: RecordNumber, person: Json) -> bool:
        identifiers = read_identifiers(patient)
        systems = {one.system or "" for one in identifiers if one.value == number.value}
        # A date of birth may be only a year or a month.
        shorter, longer = sorted([(patient.birthDate or "")[:10], person.get("birthDate", "")], key=len)
        if not (systems and longer.startswith(shorter)) or {patient.gender, person.get("gender")} == SEXES.keys():
            return False
        if number.oid and OID + number.oid in systems:
            return True
        if self.site.is_own_authority(number.authority, number.oid):
            return number.value == record_number(identifiers, self.site) or self.site.mrn_system in systems
        # Nothing says that the two numbers are of one authority, so the date of birth has to.
        is_of_another = (
            self._is_foreign(number)
            or patient.id in self.namesakes
            or (number.oid and all(system.startswith(OID) for system in systems))
            or (self.site.mrn_system and self.site.mrn_system not in systems)
        )
        return len(shorter) == len("2000-01-01") and not is_of_another

    def _is_foreign(self, number: RecordNumber) -> bool:
        return bool(self.site.hl7_authorities) and not self.site.is_own_authority(number.authority, number.oid)

    async def _exists(self, id: str) -> bool:
        try:
            page = await self.client.read(f"Patient/{id}")
        except GoneError:
            return False
        return any(page.of_type(views.Patient))

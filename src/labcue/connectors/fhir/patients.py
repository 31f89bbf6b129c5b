"""A Patient as a Person."""

from datetime import UTC

from labcue.clinical.person import Person, Sex
from labcue.clinical.results import ALWAYS
from labcue.connectors.fhir import times
from labcue.connectors.fhir.views import Patient
from labcue.connectors.site import Site

SEXES: dict[str, Sex] = {"female": "female", "male": "male"}


def read_patient(patient: Patient, site: Site) -> Person:
    # De-identified records give only the year or month of birth: take its middle.
    born = times.parse(patient.birthDate, UTC)
    birth_date = (born.first + (born.last - born.first) / 2).date() if born else None
    died = None
    if patient.deceasedDateTime or patient.deceasedBoolean not in (None, False, "false"):
        when = times.parse(str(patient.deceasedDateTime), site.timezone)
        # With no date, there is no time at which the patient is known to have been alive.
        died = when.last if when else ALWAYS
    return Person(birth_date, SEXES.get((patient.gender or "").lower()), died)

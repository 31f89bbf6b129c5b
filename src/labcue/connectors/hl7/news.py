"""What one message says of one patient. It is stored in this form, so a change here needs a migration."""

import hashlib
from functools import lru_cache
from urllib.parse import quote

from msgspec import Struct

from labcue.json_object import Json

PENDING, PRELIMINARY, FINAL, CORRECTED = "registered", "preliminary", "final", "corrected"
RETRACTED, CANCELLED = "entered-in-error", "cancelled"
# No status of FHIR, so that the result is shown as not assessed.
UNRELEASED = "pending, with a value"


class RecordNumber(Struct, frozen=True, array_like=True):
    value: str
    # The name of the assigning authority, and its OID if the message gives one.
    authority: str
    oid: str = ""

    @property
    def plain_id(self) -> str:
        return _as_id(self.value)

    @property
    def full_id(self) -> str:
        """No other authority's number gives this id."""
        return "~~".join(map(_as_id, [self.value, self.authority, *filter(None, [self.oid])]))


class Report(Struct, omit_defaults=True):
    """One OBX; or, without a test, an order that was cancelled as a whole."""

    # As in FHIR.
    status: str
    # In seconds: when the lab reported it (0 if OBR-22 does not say), and when its message was sent.
    reported: float
    sent: float
    sender: str
    # The order's number, which may be empty, and the code of what was ordered.
    order: str
    service: str
    # What tells the test from the order's others.
    test: str = ""
    # It has no id and no subject yet.
    observation: Json = {}

    @property
    def is_revision(self) -> bool:
        return self.status in (CORRECTED, RETRACTED, CANCELLED)


class Place(Struct, frozen=True, array_like=True):
    ward: str = ""
    room: str = ""
    bed: str = ""


class Movement(Struct, frozen=True, omit_defaults=True):
    """An ADT event, or the visit that a result names."""

    # Such as A01, or R01 for a result.
    event: str
    time: str
    visit: str = ""
    patient_class: str = ""
    place: Place = Place()
    admitted: str | None = None
    discharged: str | None = None


class News(Struct, omit_defaults=True):
    number: RecordNumber
    # In seconds: when it was sent; the latest time of a draw or of its sending; and when labcue received it.
    sent: float
    latest: float
    received: float = 0
    # The fields of a Patient that it states.
    person: Json = {}
    # It says that the patient has died, and not when: so no later than this.
    died_by: str | None = None
    is_adt: bool = False
    movement: Movement | None = None
    reports: list[Report] = []
    # Conditions without an id and a subject.
    diagnoses: list[Json] = []
    # The numbers of the records that are merged into this one.
    replaces: list[RecordNumber] = []
    # Observations from an export, with which a site has filled the store.
    past: list[Json] = []
    # What the site must be told: a draw time has no offset and the site no zone; some bytes are of no character.
    lacks_zone: bool = False
    is_garbled: bool = False

    @property
    def codes(self) -> set[str]:
        observations = [*(report.observation for report in self.reports if report.test), *self.past]
        return {coding["code"] for observation in observations for coding in observation["code"]["coding"]}


def short_hash(*parts: object) -> str:
    return hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=12).hexdigest()


@lru_cache(10_000)
def _as_id(text: str) -> str:
    """Writes a character that no id may hold as `~` and its code."""
    escaped = quote(text, safe="").replace("~", "%7E").replace("%", "~")
    return escaped.replace(".", "~2E") if not escaped.strip(".") else escaped

"""CDS Hooks 2.0 requests and responses, under the specification's names."""

from typing import Annotated, Any
from uuid import NAMESPACE_URL, uuid5

from msgspec import Meta, Raw, Struct

from labcue.cds.cards.card import Card

TOPICS = "urn:labcue:topic"

# Longer than FHIR's 64 characters, which Epic exceeds; and with nothing that means anything in a URL.
Id = Annotated[str, Meta(pattern=r"^(Patient/)?(?!\.+\Z)[A-Za-z0-9._~-]+\Z", max_length=1024)]
Token = Annotated[str, Meta(pattern=r"^[!-~]+\Z", max_length=16384)]


class FhirAuthorization(Struct):
    access_token: Token


class Context(Struct):
    patientId: Id
    # Required by the hook. Without it the cards are those for a patient's own eyes.
    userId: str | None = None


class HookRequest(Struct):
    hook: str
    hookInstance: Annotated[str, Meta(min_length=1, max_length=1024)]
    context: Context
    fhirServer: str | None = None
    fhirAuthorization: FhirAuthorization | None = None
    prefetch: dict[str, Raw] | None = None

    @property
    def patient(self) -> str:
        return self.context.patientId.removeprefix("Patient/")

    @property
    def by_clinician(self) -> bool:
        kind = (self.context.userId or "").split("/")[-2:][0]
        return kind in ("Practitioner", "PractitionerRole")


def wire_card(card: Card, request: HookRequest) -> dict[str, Any]:
    return {
        # A call that is sent again gets the same uuid.
        "uuid": str(uuid5(NAMESPACE_URL, f"{TOPICS}:{card.topic}:{request.patient}:{request.hookInstance}")),
        "summary": card.summary,
        "indicator": card.indicator,
        "detail": card.detail,
        "source": {"label": "labcue", "topic": {"system": TOPICS, "code": card.topic}},
    }

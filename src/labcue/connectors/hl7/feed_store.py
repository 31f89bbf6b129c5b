"""What a chart source asks of the store that HL7 v2 fills."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple, Protocol

from labcue.connectors.hl7.news import News
from labcue.connectors.hl7.patient_index import Holder


class Renaming(NamedTuple):
    id: str
    is_on_server: bool
    # The old id has turned out to be that of another person on the server.
    was_anothers: bool = False


class Window(NamedTuple):
    """All results since a time are read, and earlier ones only if they have one of these codes."""

    since: datetime
    earlier_codes: frozenset[str]


class StoredPatient(NamedTuple):
    # The surviving record's number comes first.
    holders: list[Holder]
    # In order of arrival.
    news: list[News]
    # The other patients who have one of these numbers, from another authority.
    namesakes: set[str]


class FeedStore(Protocol):
    async def read(self, patients: Collection[str], window: Window) -> StoredPatient: ...

    async def unmatched(self, number: str) -> list[str]:
        """The patients with this record number who have not been found on the server."""

    async def rename(self, old: str, renaming: Renaming, namesakes: set[str]) -> None:
        """Moves the patient's alerts too, and queues the new id. `namesakes` are those that the match knew of."""

"""A Bundle's entries. If one is bad, each is decoded on its own, so that it spoils no other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from math import inf

import msgspec

from labcue.connectors.fhir import contained, decoding, references, views
from labcue.connectors.sizes import LARGE, MAX_ENTRIES
from labcue.errors import TooLarge

DEEPEST = 3

# However short an entry is, it costs about as much work as this many bytes.
ENTRY_WEIGHT = 1000


class _WellFormedEntry(views.Entry):
    resource: views.Known | msgspec.UnsetType = msgspec.UNSET  # type: ignore[assignment]


class _WellFormedBundle(views.Bundle, tag="Bundle"):
    entry: list[_WellFormedEntry] = []  # type: ignore[assignment]  # noqa: RUF012


# A document with no bad entry is decoded in one pass, where entry by entry takes three.
# It is a union because only then does msgspec require `resourceType`.
WellFormed = _WellFormedBundle | views.Patient

_ENTRY = msgspec.json.Decoder(views.Entry)
_WELL_FORMED: msgspec.json.Decoder[WellFormed] = msgspec.json.Decoder(WellFormed)


class Item(msgspec.Struct, gc=False):
    resource: views.Known | None
    id: str | None
    # Set when the resource did not fit its type, and so holds only some of its fields.
    problem: str | None = None


@dataclass
class Document:
    """The resources of a Bundle, nested ones included, or a single resource."""

    items: list[Item] = field(default_factory=list)
    # The few items that are not Observations.
    others: list[Item] = field(default_factory=list)
    # Each fullUrl's `Type/id`. They hold only within this document.
    full_urls: dict[str, str] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    bundle: views.Bundle | None = None
    has_failed_entry: bool = False
    # How many of the items came out of a report or a panel.
    contained_results: int = 0
    # In bytes.
    size: int = 0
    # How many more entries it may have.
    entries_left: float = inf

    @property
    def weight(self) -> int:
        return max(self.size, ENTRY_WEIGHT * len(self.items))

    @cached_property
    def medications(self) -> dict[str | None, views.Medication]:
        return {i.id: i.resource for i in self.others if i.id and isinstance(i.resource, views.Medication)}

    def of_type(self, view: type) -> Iterator[Item]:
        return (item for item in self.others if isinstance(item.resource, view))

    @cached_property
    def reports_failure(self) -> bool:
        """A server said that it failed, or a Bundle's own structure is broken."""
        if self.has_failed_entry:
            return True
        return any(
            (isinstance(i.resource, views.OperationOutcome) and (i.problem or i.resource.is_failure or not self.bundle))
            or isinstance(i.resource, views.Bundle)
            for i in self.others
        )


def read_document(raw: bytes | msgspec.Raw) -> Document:
    """Raises msgspec.DecodeError, UnicodeDecodeError or RecursionError for what is not usable JSON."""
    resource = None
    if len(raw) < LARGE:
        # A larger one would hold the interpreter for too long.
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            resource = _WELL_FORMED.decode(raw)
    document = document_of(resource or decoding.decode(raw), MAX_ENTRIES)
    document.size = len(raw)
    return document


def read_own_bundle(raw: bytes) -> Document:
    """Reads a Bundle that labcue has written, which no limit applies to."""
    try:
        return document_of(_WELL_FORMED.decode(raw))
    except msgspec.ValidationError:
        return document_of(decoding.decode(raw))


def document_of(resource: views.Known | decoding.Malformed | decoding.Other, most_entries: float = inf) -> Document:
    document = Document(bundle=resource if isinstance(resource, views.Bundle) else None, entries_left=most_entries)
    _add(document, resource, None, 0)
    document.others = [item for item in document.items if type(item.resource) is not views.Observation]
    return document


def _add(
    document: Document, decoded: views.Known | decoding.Malformed | decoding.Other, full_url: str | None, depth: int
) -> None:
    if isinstance(decoded, decoding.Other):
        return
    if isinstance(decoded, views.Bundle):
        document.entries_left -= len(decoded.entry)
        if document.entries_left < 0:
            raise TooLarge(f"a Bundle has more than {MAX_ENTRIES:,} entries")
        if depth < DEEPEST:
            _add_entries(document, decoded.entry, depth + 1)
        else:
            document.items.append(Item(decoded, None, f"Bundles are nested more than {DEEPEST} deep"))
        return
    resource, problem = (
        (decoded.salvaged, decoded.problem) if isinstance(decoded, decoding.Malformed) else (decoded, None)
    )
    id = (resource.id if resource else None) or (references.id_in(full_url) if full_url else None)
    if resource and full_url and not (isinstance(resource, views.Observation) and resource.effective):
        document.full_urls[full_url] = f"{type(resource).__name__}/{id}"
    if isinstance(resource, views.Observation) and resource.contained:
        resource = contained.with_specimen_time(resource)
    document.items.append(Item(resource, id, problem))
    if isinstance(resource, contained.Container) and resource.contained:
        found = [Item(result, result.id, own_problem) for result, own_problem in contained.results_in(resource, id)]
        document.items += found
        document.contained_results += len(found)


def _add_entries(document: Document, entries: Sequence[msgspec.Raw | _WellFormedEntry], depth: int) -> None:
    for entry in entries:
        if (
            type(entry) is _WellFormedEntry
            and type(resource := entry.resource) is views.Observation
            and resource.id
            and not resource.contained
            and entry.request is None is entry.response
        ):
            document.items.append(Item(resource, resource.id))
        else:
            _add_entry(document, entry, depth)


def _add_entry(document: Document, raw: msgspec.Raw | _WellFormedEntry, depth: int) -> None:
    try:
        entry = raw if isinstance(raw, _WellFormedEntry) else _ENTRY.decode(raw)
        given = entry.resource or None
        resource = decoding.decode(given) if isinstance(given, msgspec.Raw) else given
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        document.items.append(Item(None, None, str(error)))
        return
    if entry.response and entry.response.status.startswith(("4", "5")):
        document.has_failed_entry = True
    elif entry.request and entry.request.method == "DELETE":
        document.deleted.add("/".join((entry.request.url or "").split("/_history")[0].split("/")[-2:]))
    elif resource:
        _add(document, resource, entry.fullUrl if isinstance(entry.fullUrl, str) else None, depth)
    elif not (entry.request or entry.response):
        document.items.append(Item(None, None, "the entry has no resource"))

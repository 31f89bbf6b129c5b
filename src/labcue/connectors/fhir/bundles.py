"""A Bundle's entries, each decoded on its own so that a bad one spoils no other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from labcue.connectors.fhir import references, views

DEEPEST = 3

_ENTRY = msgspec.json.Decoder(views.Entry)


class Item(NamedTuple):
    resource: views.Known | None
    id: str | None
    # Set when the resource did not fit its type, and so holds only some of its fields.
    problem: str | None = None


@dataclass
class Document:
    """The resources of a Bundle, nested ones included, or a single resource."""

    items: list[Item] = field(default_factory=list)
    # Each fullUrl's `Type/id`. They hold only within this document.
    full_urls: dict[str, str] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)
    bundle: views.Bundle | None = None
    has_failed_entry: bool = False

    @cached_property
    def medications(self) -> dict[str | None, views.Medication]:
        return {id: resource for resource, id, _ in self.items if id and isinstance(resource, views.Medication)}

    def of_type(self, view: type) -> Iterator[Item]:
        return (item for item in self.items if isinstance(item.resource, view))

    @property
    def reports_failure(self) -> bool:
        """A server said that it failed, or a Bundle's own structure is broken."""
        outcomes = [item.resource for item in self.items if isinstance(item.resource, views.OperationOutcome)]
        # Epic also says "suppressed" beside the results that it does give, of parts that nobody asked for.
        if self.has_failed_entry or (len(outcomes) == len(self.items) and any(o.withholds for o in outcomes)):
            return True
        return any(
            (isinstance(resource, views.OperationOutcome) and (problem or resource.is_failure or not self.bundle))
            or isinstance(resource, views.Bundle)
            for resource, _, problem in self.items
        )


def read_document(raw: bytes | msgspec.Raw) -> Document:
    """Raises msgspec.DecodeError, UnicodeDecodeError or RecursionError for what is not usable JSON."""
    return document_of(views.decode(raw))


def document_of(resource: views.Known | views.Malformed | views.Other) -> Document:
    document = Document(bundle=resource if isinstance(resource, views.Bundle) else None)
    _add(document, resource, None, 0)
    return document


def _add(
    document: Document, decoded: views.Known | views.Malformed | views.Other, full_url: str | None, depth: int
) -> None:
    if isinstance(decoded, views.Other):
        return
    if isinstance(decoded, views.Bundle):
        if depth < DEEPEST:
            for raw in decoded.entry:
                _add_entry(document, raw, depth + 1)
        else:
            document.items.append(Item(decoded, None, f"Bundles are nested more than {DEEPEST} deep"))
        return
    resource, problem = (decoded.salvaged, decoded.problem) if isinstance(decoded, views.Malformed) else (decoded, None)
    id = (resource.id if resource else None) or (references.id_in(full_url) if full_url else None)
    if resource and full_url:
        document.full_urls[full_url] = f"{type(resource).__name__}/{id}"
    document.items.append(Item(resource, id, problem))


def _add_entry(document: Document, raw: msgspec.Raw, depth: int) -> None:
    try:
        entry = _ENTRY.decode(raw)
        resource = views.decode(entry.resource) if entry.resource else None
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

"""Reading a page of the lab feed as results that may be new."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import UTC

import msgspec
from msgspec.structs import replace

from labcue.clinical.results import Fault, Result, SetAside
from labcue.connectors.chart_source import Arrival
from labcue.connectors.fhir import references, times, views
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.contained import WITHDRAWN, source_of
from labcue.connectors.fhir.observations import ObservationReader, is_unmapped, unknown_test
from labcue.connectors.fhir.pregnancy import pregnancy_code
from labcue.connectors.fhir.references import PATIENT_ID, is_identifier
from labcue.connectors.site import Site

# The length in bytes of each half of a fingerprint.
HALF = 8


def fingerprint(observation: views.Observation) -> bytes:
    """Hashes the id, and then the version and content: Epic has no version, and Azure's times can run backwards."""
    content = msgspec.json.encode(observation)
    parts = (observation.id.encode() if observation.id else content, content)
    return b"".join(hashlib.blake2b(part, digest_size=HALF).digest() for part in parts)


def lags(shown: Sequence[bytes], held: set[bytes]) -> bool:
    """Whether a chart lacks a result that the feed has shown, or holds an earlier version. `shown` is oldest first."""
    newest = set({mark[:HALF]: mark for mark in shown}.values())
    present = {mark[:HALF] for mark in held - (set(shown) - newest)}
    return any(mark[:HALF] not in present for mark in newest)


def arrivals(page: Document, site: Site, *, are_new: bool = False) -> Iterator[Arrival]:
    """An arrival's patient may be an identifier. One that states no time of draw counts as drawn when it was stored.

    Results that `are_new` for certain get no fingerprint.
    """
    reader = ObservationReader(site, keeps_pages=True)
    for item in page.items:
        if not isinstance(resource := item.resource, views.Observation):
            continue
        stored = resource.meta.lastUpdated if resource.meta else None
        is_dated_elsewhere = resource.specimen and not (resource.effective or resource.issued)
        dated = replace(resource, effectiveDateTime=stored) if is_dated_elsewhere else resource
        entries = list(filter(_is_found_by_code, reader.read(dated, source_of(item.id), item.problem)))
        if entries or _is_unknown_result(resource, item.problem):
            patient = references.subject(resource.subject, page.full_urls)
            usable = patient if patient and (PATIENT_ID.fullmatch(patient) or is_identifier(patient)) else None
            updated, unknown = times.parse(stored, UTC), unknown_test(resource) if is_unmapped(entries) else None
            yield Arrival(
                usable, b"" if are_new else fingerprint(resource), updated.first if updated else None, entries, unknown
            )


def _is_found_by_code(entry: Result | SetAside) -> bool:
    """Whether the search for its patient's chart will find it."""
    return isinstance(entry, Result) or (entry.analyte is not None and entry.fault is not Fault.UNKNOWN_CODE)


def _is_unknown_result(observation: views.Observation, problem: str | None) -> bool:
    """A panel's heading has no value, and a pregnancy test is read with the chart."""
    has_value = observation.valueQuantity or observation.valueString or observation.component or problem
    return bool(has_value) and observation.status not in WITHDRAWN and not pregnancy_code(observation)

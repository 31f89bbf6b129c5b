"""A page of the lab feed as the results that may be news."""

import hashlib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from labcue.clinical.results import Result, SetAside
from labcue.connectors.fhir import references, times, views
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.observations import read_observation
from labcue.connectors.site import Site

# Longer than FHIR's 64 characters, which Epic exceeds; and with nothing that means anything in a URL.
PATIENT_ID = re.compile(r"(?!\.+\Z)[A-Za-z0-9._~-]{1,1024}")


class Arrival(NamedTuple):
    # None if it names no patient that can be asked for.
    patient: str | None
    fingerprint: bytes
    updated: datetime | None
    entries: list[Result | SetAside]


def fingerprint(observation: views.Observation) -> bytes:
    """Of its id, version and content together: Epic has no version, and Azure's times can run backwards."""
    return hashlib.blake2b(msgspec.json.encode(observation), digest_size=16).digest()


def arrivals(page: Document, site: Site) -> Iterator[Arrival]:
    """Only the tests that labcue reads: a server may ignore a filter."""
    for resource, id, problem in page.items:
        if not isinstance(resource, views.Observation):
            continue
        entries = read_observation(resource, f"Observation/{id}", site, problem)
        if any(entry.analyte for entry in entries):
            patient = references.target(resource.subject, "Patient", page.full_urls)
            updated = times.parse(resource.meta and resource.meta.lastUpdated, UTC)
            usable = patient if patient and PATIENT_ID.fullmatch(patient) else None
            yield Arrival(usable, fingerprint(resource), updated.first if updated else None, entries)

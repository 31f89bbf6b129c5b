"""Opening the chart source: the FHIR server with labcue's own credentials, the HL7 v2 store, or both."""

from collections.abc import Callable
from datetime import datetime
from math import inf

import httpx2

from labcue.cds.database.hl7_store import Hl7Store
from labcue.cds.database.store import Store
from labcue.cds.settings import Settings
from labcue.connectors.chart_source import ChartSource
from labcue.connectors.fhir.client import FhirClient, Limits
from labcue.connectors.fhir.credentials import Bearer, ClientCredentials
from labcue.connectors.fhir.queries import types_read
from labcue.connectors.fhir.source import FhirSource
from labcue.connectors.hl7.source import FeedSource, Role
from labcue.connectors.http import http_client

ATTEMPTS, MAX_PAGES = 5, 5000


def site_client(settings: Settings, transport: httpx2.AsyncBaseTransport | None = None) -> httpx2.AsyncClient:
    """An HTTP client with the site's certificates, and with its headers for `fhir.url`."""
    fhir, own_header = settings.fhir, settings.site.quirks.client_id_header
    headers = {own_header: fhir.auth.client_id} if own_header and fhir.auth and fhir.auth.client_id else {}
    headers |= {name: value.get_secret_value() for name, value in fhir.headers.items()}
    return http_client(transport, settings.network.tls(), {fhir.url: headers} if fhir.url else {})


def chart_source(
    settings: Settings, server: FhirSource | None, store: Store, clock: Callable[[], datetime], role: Role = "watch"
) -> ChartSource | None:
    if not settings.hl7.is_on:
        return server
    return FeedSource(Hl7Store(store, clock), settings.site, clock, server, settings.watch.polls, role)


def fhir_source(
    settings: Settings, http: httpx2.AsyncClient, clock: Callable[[], datetime], attempts: int = ATTEMPTS
) -> FhirSource | None:
    if not (url := settings.fhir.url):
        return None
    watch = settings.watch
    limits = Limits(attempts, MAX_PAGES, watch.concurrency, size=inf, rate=settings.fhir.requests_per_second or inf)
    client = FhirClient(http, url, credentials(settings, url, http, clock), limits=limits)
    return FhirSource(client, settings.site, clock, watch.overlap, watch.census or watch.census_file, watch.concurrency)


def credentials(
    settings: Settings, url: str, http: httpx2.AsyncClient, clock: Callable[[], datetime]
) -> httpx2.Auth | None:
    if (auth := settings.fhir.auth) is None:
        return None
    if auth.client_id and (proof := auth.client_secret.get_secret_value() if auth.client_secret else auth.key):
        types = " ".join(f"system/{kind}.read" for kind in types_read(settings.site))
        scope = auth.scope or settings.site.quirks.scope.format(url=url, types=types)
        return ClientCredentials(http, url, auth.client_id, proof, scope, auth.token_url, clock)
    if auth.username and auth.password:
        return httpx2.BasicAuth(auth.username, auth.password.get_secret_value())
    return Bearer(auth.token.get_secret_value()) if auth.token else None

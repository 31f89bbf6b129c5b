"""The FHIR server that is watched, with labcue's own credentials."""

from collections.abc import Callable
from datetime import datetime
from math import inf

import httpx

from labcue.cds.charts.gather import Gathering
from labcue.cds.settings import Settings
from labcue.connectors.client import FhirClient, Limits
from labcue.connectors.credentials import BackendServices, Bearer
from labcue.errors import SettingsError

ATTEMPTS, MOST_PAGES = 5, 5000
CHART_SECONDS = 120


class Source:
    def __init__(self, settings: Settings, http: httpx.AsyncClient, clock: Callable[[], datetime]) -> None:
        if not (url := settings.fhir.url):
            raise SettingsError("fhir.url (or LABCUE_FHIR__URL) must name the FHIR server to watch")
        limits = Limits(ATTEMPTS, MOST_PAGES, settings.watch.concurrency, size=inf)
        self.client = FhirClient(http, url, credentials(settings, url, http, clock), limits=limits)
        self.site, self.clock = settings.site, clock

    @property
    def server_time(self) -> datetime:
        """As of its last answer. A time that is too early only makes a window wider."""
        return self.client.server_time or self.clock()

    @property
    def now(self) -> datetime:
        """The later of the two clocks, so that no result that the server has is in the future."""
        return max(self.clock(), self.server_time)

    def gathering(self, patient: str) -> Gathering:
        return Gathering(patient, None, self.client, self.site, self.now, CHART_SECONDS)


def credentials(
    settings: Settings, url: str, http: httpx.AsyncClient, clock: Callable[[], datetime]
) -> httpx.Auth | None:
    if (auth := settings.fhir.auth) is None:
        return None
    if auth.client_id and auth.key:
        return BackendServices(http, url, auth.client_id, auth.key, auth.scope, auth.token_url, clock)
    if auth.username and auth.password:
        return httpx.BasicAuth(auth.username, auth.password.get_secret_value())
    return Bearer(auth.token.get_secret_value()) if auth.token else None

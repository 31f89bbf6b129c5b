"""Whether a search by patient is behind its own server, as an index or a replica can be."""

from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote

from labcue.cds.charts.gather import Gathering
from labcue.cds.watch.source import Source
from labcue.clinical.alerts import Alert
from labcue.clinical.results import Result
from labcue.connectors import feed
from labcue.connectors.fhir import views
from labcue.errors import GoneError


async def lags(gathering: Gathering, source: Source, expected: Sequence[bytes], doubted: Sequence[Alert]) -> bool:
    """`expected` is what the feed has shown. A result of a `doubted` alert that the search lacks is read by its id."""
    found = [item for page in gathering.pages for item in page.items]
    if feed.lags(expected, {feed.fingerprint(i.resource) for i in found if isinstance(i.resource, views.Observation)}):
        return True
    ids = {name.partition("/")[2] for alert in doubted for name in alert.sources} - {item.id for item in found}
    for id in sorted(ids):
        with suppress(GoneError):
            page = await source.client.read(f"Observation/{quote(id, safe='')}")
            for patient, _, _, entries in feed.arrivals(page, source.site):
                if patient == gathering.patient and any(isinstance(entry, Result) for entry in entries):
                    return True
    return False

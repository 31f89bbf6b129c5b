"""A sample of a live server's patients, read as the services read them, and the tests that this reading leaves out."""

import asyncio
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path

from labcue.cds.settings import Settings
from labcue.cds.source import credentials, fhir_source, site_client
from labcue.cli.checking.connection import Diagnosis
from labcue.cli.checking.trial_poll import trial_poll
from labcue.clinical.chart import Chart
from labcue.clinical.needs import Needs, merged
from labcue.clinical.results import Result
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.cohort.subjects import Subject
from labcue.connectors.fhir import views
from labcue.connectors.fhir.bulk import Export, export_request
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.fhir.queries import PAGE, SAMPLE
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.connectors.fhir.source import FhirSource
from labcue.errors import FetchError
from labcue.json_object import Json
from labcue.services.cards.wording import label
from labcue.services.service import Service

HISTORY = timedelta(days=5 * 365)
MOST_CAUSES = 4
HINT = "if it does not list patients, set watch.census or watch.census_file"


async def sample(
    settings: Settings,
    services: list[Service],
    size: int,
    ledger: Ledger,
    clock: Callable[[], datetime],
    export: str | None,
) -> tuple[list[Subject], Json]:
    """Reads up to `size` charts. Also returns what a poll finds, and the diagnosis. `export` is a Group, or "all"."""
    needs = merged(service.needs for service in services)
    async with site_client(settings) as http:
        source, slots = fhir_source(settings, http, clock), asyncio.Semaphore(settings.watch.concurrency)
        assert source
        diagnosis = Diagnosis(settings, source)
        patients = None
        if await diagnosis.connect(tries_export=bool(export)):
            patients = await diagnosis.step("patients", _patients(source, settings, size), HINT)
        if not patients:
            failed = diagnosis.steps[-1]
            raise FetchError(f"{failed.name}: {failed.note or 'the server lists none'}")
        await diagnosis.search(patients[0], services)
        if export and (url := settings.fhir.url):
            job = Export(http, url, credentials(settings, url, http, clock), Path(), lambda _: None)
            trial = job.trial(export_request(None if export == "all" else export))
            await diagnosis.step(
                "export", trial, "many servers export only a Group, which must be allowed to the client"
            )
        # The poll comes first, as in the watcher: it shows the server's habits to the reading of charts.
        feed = await trial_poll(source, services, patients)

        async def read(id: str) -> Subject | FetchError:
            async with slots:
                try:
                    fetched = await source.reader(id).read(needs)
                except FetchError as error:
                    return error
                await _note_what_was_left_out(source, fetched.chart, needs, ledger)
            ledger.passed_over.update(f"parts of a chart: {error}" for error in set(fetched.failures.values()))
            ledger.add_set_aside(fetched.chart.set_aside)
            return Subject(fetched.chart)

        answers = await asyncio.gather(*map(read, patients))
    failures = [answer for answer in answers if isinstance(answer, FetchError)]
    if len(failures) == len(answers):
        by_cause = {step.note: step.name for step in reversed(diagnosis.steps) if not step.is_ok}
        causes = [f"At {name}, {note}." for note, name in by_cause.items()]
        raise FetchError(" ".join([f"no chart can be read: {failures[0]}.", *causes[-MOST_CAUSES:]]))
    ledger.passed_over.update(f"whole charts: {error}" for error in failures)
    of_server = {
        "feed": feed | {"warnings": source.warnings},
        "connection": [step._asdict() for step in diagnosis.steps],
        "server_warnings": sorted(source.client.warnings),
    }
    return [answer for answer in answers if isinstance(answer, Subject)], of_server


async def _note_what_was_left_out(source: FhirSource, chart: Chart, needs: Needs, ledger: Ledger) -> None:
    """Searches for labs of any code, to find unknown ones, and known ones that the search by code did not give."""
    collector, now = Collector(source.site), source.now
    try:
        search = f"{SAMPLE}&patient={chart.patient}&date=ge{now - HISTORY:%Y-%m-%d}&_count={PAGE}"
        async for page in source.client.pages(search):
            collector.add(page, about=chart.patient)
    except FetchError as error:
        ledger.passed_over[f"searches for unknown codes: {error}"] += 1
    ledger.absorb(collector.ledger)
    read = {result.source for results in chart.results.values() for result in results}
    read |= {entry.source for entry in chart.set_aside}
    drawn = {(result.analyte, result.time) for results in chart.results.values() for result in results}
    for result in collector.record_of(chart.patient).results:
        is_needed = isinstance(result, Result) and result.time >= now - needs.parts.get(result.analyte, -HISTORY)
        if is_needed and result.source not in read and (result.analyte, result.time) not in drawn:
            ledger.passed_over[f"{label(result.analyte or '')} results that a search by code does not return"] += 1


async def _patients(source: FhirSource, settings: Settings, size: int) -> list[str]:
    if census := settings.watch.census or settings.watch.census_file:
        return sorted(await source.members(census))[:size]
    ids: dict[str, None] = {}
    async for page in source.client.pages(f"Patient?_count={min(size, PAGE)}"):
        ids |= dict.fromkeys(
            item.id for item in page.of_type(views.Patient) if item.id and PATIENT_ID.fullmatch(item.id)
        )
        if len(ids) >= size:
            break
    return list(ids)[:size]

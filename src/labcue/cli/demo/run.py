"""Starting the demo's two servers on loopback: labcue, and the EHR with its FHIR server and page."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import httpx2
from fastapi import FastAPI
from pydantic import SecretStr

from labcue.cds.app import create_app
from labcue.cds.catalog import Catalog
from labcue.cds.listening import in_background, listen, url_of
from labcue.cds.settings import Database, Fhir, ServiceOptions, Settings
from labcue.cds.settings.hl7 import Hl7
from labcue.cds.settings.surveillance import Auth, Sweep, Watch
from labcue.cli.demo import lab_feed
from labcue.cli.demo.ehr import TOKEN, Ehr
from labcue.cli.demo.fhir_server import fhir_routes
from labcue.cli.demo.page import ERROR_PAGES, page_routes
from labcue.cli.demo.patients import PATIENTS


@contextmanager
def running_demo(settings: Settings, port: int, clock: Callable[[], datetime], *, live: bool = False) -> Iterator[Ehr]:
    """Runs the configured services with a temporary FHIR server and database. If `live`, the watcher runs too."""
    with (
        listen("127.0.0.1", port) as ehr_socket,
        listen("127.0.0.1", 0) as service_socket,
        listen("127.0.0.1", 0) as hl7_socket,
        httpx2.Client(trust_env=False, timeout=30) as http,
        tempfile.TemporaryDirectory(prefix="labcue-demo-") as scratch,
    ):
        token = secrets.token_urlsafe(24) if live else None
        database, hl7_port = Path(scratch) / "labcue.db", hl7_socket.getsockname()[1]
        ehr = Ehr(url_of(ehr_socket), url_of(service_socket), http, clock, clock(), token, database, hl7_port)
        group = Path(scratch) / "patients.txt"
        group.write_text("\n".join(patient.id for patient in PATIENTS), "utf-8")
        own = Settings.model_construct(
            fhir=Fhir(url=f"{ehr.url}/fhir", auth=Auth(token=SecretStr(TOKEN))),
            watch=Watch(poll_seconds=1, quiet_minutes=24 * 60),
            hl7=Hl7(port=hl7_port),
            sweep=Sweep(patients_file=group),
            database=Database(url=SecretStr(f"sqlite:///{ehr.database}")),
            services={name: ServiceOptions(bundle=service.bundle) for name, service in settings.services.items()},
            rules=settings.rules,
            site=settings.site,
        )
        service = create_app(
            own, Catalog(own), public_url=ehr.service_url, clock=clock, watches=live, token=token, hl7_socket=hl7_socket
        )
        ehr_app = FastAPI(openapi_url=None, exception_handlers=ERROR_PAGES)
        ehr_app.include_router(fhir_routes(ehr.resources, TOKEN), prefix="/fhir")
        ehr_app.include_router(page_routes(ehr))
        with in_background(ehr_app, ehr_socket), in_background(service, service_socket):
            if live:
                # A feed that has never sent anything turns the worklist red.
                lab_feed.send(hl7_port, lab_feed.registration(PATIENTS[0], clock()))
            yield ehr


def save_samples(ehr: Ehr, folder: Path, now: datetime) -> None:
    documents = {}
    for patient in PATIENTS:
        entries = [{"resource": resource} for resource in patient.resources(now)]
        documents[f"patients/{patient.id}.json"] = {"resourceType": "Bundle", "type": "collection", "entry": entries}
        documents |= {f"calls/{patient.id}-{service}.json": call for service, call in ehr.calls(patient.id).items()}
    for name, document in documents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(document, indent=1) + "\n", "utf-8")

"""Starting the demo's two servers on loopback: labcue, and the EHR with its FHIR server and page."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import httpx
from fastapi import FastAPI

from labcue.cds.catalog import service_bundles
from labcue.cds.demo.ehr import TOKEN, Ehr
from labcue.cds.demo.fhir_server import fhir_routes
from labcue.cds.demo.page import page_routes
from labcue.cds.demo.patients import PATIENTS, Json
from labcue.cds.hooks.app import create_app
from labcue.cds.listening import in_background, listen, url_of
from labcue.cds.settings import Fhir, Settings


@contextmanager
def running_demo(settings: Settings, port: int, clock: Callable[[], datetime]) -> Iterator[Ehr]:
    """With the settings' models, but with no trust and no FHIR server but its own."""
    with (
        listen("127.0.0.1", port) as ehr_socket,
        listen("127.0.0.1", 0) as service_socket,
        httpx.Client(trust_env=False, timeout=30) as http,
    ):
        ehr = Ehr(url_of(ehr_socket), url_of(service_socket), http)
        own = settings.model_copy(update={"trust": [], "fhir": Fhir(url=f"{ehr.url}/fhir")})
        service = create_app(own, service_bundles(own), public_url=ehr.service_url, clock=clock)

        def resources() -> list[Json]:
            return [resource for patient in PATIENTS for resource in patient.resources(clock())]

        ehr_app = FastAPI(openapi_url=None)
        ehr_app.include_router(fhir_routes(resources, TOKEN), prefix="/fhir")
        ehr_app.include_router(page_routes(ehr, clock))
        with in_background(service, service_socket), in_background(ehr_app, ehr_socket):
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

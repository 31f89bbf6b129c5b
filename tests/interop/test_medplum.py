"""labcue between a FHIR server and a CDS Hooks client that we did not write."""

import json
import subprocess

import httpx2
import pytest

from labcue.cli.demo.patients import PATIENTS
from labcue.clinical.orders import ORDERS
from labcue.connectors.fhir.drafts import Orderer, draft_order
from labcue.connectors.site import Site
from tests.cli.test_demo import TOPICS
from tests.support.hooks import without_uuids
from tests.support.node import assert_valid_fhir, node, node_server
from tests.support.resources import NOW


@pytest.fixture(scope="module")
def medplum():
    with node_server("server.mjs") as url, httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
        for resource in (resource for sample in PATIENTS for resource in sample.resources(NOW)):
            http.put(f"/{resource['resourceType']}/{resource['id']}", json=resource).raise_for_status()
        yield url


def test_medplums_prefetch_and_our_own_fetch_give_the_same_right_cards(medplum, serve):
    labcue = serve(fhir={"allowed": [medplum], "timeout_seconds": 60})
    command = node("client.mjs", medplum, str(labcue.base_url).rstrip("/"), *TOPICS)
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    answers = json.loads(run.stdout)
    for patient, topics in TOPICS.items():
        prefetched, fetched = (
            [card for a in answers[patient].values() for card in a[way]] for way in ("prefetched", "fetched")
        )
        assert [card["source"]["topic"]["code"] for card in prefetched] == topics
        assert without_uuids(fetched) == without_uuids(prefetched)
        assert not any("not available" in card["detail"] for card in prefetched)


def test_every_order_that_we_write_passes_three_validators():
    own = Site(orders={"rasi": {"system": "urn:oid:1.2.3", "code": "42", "display": "Ramipril"}})
    orderer = Orderer("p1", "PractitionerRole/d1", "e1", NOW)
    drafts = [draft_order(name, "A reason.", orderer, Site(), urgent=True) for name in ORDERS]
    drafts.append(draft_order("rasi", "A reason.", orderer._replace(user="", encounter=None), own))
    assert_valid_fhir(drafts)
    assert not any("dosageInstruction" in draft for draft in drafts)

"""labcue between a FHIR server and a CDS Hooks client that we did not write."""

import json
import subprocess
from pathlib import Path

import httpx
import pytest

from labcue.cds.demo.patients import PATIENTS
from tests.cds.test_demo import TOPICS
from tests.support.outside import program, require
from tests.support.resources import NOW

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def node():
    command = [program("node"), "--experimental-websocket"]
    require((HERE / "node_modules/@medplum/core").is_dir(), "Medplum is not installed: run `make interop`")
    return command


@pytest.fixture(scope="module")
def medplum(node):
    with subprocess.Popen([*node, HERE / "server.mjs"], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as http:
                for resource in (resource for sample in PATIENTS for resource in sample.resources(NOW)):
                    http.put(f"/{resource['resourceType']}/{resource['id']}", json=resource).raise_for_status()
            yield url
        finally:
            server.terminate()


def test_medplums_prefetch_and_our_own_fetch_give_the_same_right_cards(node, medplum, serve):
    labcue = serve(fhir={"allowed": [medplum], "timeout_seconds": 60})
    command = [*node, HERE / "client.mjs", medplum, str(labcue.base_url).rstrip("/"), *TOPICS]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    answers = json.loads(run.stdout)
    for patient, topics in TOPICS.items():
        prefetched, fetched = (
            [card for a in answers[patient].values() for card in a[way]] for way in ("prefetched", "fetched")
        )
        assert [card["source"]["topic"]["code"] for card in prefetched] == topics
        assert fetched == prefetched
        assert not any("not available" in card["detail"] for card in prefetched)

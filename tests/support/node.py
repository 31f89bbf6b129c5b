"""The programs of tests/interop, which others wrote and Node runs."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

from fhir.resources.R4B import get_fhir_model_class

from tests.support.outside import ROOT, program, require

INTEROP = ROOT / "tests/interop"


def node(script, *arguments):
    require(
        (INTEROP / "node_modules/oidc-provider").is_dir(), "the Node packages are not installed: run `make interop`"
    )
    return [program("node"), "--experimental-websocket", INTEROP / script, *arguments]


@contextmanager
def node_server(script, *arguments):
    """Gives the URL that it prints."""
    with subprocess.Popen(node(script, *arguments), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def assert_valid_fhir(resources):
    """By fhir.resources, Medplum and npm `fhir`. A broken copy shows that the last two can fail."""
    for resource in resources:
        get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    files = [Path(f"{n}.json") for n in range(len(resources) + 1)]
    for file, resource in zip(files, [*resources, resources[0] | {"status": "maybe", "dose": 1}], strict=True):
        file.write_text(json.dumps(resource))
    run = subprocess.run(node("validate.mjs", *files), capture_output=True, text=True, timeout=300)
    *ours, broken = map(json.loads, run.stdout.splitlines())
    assert [(report["medplum"], report["fhir"]) for report in ours] == [([], [])] * len(resources)
    assert broken["medplum"]
    assert broken["fhir"]

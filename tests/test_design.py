"""A use case is one folder, and the server knows none of them."""

import json
import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import pytest

from benchmarks import load
from labcue.clinical.needs import Needs
from labcue.clinical.snapshot import Snapshot
from tests.support import declared
from tests.support.commands import written
from tests.support.hooks import call, shown
from tests.support.outside import ROOT, labcue
from tests.support.resources import NOW, bundle, lab, patient
from tests.support.scoring import chart

SOURCE = ROOT / "src/labcue"
USE_CASES = re.compile(r"sepsis|septic|kidney|mortality|goals.of.care|\baki\b|\bckd\b|kfre|egfr|\"labs\"", re.I)


@pytest.mark.parametrize("package", ["cds", "model_store"])
def test_the_server_and_the_model_store_name_no_use_case(package):
    files = [path for path in (SOURCE / package).rglob("*.*") if not {"migrations", "__pycache__"} & set(path.parts)]
    assert len(files) > 10
    assert {path.name: found for path in files if (found := USE_CASES.findall(path.read_text()))} == {}


@pytest.mark.parametrize(
    "read",
    [
        lambda snapshot: snapshot.latest("lactate", timedelta(days=1)),
        lambda snapshot: snapshot.latest("potassium", timedelta(days=3)),
        lambda snapshot: snapshot.has("hospice"),
        lambda snapshot: snapshot.care.allergies,
    ],
)
def test_reading_what_was_not_declared_raises_in_tests(read):
    snapshot = Snapshot(chart(lab("potassium", 4)), NOW, Needs.results("potassium", within=timedelta(days=2)))
    assert snapshot.latest("potassium", timedelta(days=2)).value == 4
    with pytest.raises(declared.UndeclaredRead):
        read(snapshot)
    declared.violations.clear()


def test_the_service_of_the_docs_takes_one_folder_and_one_line_and_gives_its_card_and_its_alert(server):
    page = (ROOT / "docs/architecture.md").read_text().partition("## Add a service")[2]
    code, line = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]
    services = Path(shutil.copytree(SOURCE, "copy/labcue")) / "services"
    (services / "iron").mkdir()
    (services / "iron/service.py").write_text(code)
    registry = services / "registry.py"
    registry.write_text(registry.read_text().replace("BUILT_IN = {\n", f"BUILT_IN = {{\n{line}"))
    changed = {"env": os.environ | {"PYTHONPATH": str(Path("copy").absolute())}}

    server.now = datetime.now(UTC) - timedelta(minutes=1)
    server.put(low := lab("ferritin", 8, effectiveDateTime=(server.now - timedelta(hours=1)).isoformat()))
    prefetch = {"patient": patient(), "labs": bundle(low, type="searchset")}
    with (
        load.labcue(Path("serve").absolute(), **changed) as serving,
        httpx2.Client(base_url=f"http://127.0.0.1:{serving.port}", trust_env=False) as client,
    ):
        [card] = shown(call(client, "iron", prefetch=prefetch))
    written(f'[fhir]\nurl = "{server.url}"', "labcue.toml")
    assert labcue("watch", "--once", **changed).returncode == 0
    alert = json.loads(labcue("alerts", "--format", "jsonl", **changed).stdout)
    assert card["summary"] == alert["summary"] == "Ferritin 8 ng/mL: look for blood loss."
    assert (alert["service"], alert["rule"], alert["level"]) == ("iron", "low-ferritin", "low")

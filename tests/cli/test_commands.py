import json
import re
import subprocess

import httpx2
import pytest

from tests.support.outside import LABCUE, ROOT, labcue
from tests.support.resources import SEPTIC, bundle, count, lab, patient
from tests.support.scoring import bundles


@pytest.fixture
def chart(tmp_path):
    path = tmp_path / "chart.json"
    path.write_text(json.dumps(bundle(patient(74, "male"), count(SEPTIC), lab("creatinine", 124, "umol/L", id="o1"))))
    return path


def test_jsonl_goes_alone_to_standard_output(chart):
    run = labcue("score", chart, "--model", "kidney", "--format", "jsonl")
    line = json.loads(run.stdout)
    assert line.keys() >= {"patient", "model", "version", "at", "status", "risk", "level", "missing", "set_aside"}
    assert line["findings"].keys() >= {"egfr", "g", "a", "kfre_5y", "aki_stage", "tier", "suggestions"}
    creatinine = {"value": pytest.approx(1.4, abs=0.01), "unit": "mg/dL", "time": "2026-03-01T10:00:00Z"}
    assert line["inputs"]["creatinine"] == creatinine | {"source": "Observation/o1"}
    assert "Totals" in run.stderr


def test_the_table_shows_every_model_with_its_card(chart):
    assert re.search(
        r"p1 .* sepsis .* high +Possible sepsis.*\n.*p1 .* kidney .*CKD G3a", labcue("score", chart).stdout
    )


def test_a_patient_id_cannot_write_to_the_terminal(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(patient(id="\x1b[2J[bold]x")))
    printed = labcue("score", tmp_path / "a.json").stdout
    assert ("\x1b" in printed, "[bold]x" in printed) == (False, True)


def test_a_failed_run_leaves_the_earlier_output(chart, tmp_path):
    (tmp_path / "bad.json").write_text("{")
    (tmp_path / "scores.txt").write_text("earlier")
    run = labcue("score", chart, tmp_path / "bad.json", "--out", "scores.txt")
    assert (run.returncode, (tmp_path / "scores.txt").read_text()) == (3, "earlier")
    assert "bad.json" in run.stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--at", "yesterday"], "--at"),
        (["--model", "stroke"], "no model"),
        (["--out", "chart.json"], "one of the inputs"),
    ],
)
def test_a_wrong_option_is_one_line_and_exit_code_2(chart, options, cause):
    run = labcue("score", chart, *options)
    assert (run.returncode, run.stderr.count("\n"), cause in run.stderr) == (2, 1, True)


def test_models_lists_each_version():
    printed = labcue("models").stdout
    assert all(bundle.manifest.version in printed for bundle in bundles().values())


@pytest.mark.parametrize("name", list(bundles()))
def test_the_model_card_in_the_docs_is_the_bundles(name):
    assert labcue("models", "show", name).stdout == (ROOT / f"docs/models/{name}.md").read_text("utf-8")


def test_without_trust_the_server_refuses_any_address_but_loopback():
    run = labcue("serve", "--host", "0.0.0.0", "--port", 0)
    assert (run.returncode, "only loopback" in run.stderr) == (2, True)


def test_the_saved_demo_call_works_against_serve_and_its_log_names_no_patient(tmp_path):
    assert labcue("demo", "--save", tmp_path).returncode == 0
    with subprocess.Popen([*LABCUE, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            body = (tmp_path / "calls/diabetic-ckd-kidney.json").read_bytes()
            response = httpx2.post(
                f"{url}/kidney", content=body, headers={"Content-Type": "application/json"}, trust_env=False, timeout=60
            )
        finally:
            server.terminate()
        log = server.stderr.read()
    assert response.json()["cards"][0]["summary"].startswith("CKD G3b A3")
    assert ("kidney: scored" in log, "diabetic" in log) == (True, False)


def test_an_exports_manifest_is_passed_over_in_its_folder_and_refused_by_name(chart, tmp_path):
    (tmp_path / "manifest.json").write_text('{"transactionTime": "2026-03-01T00:00:00Z"}')
    run = labcue("score", tmp_path)
    assert (run.returncode, "manifest.json, which is not FHIR" in run.stderr) == (0, True)
    assert labcue("score", chart, "manifest.json").returncode == 3

"""From a recalibration to the cards of a running server."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit, logit

from labcue.cds import catalog
from labcue.errors import InputError, SettingsError
from labcue.model_store.bundle import load_bundle
from tests.support.commands import COUNT, ndjson, run, scores, synthetic_counts, validated, written
from tests.support.hooks import call, shown
from tests.support.outside import ROOT
from tests.support.resources import NORMAL, NOW, SEPTIC, ago, count, lab, patient
from tests.support.scoring import bundles, score
from tests.support.waiting import eventually
from tests.support.watching import ELEVATED, OLDER

SEPSIS = ["--model", "sepsis", "--outcome", "sepsis", "--outcome-is", "synthetic sepsis"]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """A bundle whose `elevated` flags a twentieth of a sick cohort."""
    with chdir(tmp_path_factory.mktemp("recalibrated")):
        table, _ = synthetic_counts(4000)
        run("recalibrate", table, *SEPSIS, "--flag", "elevated=5%", "--flag", "high=2%", "--out", "local")
        return load_bundle(Path("local").absolute())


def test_a_recalibration_is_judged_on_other_patients_and_mends_the_risks(local):
    found, line = json.loads((local.path / "metrics.json").read_text()), local.manifest.recalibration
    assert (found["rows"] + line.rows, found["training_overlap"]) == (4000, 0)
    assert found["observed_expected"] == pytest.approx(1, abs=0.15)
    assert local.manifest.threshold("elevated").flag_rate.value == pytest.approx(0.05, abs=0.02)
    old, [new] = score("sepsis", OLDER, count(SEPTIC)), scores(ndjson(OLDER, count(SEPTIC)), model=local.path)
    assert new["risk"] == pytest.approx(expit(line.intercept + line.slope * logit(old["risk"])), rel=1e-4)


def test_the_rows_of_a_recalibration_cannot_validate_it(local):
    assert validated(local.path.parent / "counts.csv", model=local.path)["training_overlap"] == pytest.approx(
        0.5, abs=0.05
    )
    run("models", "promote", local.path)
    with pytest.raises(InputError, match="does not count"):
        run("models", "attach", "report")


def test_too_few_events_make_no_bundle():
    with pytest.raises(InputError, match="too few events"):
        run("recalibrate", synthetic_counts(100)[0], *SEPSIS, "--out", "local")
    assert not Path("local").exists()


def test_a_running_server_takes_up_a_promotion_and_a_rollback_without_dropping_a_call(
    database, serve, ehr, local, monkeypatch
):
    monkeypatch.setattr(catalog, "EVERY_SECONDS", 0.05)
    ehr.holds(OLDER, count(SEPTIC))
    labcue, seen = serve(), []

    def keep_calling():
        while seen[-1:] != ["stop"]:
            [card] = shown(call(labcue, "sepsis", **ehr.access))
            seen.insert(0, card["detail"])

    with ThreadPoolExecutor(1) as thread:
        calls = thread.submit(keep_calling)
        try:
            assert eventually(lambda: seen)
            run("models", "promote", local.path)
            assert eventually(lambda: calls.done() or f"{local.manifest.version}, validated here" in seen[0])
            assert scores(ndjson(OLDER, count(SEPTIC)))[0]["version"] == local.manifest.version
            run("models", "rollback", "sepsis")
            assert eventually(
                lambda: calls.done() or f"{bundles()['sepsis'].manifest.version}. Not validated" in seen[0]
            )
        finally:
            seen.append("stop")
        calls.result()
    with pytest.raises(SettingsError, match="no promotion"):
        run("models", "rollback", "sepsis")


def test_a_card_that_says_validated_also_says_what_was_wrong(serve, ehr):
    validated(synthetic_counts()[0])
    run("models", "attach", "report")
    ehr.holds(OLDER, count(SEPTIC))
    [card] = shown(call(serve(), "sepsis", **ehr.access))
    assert re.search(
        r"validated here against the synthetic outcome \(.*750 patients, AUROC 0\.\d\d\), where its risks are too low",
        card["detail"],
    )
    run("models", "detach", "sepsis")
    assert "Not validated" in shown(call(serve(), "sepsis", **ehr.access))[0]["detail"]


def test_a_shadow_is_recorded_and_changes_no_card_or_alert(database, serve, ehr, watch, server, local):
    run("models", "shadow", local.path)
    ehr.holds(OLDER, count(**ELEVATED))
    [card] = shown(call(serve(), "sepsis", **ehr.access))
    assert bundles()["sepsis"].manifest.version in card["detail"]
    server.now = datetime.now(UTC) + timedelta(hours=1)
    watch.draw(NORMAL, **ELEVATED)
    assert watch.poll() == watch.poll() == [("elevated", "raised")]
    found = [json.loads(line) for line in run("models", "compare", "sepsis", "--format", "jsonl").stdout.splitlines()]
    assert [(one["source"], one["live"]["level"], one["shadow"]["version"]) for one in found] == [
        (source, "elevated", local.manifest.version) for source in ("hook", "poll")
    ]


def test_a_new_model_judges_new_results_and_withdraws_no_alert_of_the_old(watch, server, local):
    server.now = datetime.now(UTC) - timedelta(hours=1)
    server.put(OLDER | {"id": "p2"})
    watch.draw(NORMAL, **ELEVATED)
    assert watch.poll() == [("elevated", "raised")]
    run("models", "promote", local.path)
    watch.wait(hours=2)
    watch.draw(NORMAL, subject="p2", **ELEVATED)
    assert watch.poll() == [("elevated", "raised")]


@pytest.mark.parametrize("change", [{"status": "entered-in-error"}, {"status": "corrected"}])
def test_after_an_upgrade_only_its_own_result_withdraws_the_alert_of_the_earlier_model(watch, server, local, change):
    drawn = watch.draw(NORMAL, **ELEVATED)
    server.put(drawn[0] | {"status": "corrected"})
    assert watch.poll() == [("elevated", "raised")]
    watch.options["services"] = {"sepsis": {"bundle": local.path}}
    watch.wait(minutes=5)
    assert watch.poll() == [("elevated", "raised")]
    server.put(drawn[-1] | change | {"issued": server.now.isoformat()})
    assert watch.poll() == [("elevated", "withdrawn")]


def test_a_recalibration_flags_the_share_that_was_asked_for_with_its_markers():
    table, _ = synthetic_counts(
        4000, **{"crp [mg/L]": np.random.default_rng(1).lognormal(4, 1, 4000).clip(1, 600).round()}
    )
    run("recalibrate", table, *SEPSIS, "--flag", "elevated=6%", "--out", "local")
    stated = load_bundle(Path("local")).manifest.threshold("elevated").flag_rate
    [reported] = [
        t for t in json.loads(Path("local/metrics.json").read_text())["thresholds"] if t["name"] == "elevated"
    ]
    assert stated.ci[0] < 0.06 < stated.ci[1]
    assert reported["flag_rate"] == pytest.approx(stated.value, abs=1e-4)


def test_the_hook_the_watcher_an_export_and_tables_give_the_same_risk(labcue, ehr, watch):
    ehr.holds(resources := [OLDER, watch.draw(), lab("creatinine", 1.4, hours=1)])
    shown(call(labcue, "sepsis", **ehr.access))
    shown(call(labcue, "kidney", **ehr.access))
    watch.poll()
    recorded = [
        json.loads(line)["assessment"] for line in run("cards", "--all", "--format", "jsonl").stdout.splitlines()
    ]
    by_hook = {line["model"]: line["risk"] for line in recorded}
    values, units = [*SEPTIC.values(), 1.4], re.findall(r"(\w+) \[(.*?)\]", f"{COUNT},creatinine [mg/dL]")
    wide = f"patient,time,age,sex,{COUNT},creatinine [mg/dL]\np1,{ago(hours=1)},74,m,{','.join(map(str, values))}"
    long = [f"p1,{ago(hours=1)},74,m,{name},{value},{unit}" for (name, unit), value in zip(units, values, strict=True)]
    tables = [
        written(wide, "wide.csv"),
        written("\n".join(["patient,time,age,sex,code,value,unit", *long]), "long.csv"),
    ]
    assert watch.alerts[0]["body"]["risk"] == by_hook["sepsis"]
    for source in (ndjson(resources), *tables):
        assert scores(source, "--at", NOW.isoformat())[0]["risk"] == by_hook["sepsis"]
    # The hook has asked for the diagnoses and found none. An export or a table without them leaves them unknown.
    none = ndjson(resources, {"resourceType": "Condition", "subject": {"reference": "Patient/p2"}}, patient(id="p2"))
    assert scores(none, "--at", NOW.isoformat(), model="kidney")[0]["risk"] == by_hook["kidney"]


@pytest.mark.slow
def test_the_docs_lead_from_a_sample_export_to_a_promoted_bundle():
    page = (ROOT / "docs/validation.md").read_text().partition("\n## On your own")[0]
    commands = [shlex.split(line, comments=True)[1:] for line in page.splitlines() if line.startswith("labcue ")]
    printed = [run(*command).stdout for command in commands]
    assert len(commands) >= 6
    assert re.search(r"sepsis +2\.0\+local\.\w+ .* AUROC", printed[-1])

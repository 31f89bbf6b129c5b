"""What users stored with a released version opens whole."""

import json
import shutil
from pathlib import Path

import psycopg
import pytest

from tests.support.commands import run, scores
from tests.support.hooks import call, topics
from tests.support.receiver import Receiver
from tests.support.resources import NOW

RELEASE = Path(__file__).parent / "793a1a1"
OWN_SERVICE = {"transfer": {"bundle": RELEASE / "transfer", "watch": True}}


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def holds(new, old):
    """Whether all that was printed then is printed now. There may be further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.fixture
def printed(database):
    """Fills the test's database from the release, and gives what the commands printed then."""
    kind = "sqlite" if database.startswith("sqlite") else "postgresql"
    if kind == "sqlite":
        shutil.copy(RELEASE / "labcue.sqlite", database.removeprefix("sqlite:///"))
    else:
        with psycopg.connect(database) as connection:
            connection.execute((RELEASE / "labcue.postgresql.sql").read_text())
    return json.loads((RELEASE / f"printed-{kind}.json").read_text())


@pytest.fixture
def resources():
    return lines((RELEASE / "patients.ndjson").read_text())


def test_the_alerts_cards_and_audit_trail_are_all_there(printed):
    for command, old in printed.items():
        assert old
        assert holds(lines(run(*command.split()).stdout), old), command


def test_the_promoted_bundle_stays_in_use_and_rolls_back(printed):
    promoted = json.loads((RELEASE / "recalibrated/manifest.json").read_text())["version"]
    assert scores(RELEASE / "patients.ndjson")[0]["version"] == promoted
    run("models", "rollback", "sepsis")
    assert scores(RELEASE / "patients.ndjson")[0]["version"] != promoted


def test_the_watcher_goes_on_with_the_same_alerts_and_delivers_what_was_left(printed, resources, watch, server):
    before = {alert["id"]: alert["status"] for alert in printed["alerts --all --format jsonl"]}
    server.put(resources)
    with Receiver().running() as receiver:
        watch.options = {"services": OWN_SERVICE, "notify": {"webhook": receiver.settings}}
        watch.wait(minutes=5)
        watch.poll()
    assert {str(alert["id"]): alert["status"] for alert in watch.alerts} == before
    assert sorted(e["event"] for e in receiver.events) == ["acknowledged", "raised", "raised", "raised"]


def test_an_override_still_quiets_its_card(printed, resources, serve, ehr):
    ehr.holds(resources)
    prefetch = ehr.prefetch(labcue := serve(), "kidney", patient="p3")
    assert topics(call(labcue, "kidney", context={"patientId": "p3"}, prefetch=prefetch)) == []
    assert topics(call(labcue, "kidney", user="Patient/p3", context={"patientId": "p3"}, prefetch=prefetch)) == ["ckd"]


def test_the_pages_show_the_stored_alerts_and_the_sweep(printed, serve):
    pages = serve(token="token", services=OWN_SERVICE)
    assert "AKI" in pages.get("/?token=token", follow_redirects=True).text
    assert "CKD" in pages.get("/follow-up").text
    assert [pages.get(f"/patients/{id}").status_code for id in ("p1", "p2", "p3")] == [200] * 3


@pytest.mark.parametrize(("folder", "name"), [("recalibrated", "sepsis"), ("transfer", "transfer")])
def test_a_bundle_gives_the_scores_that_it_gave(folder, name):
    def essence(found):
        keys = ("patient", "version", "status", "risk", "level", "inputs")
        return [{key: line[key] for key in keys} for line in found if line["model"] == name]

    old = essence(lines((RELEASE / "scores.jsonl").read_text()))
    assert any(line["risk"] for line in old)
    assert holds(essence(scores(RELEASE / "patients.ndjson", "--at", NOW.isoformat(), model=RELEASE / folder)), old)


def test_a_recalibrated_bundle_of_the_release_can_be_promoted_but_its_report_no_longer_counts():
    said = run("models", "promote", RELEASE / "recalibrated").output
    assert ("sepsis now uses" in said, "not validated here" in said) == (True, True)

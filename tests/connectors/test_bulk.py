import json
from pathlib import Path

import pytest

from labcue.connectors.fhir import bulk
from labcue.errors import FetchError, InputError, SettingsError
from tests.support.commands import run, scores
from tests.support.feed_server import FeedServer
from tests.support.resources import FAILURE, SEPTIC, count, patient

FILES = {"a": [patient(74)], "b": count(SEPTIC), "problems": [FAILURE]}


def lines(name):
    return "".join(json.dumps(resource) + "\n" for resource in FILES[name])


@pytest.fixture
def exporter(server, monkeypatch):
    """Its manifest has two pages, after one poll that has to wait. `answers` overrides a path."""
    monkeypatch.setattr(bulk, "FIRST_POLL", 0)
    monkeypatch.setattr(bulk, "ATTEMPTS", 2)
    monkeypatch.setenv("LABCUE_FHIR", json.dumps({"url": server.url, "auth": {"token": "secret"}}))
    server.answers, server.page = {}, {"output": [{"type": "Observation", "url": f"{server.url}/b", "count": 5}]}

    def answer(request):
        first = {
            "output": [{"type": "Patient", "url": f"{server.url}/a"}],
            "link": [{"relation": "next", "url": "more"}],
        }
        if request.path.endswith("$export"):
            return 202, {"content-location": f"{server.url}/job"}, ""
        if request.path == "job" and len(server.requests) == 2:
            return 202, {"x-progress": "half"}, ""
        known = {"job": first, "more": server.page} | {name: lines(name) for name in FILES}
        return server.answers.get(request.path) or (200, {}, known[request.path])

    server.interfere = answer
    return server


def paths(server):
    return [f"{request.method} {request.path}" for request in server.requests]


def test_an_export_is_started_polled_fetched_and_deleted(exporter):
    run("export", "--out", "out", "--group", "ward5")
    assert paths(exporter) == [
        "GET Group/ward5/$export",
        "GET job",
        "GET job",
        "GET more",
        "GET a",
        "GET b",
        "DELETE job",
    ]
    assert exporter.requests[0].headers["prefer"] == "respond-async, handling=lenient"
    assert [line["level"] for line in scores("out")] == ["high"]


@pytest.mark.parametrize("answer", [(503, {}, ""), (200, {}, lines("b")[:-30]), (200, {}, lines("a"))])
def test_an_export_that_failed_is_not_read_and_goes_on_where_it_stopped(exporter, answer):
    exporter.answers["b"] = answer
    with pytest.raises(FetchError):
        run("export", "--out", "out")
    with pytest.raises(InputError, match="part of an export"):
        scores("out")
    with pytest.raises(SettingsError, match="another export"):
        run("export", "--out", "out", "--group", "g")
    exporter.answers.clear()
    run("export", "--out", "out")
    assert [paths(exporter).count(f"GET {path}") for path in ("Patient/$export", "a")] == [1, 1]
    assert [line["level"] for line in scores("out")] == ["high"]


@pytest.mark.parametrize("key", ["error", "outcome"])
def test_errors_that_the_server_reports_must_be_accepted(exporter, key):
    exporter.page[key] = [{"url": f"{exporter.url}/problems"}]
    with pytest.raises(FetchError, match="data may be missing"):
        run("export", "--out", "out")
    run("export", "--out", "out", "--accept-errors")
    assert len(scores("out")) == 1


def test_the_token_goes_to_no_other_origin(exporter):
    with FeedServer().running() as other:
        other.interfere = lambda request: (200, {}, lines("b"))
        exporter.answers["b"] = (302, {"location": f"{other.url}/b"}, "")
        run("export", "--out", "redirected")
        exporter.page["output"][0]["url"] = f"{other.url}/b"
        with pytest.raises(FetchError, match="another origin"):
            run("export", "--out", "out")
        exporter.page["requiresAccessToken"] = False
        run("export", "--out", "out")
        assert ["authorization" in request.headers for request in other.requests] == [False, False]


def test_a_folder_with_other_files_is_left_alone(exporter):
    Path("out").mkdir()
    Path("out/notes.txt").touch()
    with pytest.raises(SettingsError, match="already there"):
        run("export", "--out", "out")


def test_a_server_that_refuses_locations_is_asked_again_without_them(exporter):
    usual = exporter.interfere
    exporter.interfere = lambda r: (400, {}, FAILURE) if "Location" in r.query.get("_type", [""])[0] else usual(r)
    run("export", "--out", "out", "--group", "ward5")
    assert [line["level"] for line in scores("out")] == ["high"]


def test_a_job_that_has_failed_is_started_anew(exporter):
    exporter.answers["job"] = 500, {}, FAILURE
    with pytest.raises(FetchError, match="starts anew"):
        run("export", "--out", "out")
    exporter.answers.clear()
    run("export", "--out", "out")
    assert paths(exporter).count("GET Patient/$export") == 2


def test_a_listed_host_gets_the_token_for_its_files(exporter, monkeypatch):
    with FeedServer().running() as files:
        files.interfere = lambda request: (200, {}, lines("b"))
        exporter.page["output"][0]["url"] = f"{files.url}/b"
        fhir = {"url": exporter.url, "auth": {"token": "secret"}, "export_origins": [files.url]}
        monkeypatch.setenv("LABCUE_FHIR", json.dumps(fhir))
        run("export", "--out", "out")
    assert files.requests[0].headers["authorization"] == "Bearer secret"


def test_check_starts_an_export_only_when_asked_and_cancels_it(exporter):
    def export_step(*options):
        found = json.loads(run("check", exporter.url, "--model", "labs", "--format", "json", *options).stdout)
        return next(step for step in found["connection"] if step["name"] == "export")

    answer = exporter.interfere
    exporter.interfere = lambda r: answer(r) if r.path == "job" or r.path == "Group/ward5/$export" else None
    assert (export_step()["is_ok"], "GET job" in paths(exporter)) == (False, False)
    assert (export_step("--export", "ward5")["is_ok"], "DELETE job" in paths(exporter)) == (True, True)
    assert "only a Group" in export_step("--export", "all")["note"]

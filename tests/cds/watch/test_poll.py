"""How a feed loses results, and that none is lost."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from joserfc.jwk import KeySet

from labcue.cds.database import feed_log
from tests.support import outside
from tests.support.resources import NORMAL, NOW, SEPTIC, ago, bundle, count, encounter, lab
from tests.support.watching import OLDER

RAISED = [("high", "raised")]


def is_feed(request):
    return "_lastUpdated" in request.query


def test_five_results_with_one_stamp_two_to_a_page_are_each_handled_once(watch, server):
    server.page_size = 2
    watch.draw()
    assert watch.poll() == watch.poll() == RAISED
    assert sum(watch.status.tallies.values()) == 5


def test_a_result_that_lands_during_a_poll_is_found_by_the_next(watch, server):
    def land(request):
        if request.path == "Patient/p1" and not server.now > NOW:
            watch.wait(seconds=1)
            watch.draw(subject="p2")

    server.put(OLDER | {"id": "p2"})
    watch.draw(NORMAL)
    server.interfere = land
    watch.poll()
    assert watch.poll() == RAISED


@pytest.mark.parametrize("skew", [0, -180, 180])
def test_a_late_commit_is_found_whatever_our_own_clock_says(watch, server, skew):
    watch.skew = timedelta(minutes=skew)
    server.put(OLDER | {"id": "p2"})
    watch.draw(late=timedelta(minutes=2))
    watch.wait(minutes=1)
    watch.draw(NORMAL, subject="p2")
    assert watch.poll() == []
    watch.wait(minutes=2)
    assert watch.poll() == RAISED


def test_a_result_that_slips_between_two_pages_is_found(watch, server):
    server.page_size, earlier = 5, NOW - timedelta(hours=1)
    server.put(OLDER | {"id": "p2"})
    server.put(others := count(subject="p2"), at=earlier)
    server.put(count(SEPTIC), at=earlier + timedelta(minutes=1))

    def edit(request):
        if "_offset" in request.query and is_feed(request) and others:
            server.put(others)
            others.clear()

    server.interfere = edit
    assert watch.poll() == RAISED


def test_a_chart_that_lags_behind_the_feed_is_read_again(watch, server):
    watch.draw()
    server.interfere = lambda r: (
        (200, {}, bundle(type="searchset")) if r.path == "Observation" and not is_feed(r) else None
    )
    assert watch.poll() == []
    server.interfere = lambda request: None
    assert watch.poll() == RAISED


def test_a_result_stamped_in_the_future_does_not_move_the_cursor_there(watch, server):
    server.interfere = lambda r: (
        (200, {}, bundle(lab("wbc", 7, meta={"lastUpdated": ago(-300)}), type="searchset")) if is_feed(r) else None
    )
    watch.poll()
    assert watch.state.cursor <= NOW


@pytest.mark.parametrize("answer", [(400, {}, {}), (503, {}, ""), (200, {}, "<html>Sign in</html>")])
def test_a_failed_feed_shows_as_failed_and_moves_no_cursor(watch, server, answer):
    watch.draw(NORMAL)
    watch.poll()
    before, server.page_size = watch.state.cursor, 2
    watch.wait(minutes=30)
    watch.draw()
    server.interfere = lambda request: answer if is_feed(request) and "_offset" in request.query else None
    assert "the feed failed" in watch.once()[0]
    assert (watch.state.cursor, "The last poll failed" in watch.status.problems[0]) == (before, True)
    server.interfere = lambda request: None
    assert (watch.poll(), watch.status.problems) == (RAISED, [])


def test_a_chart_that_cannot_be_read_holds_up_no_other_and_is_retried_and_shown(database, watch, server):
    server.put(OLDER | {"id": "p2"})
    watch.draw()
    watch.draw(subject="p2")
    server.interfere = lambda request: (403, {}, {}) if request.path == "Patient/p1" else None
    assert "stay queued: 1" in watch.once()[0]
    assert [alert["patient"] for alert in watch.alerts] == ["p2"]
    assert "Patient p1 could not be read whole: patient: the server answered 403" in outside.labcue("alerts").stderr
    server.interfere = lambda request: None
    watch.wait(days=2)
    assert (watch.poll(), watch.query(feed_log.unreadable)) == (RAISED * 2, [])


@pytest.mark.parametrize(("status", "is_retried"), [(404, False), (500, True)])
def test_without_diagnoses_an_alert_is_raised_and_says_so(watch, server, status, is_retried):
    watch.draw()
    server.interfere = lambda request: (status, {}, {}) if request.path == "Condition" else None
    assert bool(watch.once()) is is_retried
    assert "Diagnoses were not available" in watch.alerts[0]["body"]["detail"]


def test_retry_after_is_kept_by_every_request_and_concurrency_is_bounded(watch, server):
    watch.options, server.delay = {"watch": {"concurrency": 3}}, 0.005
    for n in range(12):
        server.put(OLDER | {"id": f"q{n}"})
        watch.draw(NORMAL, subject=f"q{n}")
    watch.poll()
    assert server.busiest == 3
    server.requests.clear()
    server.interfere = lambda request: (429, {"retry-after": "900"}, {})
    assert ("asked for a pause" in watch.once()[0], len(server.requests)) == (True, 1)


@pytest.mark.parametrize("census", ["Group/g", "List/l", "encounters", "file"])
def test_a_server_that_refuses_a_search_without_a_patient_is_polled_over_a_census(watch, server, tmp_path, census):
    p1, p2 = ({"reference": f"Patient/{id}"} for id in ("p1", "p2"))
    server.put(OLDER | {"id": "p2"}, encounter("IMP", ago(1)), encounter("IMP", ago(9), ago(8), subject="p2"))
    server.put({"resourceType": "Group", "id": "g", "member": [{"entity": p1}, {"entity": p2, "inactive": True}]})
    server.put({"resourceType": "List", "id": "l", "entry": [{"item": p1}, {"item": p2, "deleted": True}]})
    (tmp_path / "ids.txt").write_text("\ufeff# ward 5\r\n Patient/p1 \r\n\r\n", "utf-8")
    server.interfere = lambda r: (
        (400, {}, {}) if r.path == "Observation" and ("patient" not in r.query or is_feed(r)) else None
    )
    watch.draw(subject="p2")
    assert "set watch.census" in watch.once()[0]
    watch.options = {"watch": {"census_file": tmp_path / "ids.txt"} if census == "file" else {"census": census}}
    results = watch.draw()
    assert watch.poll() == watch.poll() == RAISED
    server.put(results[0] | {"status": "entered-in-error"})
    assert watch.poll() == [("high", "withdrawn")]


def test_a_result_that_comes_after_its_patient_has_left_the_census_is_found(watch, server, tmp_path):
    watch.options = {"watch": {"census_file": (ids := tmp_path / "ids.txt")}}
    ids.write_text("p1")
    watch.poll()
    ids.write_text("p2")
    watch.wait(hours=5)
    watch.draw()
    assert watch.poll() == RAISED


@pytest.mark.parametrize(("text", "cause"), [("", "empty"), ("p1\np2,Jane Roe", "line 2")])
def test_an_empty_or_broken_census_is_a_failed_feed(watch, tmp_path, text, cause):
    (tmp_path / "ids.txt").write_text(text)
    watch.options = {"watch": {"census_file": tmp_path / "ids.txt"}}
    assert cause in watch.once()[0]


@pytest.mark.parametrize("algorithm", ["RS384", "ES384"])
def test_smart_backend_services_with_a_key_of_our_making(watch, server, tmp_path, algorithm):
    assert outside.labcue("keys", "--out", "keys", "--algorithm", algorithm).returncode == 0
    jwks = json.loads((tmp_path / "keys/jwks.json").read_text())
    assert ("d" in jwks["keys"][0], (tmp_path / "keys/private-key.pem").stat().st_mode & 0o777) == (False, 0o600)
    assert outside.labcue("keys", "--out", "keys").returncode == 2
    server.keys = KeySet.import_key_set(jwks)
    watch.options = {"fhir": {"auth": {"client_id": "labcue", "key": "keys/private-key.pem"}}}
    server.interfere = lambda request: server.tokens.clear() if len(server.requests) == 8 else None
    watch.draw()
    assert watch.poll() == RAISED
    (first, form), (second, _) = server.assertions
    assert (first.header["alg"], form["grant_type"], form["scope"]) == (
        algorithm,
        "client_credentials",
        "system/*.read",
    )
    assert [first.claims[name] for name in ("iss", "sub", "aud")] == ["labcue", "labcue", f"{server.url}/token"]
    assert 0 < first.claims["exp"] - NOW.timestamp() <= 300
    assert first.claims["jti"] != second.claims["jti"]


@pytest.mark.parametrize(
    ("auth", "header"),
    [({"token": "t0ken"}, "Bearer t0ken"), ({"username": "a", "password": "b"}, "Basic YTpi"), (None, None)],
)
def test_plain_credentials_go_with_every_request(watch, server, auth, header):
    watch.options = {"fhir": {"auth": auth}}
    watch.draw()
    watch.poll()
    assert {request.headers.get("authorization") for request in server.requests} == {header}


def test_two_variables_are_enough_for_watch_and_alerts(database, server, monkeypatch):
    server.clock = lambda: datetime.now(UTC)
    drawn = server.clock().isoformat()
    server.put([result | {"effectiveDateTime": drawn} for result in count(SEPTIC)])
    monkeypatch.setenv("LABCUE_FHIR__URL", server.url)
    run = outside.labcue("watch", "--once")
    assert (run.returncode, "p1" in run.stderr) == (0, False)
    line = json.loads(outside.labcue("alerts", "--format", "jsonl").stdout)
    assert [line[key] for key in ("patient", "service", "level", "status")] == ["p1", "sepsis", "high", "raised"]
    server.interfere = lambda request: (400, {}, {})
    assert outside.labcue("watch", "--once").returncode == 6
    assert "The last poll failed" in outside.labcue("alerts").stderr

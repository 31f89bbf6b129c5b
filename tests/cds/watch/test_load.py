"""What keeps the watcher cheap and prompt in a large hospital. benchmarks/hospital.py measures it."""

import hashlib
import time
from datetime import timedelta
from importlib.resources import files
from pathlib import Path

import pytest
from sqlalchemy import func, select

from labcue.cds.database import feed_log, purging, schema
from tests.support.resources import NOW, ago, bundle, encounter, lab
from tests.support.waiting import eventually
from tests.support.watching import OLDER

IDS = [f"c{n}" for n in range(36)]


def searches(server):
    found = [r for r in server.requests if r.path == "Observation" and "patient" in r.query and "code" in r.query]
    server.requests.clear()
    return found


@pytest.fixture
def census(watch, server):
    for id in IDS:
        server.put(OLDER | {"id": id}, lab("potassium", 4, subject=id), at=NOW - timedelta(hours=2))
    Path("census.txt").write_text("\n".join(IDS))
    watch.options["watch"] = {"census_file": "census.txt"}


@pytest.mark.parametrize("shares", [True, False])
@pytest.mark.parametrize("vendor", [None, "epic", "oracle"])
def test_later_rounds_of_a_census_ask_for_changes_and_share_searches_only_where_that_works(
    census, watch, server, shares, vendor
):
    async def rounds(watcher):
        await watcher.once()
        watch.wait(seconds=30)
        searches(server)
        for id in (IDS[0], IDS[-1]):
            watch.send("potassium", 7.1, late=timedelta(hours=20), subject=id)
        await watcher.poll()
        made = searches(server)
        await watcher.once()
        return made

    server.shares_searches, watch.options["site"] = shares, {"vendor": vendor}
    made = watch.run(rounds)
    narrow = [r for r in made if ("issued" if vendor == "epic" else "_lastUpdated") in r.query]
    assert (len(made), sorted(alert["patient"] for alert in watch.alerts)) == (3 if shares else 36, ["c0", "c35"])
    assert len(narrow) >= len(made) // 3
    assert {"date" in request.query for request in narrow} == {vendor != "oracle"}


def test_a_server_that_stops_taking_lists_of_patients_hides_no_result(census, watch, server):
    async def rounds(watcher):
        await watcher.once()
        server.shares_searches = False
        watch.send("potassium", 7.1, subject=IDS[-1])
        for _ in range(2):
            watch.wait(minutes=15)
            await watcher.once()

    server.shares_searches = True
    watch.run(rounds)
    assert [alert["patient"] for alert in watch.alerts] == [IDS[-1]]


def test_a_result_that_was_filed_late_is_awaited_in_a_chart_that_lags(watch, server):
    watch.send("creatinine", 3.0)
    assert watch.poll() == []
    watch.wait(minutes=5)
    server.put(lab("creatinine", 1.0, days=5))
    server.interfere = lambda r: (200, {}, bundle(type="searchset")) if "patient" in r.query else None
    watch.once()
    server.interfere = lambda request: None
    assert watch.poll() == [("stage 3", "raised")]


def test_a_late_commit_within_the_overlap_is_found_though_most_polls_go_back_less(watch, server):
    async def polls(watcher):
        await watcher.once()
        server.put(lab("potassium", 7.1), late=timedelta(minutes=9))
        for _ in range(24):
            watch.wait(seconds=30)
            watch.send("sodium", 140)
            await watcher.once()

    watch.run(polls)
    assert len(watch.alerts) == 1


def test_a_back_fill_of_old_results_costs_no_chart_read(watch, server):
    server.put([lab("potassium", 7.5, days=days, subject=id) for id in IDS for days in (40, 400)])
    watch.draw()
    assert watch.poll() == [("high", "raised")]
    assert [r.path for r in server.requests if r.path.startswith("Patient/")] == ["Patient/p1"]


def test_a_fresh_result_is_read_before_those_that_were_filed_late(watch, server):
    server.put([[OLDER | {"id": id}, lab("sodium", 140, days=5, subject=id)] for id in IDS])
    watch.draw()
    watch.poll()
    assert next(r.path for r in server.requests if r.path.startswith("Patient/")) == "Patient/p1"


def test_a_baseline_that_is_filed_late_still_shows_an_injury(watch, server):
    watch.send("creatinine", 3.0)
    assert watch.poll() == []
    watch.wait(minutes=5)
    server.put(lab("creatinine", 1.0, days=100))
    assert watch.poll() == [("stage 3", "raised")]


def test_a_ward_is_read_once_for_all_its_patients(watch, server):
    async def one_by_one(watcher):
        for id in IDS[:3]:
            server.put(OLDER | {"id": id}, encounter("IMP", ago(1), subject=id, location=places))
            watch.send("potassium", 7.1, subject=id)
            await watcher.once()

    places = [{"location": {"reference": "Location/w"}}]
    server.put({"resourceType": "Location", "id": "w", "name": "4 North"})
    watch.run(one_by_one)
    assert ([r.path for r in server.requests].count("Location/w"), len(watch.alerts)) == (1, 3)


def test_work_that_was_queued_before_the_clock_stepped_back_does_not_wait_for_it(watch, server, serve):
    watch.send("potassium", 7.1)
    watch.run(lambda watcher: watcher.poll())
    watch.query(lambda db: feed_log.hold_lease(db, "killed", NOW, NOW + timedelta(seconds=30)))
    watch.skew = -timedelta(minutes=8)
    assert "stepped back" in watch.status.problems[0]
    serve(watches=True, clock=watch.clock, fhir={"url": server.url})
    assert eventually(lambda: watch.alerts)


def test_a_site_caps_the_rate_of_requests(watch, server):
    watch.options["fhir"] = {"requests_per_second": 20}
    watch.draw()
    began = time.monotonic()
    watch.poll()
    assert time.monotonic() - began >= (len(server.requests) - 1) / 20


def test_old_rows_go_in_several_transactions(database, watch):
    async def purge(watcher):
        async def run(work):
            sizes.append(await watcher.store.run(work))
            return sizes[-1]

        return await purging.purge(run, purging.old_alerts(NOW, []))

    sizes, rows = [], [{"time": NOW + timedelta(days=day), "action": "a", "detail": {}} for day in range(-100, 5)]
    watch.query(lambda db: db.execute(schema.audit.insert(), rows))
    assert (watch.run(purge), max(sizes) < 100) == (100, True)
    assert watch.query(lambda db: db.scalar(select(func.count()).select_from(schema.audit))) == 5


def test_the_dictionary_that_stored_calls_depend_on_never_changes():
    words = (files("labcue.services") / "usual-words-1.txt").read_bytes()
    assert hashlib.sha256(words).hexdigest()[:16] == "70b841616541f24b"

"""A ward's everyday jobs on the pages: in Chromium, with Medplum's server and oidc-provider."""

import re
from pathlib import Path

import httpx2
from playwright.sync_api import expect

from labcue.cds.database import list_log
from tests.support.resources import NORMAL, encounter
from tests.support.ward import location

PHONE = {"width": 390, "height": 760}
RANGE = [{"low": {"value": 60, "unit": "umol/L"}, "high": {"value": 110, "unit": "umol/L"}}]


def test_the_patients_page_is_one_chart_as_of_now(ward, browser_page):
    ward.admit("p1", "4 North")
    ward.send("p1", "creatinine", 80, "umol/L", minutes=24 * 60, referenceRange=RANGE)
    risen = ward.send("p1", "creatinine", 300, "umol/L", minutes=60, referenceRange=RANGE)
    wrong = [ward.send("p1", "procalcitonin", 14, minutes=60), risen]
    ward.send("p1", "potassium", 6.9, minutes=60)
    ward.send("p1", "sodium", 140, "furlongs")
    last_year = ward.server.clock().date().replace(day=3, year=ward.server.clock().year - 1)
    ward.send("p1", "uacr", 12, effectiveDateTime=last_year.isoformat())
    ward.watch.poll()
    ward.start()
    page = ward.open(browser_page, "/patients/p1")
    expect(page.locator("#cards h3").first).to_contain_text("Potassium 6.9")
    expect(page.locator("#cards h3", has_text="Potassium 6.9")).to_have_count(1)
    expect(page.locator("#cards")).to_contain_text("The baseline is 80 µmol/L, drawn")
    expect(page.locator("#set-aside")).to_contain_text("furlongs")
    expect(page.locator("#trend-UACR .quiet").first).to_have_text(f"3 {last_year:%b %Y}")
    trend = page.locator("#trend-Creatinine")
    assert [trend.locator(mark).count() for mark in ("rect.range", "circle.alerted")] == [1, 1]
    trend.get_by_text("All 2 values").click()
    expect(trend.get_by_role("row").first).to_contain_text("300range 60–110 alert")
    assert not re.search(r"\b(mcv|wbc|\w+_\w+)\b|: missing", page.locator("main").inner_text())

    # The watcher does not poll again, and the page is not loaded again.
    ward.send("p1", "potassium", 4.1)
    ward.server.put(*(result | {"status": "entered-in-error"} for result in wrong))
    expect(page.locator("#cards")).not_to_contain_text(re.compile("Potassium 6.9|AKI"))
    expect(page.locator("#alerts")).to_contain_text("The lab has retracted a result")
    expect(page.locator("#trend-Procalcitonin")).to_have_count(0)
    expect(page.locator("#trend-eGFR figcaption")).to_contain_text("88")


def test_an_override_shows_on_the_patients_page_with_its_reason(ward, browser_page):
    ward.admit("p1")
    ward.send("p1", "potassium", 6.9)
    ward.start()
    access = {"fhirServer": ward.server.url, "fhirAuthorization": {"access_token": "t"}}
    call = {"hook": "patient-view", "hookInstance": "1", "context": {"patientId": "p1", "userId": "Practitioner/7"}}
    with httpx2.Client(base_url=f"{ward.url}/cds-services", trust_env=False) as ehr:
        [card] = ehr.post("/labs", json=call | access).json()["cards"]
        reply = {"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": ward.ago(seconds=0)}
        why = {"overrideReason": {"reason": {"code": "wrong-data"}, "userComment": "Drip arm"}}
        ehr.post("/labs/feedback", json={"feedback": [reply | why]}).raise_for_status()
    page = ward.open(browser_page, "/patients/p1")
    expect(page.locator("#replies")).to_contain_text("by Practitioner/7: The data are wrong (Drip arm)")


def test_the_lists_say_where_to_go_with_the_most_urgent_first(ward, browser_page, monkeypatch):
    monkeypatch.setattr(list_log, "PAGE", 2)
    numbers = [{"system": "http://hl7.org/fhir/sid/us-ssn", "value": "999"}, {"system": "urn:ours", "value": "00417"}]
    for id, creatinine in {"stage3": 3.3, "stage2": 2.1, "stage1": 1.6}.items():
        ward.admit(id, "4 North", identifier=numbers)
        ward.send(id, "creatinine", 1.0, minutes=24 * 60)
        ward.send(id, "creatinine", creatinine)
        ward.watch.poll()
    for id, unit in {"home": None, "south": "5 South"}.items():
        ward.admit(id, unit)
        ward.send(id, "potassium", 7.1)
        ward.watch.poll()
    ward.server.put(encounter("AMB", ward.ago(hours=2), subject="home"))
    ward.send("home", "sodium", 140)
    for name, value in NORMAL.items():
        ward.send("stage3", name, value, effectiveDateTime=ward.ago(minutes=5)[:16] + ":00Z")
    ward.watch.poll()
    Path("group.txt").write_text("stage1\nstage2\nstage3")
    ward.watch.options["sweep"] = {"patients_file": "group.txt"}
    assert ward.watch.run(lambda watcher: watcher.sweep.run(anew=True)) == 0
    ward.start()

    page = ward.open(browser_page)
    names = page.locator("main .name")
    expect(names).to_have_text(["Name south", "Name home"])
    page.get_by_label("Unit").select_option("4 North")
    page.get_by_role("button", name="Filter").click()
    expect(names).to_have_text(["Name stage3", "Name stage2"])
    expect(page.locator("#unseen li").first).to_contain_text(re.compile(r"4 North, Room 12, B\s+MRN 00417"))
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_text(["Name stage1"])
    page.goto(f"{ward.url}/?unit=Not in hospital")
    expect(names).to_have_text(["Name home"])
    page.get_by_role("link", name="Follow-up").click()
    expect(names).to_have_text(["Name stage3", "Name stage2"])


def test_a_wall_has_the_patients_of_its_bays_and_one_who_is_at_a_scan(ward, browser_page):
    ward.pages["walls"] = {"north": {"unit": "4 north"}, "typo": {"unit": "4 Nort"}}
    ward.admit("bay", "Bay 2")
    ward.server.put(location("north", "4 North", "wa"), location("Bay2", "Bay 2", "wa", "north"))
    ward.admit("scan")
    places = [
        {"location": {"display": "Radiology"}},
        {"location": {"reference": "Location/north"}, "status": "reserved"},
    ]
    ward.server.put(encounter("IMP", ward.ago(days=1), subject="scan", location=places))
    for id in ("bay", "scan"):
        ward.send(id, "potassium", 7.1)
    ward.watch.poll()
    ward.start()
    expect(ward.open(browser_page, "/walls/north").locator("#unseen li")).to_have_count(2)
    expect(ward.open(browser_page, "/walls/typo").locator("#status")).to_contain_text("No patient has been seen")


def test_on_a_phone_news_stays_in_view_and_a_half_written_dismissal_survives(ward, browser_page):
    for n in range(6):
        ward.admit(f"p{n}", "4 North")
        ward.send(f"p{n}", "potassium", 7.1)
    ward.watch.poll()
    ward.start()
    browser_page.set_viewport_size(PHONE)
    page = ward.open(browser_page)
    row = page.locator(f"#{page.locator('#unseen li').last.get_attribute('id')}")
    row.get_by_text("Dismiss", exact=True).click()
    row.get_by_label("Reason").select_option("treated")
    row.get_by_label("Comment").press_sequentially("Insulin giv")

    ward.admit("new", "4 North")
    ward.send("new", "sodium", 114)
    ward.watch.poll()
    expect(page.locator("#newest")).to_contain_text("Name new")
    expect(page.locator("#newest")).to_be_in_viewport()
    expect(page.locator("#unseen li")).to_have_count(7)
    ward.stop()
    expect(page.get_by_role("alert")).to_contain_text("out of date")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    ward.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.keyboard.type("en")
    page.keyboard.press("Enter")
    expect(page.locator("#ended")).to_contain_text("Already being treated (Insulin given)")

    # The second click must not fall on the row that moves up.
    page.wait_for_timeout(1000)
    page.get_by_role("button", name="Acknowledge").first.dblclick(delay=150)
    expect(page.locator("#acknowledged li")).to_have_count(1)
    page.wait_for_timeout(1000)
    assert [entry["action"] for entry in ward.audit if "alert" in entry] == ["dismiss", "acknowledge"]
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_page_that_opened_in_a_database_outage_recovers_by_itself(ward, browser_page):
    ward.admit("p1", "4 North")
    ward.send("p1", "potassium", 7.1)
    ward.watch.poll()
    ward.start()
    expect(ward.open(browser_page).locator("#unseen")).to_contain_text("Name p1")
    ward.watch.query(lambda db: db.exec_driver_sql("ALTER TABLE sessions RENAME TO away"))
    browser_page.reload()
    expect(browser_page.get_by_role("alert")).to_contain_text("The database is down")
    ward.watch.query(lambda db: db.exec_driver_sql("ALTER TABLE away RENAME TO sessions"))
    expect(browser_page.locator("#unseen")).to_contain_text("Name p1")

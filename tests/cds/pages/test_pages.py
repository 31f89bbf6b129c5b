import re

import httpx2
import pytest
from playwright.sync_api import expect

from labcue.cds.database import alert_log
from tests.support.hooks import call, shown
from tests.support.resources import NORMAL, NOW, ago, ckd, count, encounter, lab
from tests.support.watching import ELEVATED, OLDER

TOKEN = "the-printed-token"
MARKUP = "<script>alert(1)</script> [x](javascript:x)"


@pytest.fixture
def pages(serve, watch):
    """Signed in."""
    client = serve(token=TOKEN, clock=watch.clock, fhir={"url": watch.server.url}, pages={"idle_minutes": 780})
    client.get(f"/?token={TOKEN}")
    return client


@pytest.fixture
def page(browser_page, pages):
    def open_():
        browser_page.goto(f"{pages.base_url}/?token={TOKEN}")
        return browser_page

    return open_


def answer(pages, alert, **fields):
    csrf = re.search(r'name="csrf" value="(.+?)"', pages.get("/").text)[1]
    form = {"csrf": csrf, "rank": alert["rank"], "revision": alert["revision"], "action": "acknowledge"} | fields
    return pages.post(f"/alerts/{alert['id']}", data=form)


def on_ward(name, subject):
    return encounter("IMP", ago(1), subject=subject, location=[{"location": {"display": name}}])


@pytest.mark.parametrize("path", ["/", "/follow-up", "/patients/p1", "/?token=wrong", "/?token="])
def test_no_page_opens_without_a_sign_in(pages, watch, path):
    watch.draw()
    watch.poll()
    response = httpx2.get(f"{pages.base_url}{path}", trust_env=False)
    assert (response.status_code, "WBC" in response.text) == (401, False)


def test_without_a_way_to_sign_in_there_are_no_pages(labcue):
    assert labcue.get("/").status_code == 404


def test_a_session_ends_after_a_shift(pages, watch):
    assert pages.get("/").status_code == 200
    watch.wait(hours=14)
    assert pages.get("/").status_code == 401


def test_every_view_and_action_is_audited(database, pages, watch):
    watch.draw()
    watch.poll()
    pages.get(f"/alerts/{watch.alerts[0]['id']}", follow_redirects=True)
    answer(pages, watch.alerts[0], action="dismiss", reason="treated")
    trail = watch.query(lambda db: alert_log.audit_trail(db, 10))[::-1]
    assert [(entry["action"], entry["user"], entry.get("patients")) for entry in trail] == [
        ("sign-in", "local", None),
        ("view-patient", "local", ["p1"]),
        ("view-worklist", "local", ["p1"]),
        ("dismiss", "local", ["p1"]),
    ]


def test_a_refresh_is_audited_only_for_its_new_patients(pages, watch):
    def views():
        pages.get("/", headers={"X-Refresh": "idle"})
        return [entry["patients"] for entry in watch.query(lambda db: alert_log.audit_trail(db, 10))[:-1]]

    assert views() == []
    watch.draw()
    watch.poll()
    assert views() == views() == [["p1"]]


def test_an_answer_that_is_sent_twice_is_one_answer(pages, watch):
    watch.draw()
    watch.poll()
    [seen] = watch.alerts
    assert ["stale" in answer(pages, seen, action="dismiss", reason="treated").headers["location"] for _ in "12"] == [
        False
    ] * 2
    assert [event["event"] for event in watch.alerts[0]["history"]] == ["raised", "dismissed"]


def test_signing_out_in_a_database_outage_still_signs_the_browser_out(pages, watch):
    watch.query(lambda db: db.exec_driver_sql("ALTER TABLE sessions RENAME TO away"))
    assert "signed out" in pages.post("/sign-out").text
    watch.query(lambda db: db.exec_driver_sql("ALTER TABLE away RENAME TO sessions"))
    assert pages.get("/").status_code == 401


def test_a_chart_that_cannot_be_read_shows_its_alerts_and_no_old_card(pages, watch, server):
    watch.draw()
    watch.poll()
    server.interfere = lambda request: (403, {}, {})
    text = pages.get("/patients/p1").text
    assert ("could not be read" in text, "Open alerts" in text, '"card ' in text) == (True, True, False)


@pytest.mark.parametrize(("fields", "status"), [({"csrf": "guess"}, 403), ({"action": "dismiss"}, 400)])
def test_an_answer_from_another_site_or_without_a_reason_changes_nothing(pages, watch, fields, status):
    watch.draw()
    watch.poll()
    assert (answer(pages, watch.alerts[0], **fields).status_code, watch.alerts[0]["status"]) == (status, "raised")


def test_an_answer_to_a_level_that_has_since_risen_is_not_taken(pages, watch):
    watch.draw(NORMAL | ELEVATED)
    watch.poll()
    [seen] = watch.alerts
    watch.wait(hours=1)
    watch.draw()
    watch.poll()
    assert "your answer was not taken" in pages.get(answer(pages, seen).headers["location"]).text
    assert watch.alerts[0]["status"] == "escalated"


def test_a_dismissal_is_not_taken_for_a_repeat_that_came_after_the_page_was_drawn(pages, watch):
    watch.send("potassium", 7.0)
    watch.poll()
    [seen] = watch.alerts
    watch.wait(hours=1)
    watch.send("potassium", 7.2)
    watch.poll()
    answer(pages, seen, action="dismiss", reason="treated")
    assert watch.alerts[0]["status"] == "raised"
    assert "Later: Potassium 7.2" in pages.get("/").text


def test_markup_in_a_chart_or_a_comment_stays_text(pages, watch, server):
    server.put(OLDER | {"name": [{"text": MARKUP}]}, on_ward(MARKUP, "p1"), lab("crp", 5, MARKUP))
    watch.draw()
    watch.poll()
    answer(pages, watch.alerts[0], action="dismiss", reason="treated", comment=MARKUP)
    for text in (pages.get("/", params={"unit": MARKUP}).text, pages.get("/patients/p1").text):
        assert "&lt;script&gt;" in text
        assert not re.search(r'<script>|href="javascript', text)


def test_a_units_list_keeps_patients_whose_unit_is_unknown_and_counts_the_rest(database, pages, watch, server):
    server.put([OLDER | {"id": id} for id in ("p2", "p3")], on_ward("4 North", "p1"), on_ward("5 South", "p2"))
    server.put(OLDER | {"name": [{"text": "Ann\0"}]})
    for id in ("p1", "p2", "p3"):
        watch.draw(subject=id)
    watch.poll()
    text = pages.get("/", params={"unit": "4 North"}).text
    assert (sorted(re.findall(r'/patients/(\w+)"', text)), "1 more without" in text) == (["p1", "p3"], True)
    assert "/patients/" not in pages.get("/?service=kidney").text


def test_a_chart_that_cannot_be_read_is_on_the_worklist(pages, watch, server):
    watch.draw()
    server.interfere = lambda request: (403, {}, {}) if request.path == "Patient/p1" else None
    watch.once()
    assert re.search(r"Chart unread.*/patients/p1.*answered 403", pages.get("/").text, re.DOTALL)


def test_a_lost_database_is_an_error_and_no_empty_list(pages, watch):
    watch.query(lambda db: db.exec_driver_sql("DROP TABLE audit"))
    response = pages.get("/")
    assert (response.status_code, "No alert can be shown" in response.text) == (503, True)


def test_without_a_server_of_its_own_a_cards_link_shows_the_last_opening_of_the_chart(serve, ehr, browser_page):
    ehr.holds(ckd(egfr=40, uacr=400), count(), lab("potassium", 4, "furlongs"))
    labcue = serve(token=TOKEN)
    [card] = shown(call(labcue, "kidney", **ehr.access))
    browser_page.goto(f"{card['links'][0]['url']}?token={TOKEN}")
    expect(browser_page.locator(".card h3")).to_contain_text("G3b A3")
    expect(browser_page.locator("tr:has(td[aria-current]) th")).to_have_text("G3b")
    expect(browser_page.locator("#set-aside")).to_contain_text("furlongs")
    expect(browser_page.locator("#cards")).to_contain_text("there may be newer results")


def tab_to(page, text):
    for _ in range(25):
        page.keyboard.press("Tab")
        if (
            page.evaluate("document.activeElement.matches(':focus-visible') && document.activeElement.innerText")
            == text
        ):
            return
    pytest.fail(f"Tab never reaches {text}")


def test_an_alert_is_acknowledged_and_dismissed_by_keyboard_alone(page, watch):
    watch.draw()
    watch.poll()
    worklist = page()
    tab_to(worklist, "Acknowledge")
    worklist.keyboard.press("Enter")
    expect(worklist.locator("#acknowledged")).to_contain_text("by Local user")
    tab_to(worklist, "Dismiss")
    for key in ("Enter", "Tab", "ArrowDown", "Tab", *"Seen", "Enter"):
        worklist.keyboard.press(key)
    expect(worklist.locator("#ended")).to_contain_text("Already being treated (Seen)")
    assert watch.alerts[0]["status"] == "dismissed"


def test_an_open_worklist_turns_red_when_the_feed_stalls_and_when_labcue_is_gone(page, watch, server):
    server.put(count(), at=NOW)
    watch.poll()
    worklist = page()
    expect(worklist.locator("#unseen")).to_contain_text("No open alert")
    watch.wait(minutes=10)
    expect(worklist.get_by_role("alert")).to_contain_text("has not been read for 10 min")
    expect(worklist.locator("#unseen")).to_contain_text("Nothing can be said")
    colour = worklist.get_by_role("alert").evaluate("banner => getComputedStyle(banner).backgroundColor")
    red, green, blue = map(int, re.findall(r"\d+", colour))
    assert red > 3 * max(green, blue)
    worklist.context.set_offline(True)
    expect(worklist.get_by_role("alert")).to_contain_text("out of date")

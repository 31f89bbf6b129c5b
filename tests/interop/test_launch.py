"""SMART's EHR launch in Chromium. The EHR is on another site than labcue, as in a hospital."""

from contextlib import ExitStack
from urllib.parse import urlencode

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from playwright.sync_api import expect

from labcue.cds.listening import in_background, listen
from tests.support.ward import Ward, sign_in


@pytest.fixture
def ward():
    with ExitStack() as stack:
        ward, ehr = Ward(stack, host="localhost", smart=True), FastAPI()
        ward.launch = lambda id: f"{ward.url}/launch?{urlencode({'iss': ward.server.url, 'launch': id})}"
        ehr.get("/{id}")(lambda id: HTMLResponse(f'<iframe src="{ward.launch(id)}" width="900" height="700"></iframe>'))
        ward.ehr, ward.stranger = (
            stack.enter_context(in_background(ehr, stack.enter_context(listen("127.0.0.1", 0)))) for _ in range(2)
        )
        del ward.pages["oidc"]
        ward.pages["smart"] = {"client_id": "smart", "frame_ancestors": [ward.ehr]}
        for id in ("p1", "p2"):
            ward.admit(id, "4 North")
        ward.send("p1", "potassium", 7.1)
        ward.watch.poll()
        ward.send("p2", "sodium", 114)
        ward.start()
        yield ward


def test_a_listed_ehr_frames_one_patient_whose_chart_is_read_with_the_users_token(ward, browser_page):
    browser_page.goto(f"{ward.ehr}/p2")
    sign_in(unwatched := browser_page.frame_locator("iframe"), "doctor")
    expect(unwatched.locator("#cards")).to_contain_text("Sodium 114")
    assert any(header.startswith("Bearer ") for header in ward.http.get("/_bearers").json())

    (second := browser_page.context.new_page()).goto(f"{ward.ehr}/p1")
    second.frame_locator("iframe").get_by_role("button", name="Acknowledge").click()
    expect(second.frame_locator("iframe").locator("#alerts")).to_contain_text("by Practitioner/doctor")
    [_, frame] = browser_page.frames
    assert "Name p2" in frame.evaluate("fetch(location.href).then(response => response.text())")
    assert [frame.evaluate("url => fetch(url).then(r => r.status)", url) for url in ("/", "/patients/p1")] == [401] * 2
    other_alert = f"{frame.url}/alerts/{ward.watch.alerts[0]['id']}"
    # This patient's page has no form, so the test has no token for one.
    assert frame.evaluate("url => fetch(url, {method: 'POST'}).then(r => r.status)", other_alert) == 403

    with browser_page.expect_console_message(lambda message: "frame-ancestors" in message.text):
        browser_page.goto(f"{ward.stranger}/p2")


def test_a_patients_own_launch_and_an_unknown_server_are_refused(ward, browser_page):
    browser_page.goto(ward.launch("p1"))
    sign_in(browser_page, "portal")
    expect(browser_page.get_by_role("alert")).to_contain_text("for clinicians")
    assert httpx2.get(f"{ward.url}/launch?launch=p1&iss={ward.ehr}", trust_env=False).status_code == 400


def test_a_clinicians_card_has_the_link_that_launches_it(ward):
    context = {"patientId": "p1", "userId": "Practitioner/1"}
    access = {"fhirServer": ward.server.url, "fhirAuthorization": {"access_token": "t"}}
    call = {"hook": "patient-view", "hookInstance": "1", "context": context, **access}
    [card] = httpx2.post(f"{ward.url}/cds-services/labs", json=call, trust_env=False).json()["cards"]
    assert card["links"] == [{"label": "Trends and reasons", "url": f"{ward.url}/launch", "type": "smart"}]

"""Signing in and out in Chromium, against oidc-provider."""

from datetime import timedelta

import httpx2
import pytest
from playwright.sync_api import expect

from tests.support.ward import sign_in


@pytest.fixture
def ward(ward):
    ward.pages["walls"] = {"north": {"unit": "4 North"}}
    ward.admit("p1", "4 North")
    ward.send("p1", "potassium", 7.1)
    ward.watch.poll()
    ward.start()
    return ward


def test_only_the_allowed_group_gets_past_the_provider_to_the_page_asked_for(ward, browser_page):
    ward.open(browser_page, "/patients/p1", "porter")
    expect(browser_page.get_by_role("alert")).to_contain_text("not in a group")
    assert not browser_page.request.get(ward.url, headers={"X-Refresh": "idle"}).ok
    browser_page.context.clear_cookies()
    expect(ward.open(browser_page, "/patients/p1").locator("#cards")).to_contain_text("Potassium 7.1")
    trail = [(entry["action"], entry["user"]) for entry in ward.audit]
    assert trail == [("refused", "porter"), ("sign-in", "nurse"), ("view-patient", "nurse")]
    with httpx2.Client(base_url=ward.url, trust_env=False) as elsewhere:
        assert elsewhere.get("/").status_code == 303
        assert elsewhere.get("/callback?code=theirs&state=theirs").status_code == 400


def test_signing_out_ends_the_cookie_the_other_tabs_and_the_providers_session(ward, browser_page):
    page, other = ward.open(browser_page), browser_page.context.new_page()
    expect(page.locator("#unseen")).to_contain_text("Name p1")
    other.goto(f"{ward.url}/patients/p1")
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    assert [name for name in cookies if name.startswith("labcue-")] == []
    page.get_by_role("button", name="Sign out").click()
    expect(other.locator("body")).not_to_contain_text("Name p1", timeout=5000)
    assert httpx2.get(ward.url, cookies=cookies, headers={"X-Refresh": "idle"}, trust_env=False).status_code == 401
    # Also if the user leaves the provider's question unanswered, the next person must sign in.
    expect(page.get_by_role("button", name="Yes, sign me out")).to_be_visible()
    page.go_back()
    expect(page.locator("body")).not_to_contain_text("Name p1")
    page.goto(ward.url)
    expect(page.locator("[name=password]")).to_be_visible()


def test_two_tabs_sign_in_at_once(ward, browser_page):
    tabs = {"/patients/p1": browser_page, "/follow-up": browser_page.context.new_page()}
    for path, tab in tabs.items():
        tab.goto(ward.url + path)
    for path, tab in tabs.items():
        sign_in(tab, "nurse")
        expect(tab).to_have_url(ward.url + path)
        expect(tab.get_by_role("button", name="Sign out")).to_be_visible()


def test_an_idle_list_signs_out_and_a_wall_display_stays_and_can_only_be_read(ward, browser_page):
    wall = ward.open(browser_page, "/walls/north")
    expect(wall.locator("#unseen")).to_contain_text("Name p1")
    expect(wall.locator("main :is(button, a)")).to_have_count(0)
    assert not wall.request.post(f"{ward.url}/alerts/{ward.watch.alerts[0]['id']}").ok
    desk = ward.open(wall.context.new_page())
    expect(desk.locator("#unseen")).to_contain_text("Name p1")
    with desk.expect_response(lambda response: response.request.headers.get("x-refresh") == "idle"):
        pass
    ward.ahead = timedelta(minutes=31)
    expect(desk.get_by_role("alert")).to_contain_text("signed out, so no alert is shown")
    expect(desk.locator("body")).not_to_contain_text("Name p1")
    expect(wall.get_by_role("alert")).to_contain_text("has not been read for 31 min")
    expect(wall.locator("#unseen")).to_contain_text("Name p1")
    wall.get_by_role("button", name="Sign out").click()
    expect(wall.locator("body")).not_to_contain_text("Name p1")
    assert wall.request.get(f"{ward.url}/walls/north", headers={"X-Refresh": "idle"}).status == 401

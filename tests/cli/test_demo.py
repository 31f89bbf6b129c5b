from datetime import UTC, datetime

import pytest
from fhir.resources.R4B import get_fhir_model_class
from playwright.sync_api import expect

from labcue.cds.settings import Settings
from labcue.cli.demo.patients import PATIENTS
from labcue.cli.demo.run import running_demo
from tests.support.outside import labcue
from tests.support.resources import NOW
from tests.support.specification import assert_valid_card

TOPICS = {
    "septic": ["sepsis"],
    "dialysis": ["kidneyurgent", "goalsofcare", "potassiumhigh"],
    "injury": ["aki"],
    "diabetic-ckd": ["ckd"],
    "multimorbid": ["goalsofcare"],
    "si-units": ["sepsis", "ckd"],
    "gaps": ["sepsisnotassessed", "kidneytests"],
    "healthy": [],
}


@pytest.mark.parametrize("now", [NOW, datetime(2040, 2, 29, 0, 30, tzinfo=UTC)])
def test_each_sample_patient_gets_their_cards_on_any_day(now):
    with running_demo(Settings(), 0, lambda: now) as ehr:
        cards = {p.id: [card for cards in ehr.open_chart(p.id).values() for card in cards] for p in PATIENTS}
    assert {id: [card["source"]["topic"]["code"] for card in its] for id, its in cards.items()} == TOPICS
    for card in (card for its in cards.values() for card in its):
        assert_valid_card(card)


def test_the_sample_patients_are_valid_fhir():
    for resource in (resource for sample in PATIENTS for resource in sample.resources(NOW)):
        assert get_fhir_model_class(resource["resourceType"]).model_validate(resource).id == resource["id"]


def test_the_demo_prints_the_cards():
    run = labcue("demo", "--once")
    assert (run.returncode, "Possible sepsis" in run.stdout, "CKD G3b A3" in run.stdout) == (0, True, True)


@pytest.fixture
def page(browser_page):
    with running_demo(Settings(), 0, lambda: NOW) as ehr:
        browser_page.set_viewport_size({"width": 390, "height": 800})
        browser_page.goto(ehr.url)
        yield browser_page


def test_a_count_that_the_lab_sends_appears_on_the_open_worklist_and_is_withdrawn_when_retracted(browser_page):
    with running_demo(Settings(), 0, lambda: datetime.now(UTC), live=True) as ehr:
        browser_page.goto(f"{ehr.url}/?patient=healthy")
        with browser_page.expect_popup() as opened:
            browser_page.get_by_role("link", name="Open the worklist").click()
        its_row = 'li:has(a[href$="/patients/healthy"])'
        expect(opened.value.locator("#unseen")).to_contain_text("WBC 24.6")
        expect(opened.value.locator(its_row)).to_have_count(0)
        browser_page.get_by_role("button", name="Send a septic count").click()
        expect(opened.value.locator(f"#unseen {its_row}")).to_contain_text("Sepsis")
        browser_page.get_by_role("button", name="Retract it").click()
        expect(opened.value.locator(f"#ended {its_row}")).to_contain_text("Withdrawn")
        expect(opened.value.locator(f"#unseen {its_row}")).to_have_count(0)


def test_a_result_that_the_lab_sends_as_fhir_or_as_hl7_reaches_the_worklist(browser_page):
    with running_demo(Settings(), 0, lambda: datetime.now(UTC), live=True) as ehr:
        browser_page.goto(f"{ehr.url}/?patient=healthy")
        with browser_page.expect_popup() as opened:
            browser_page.get_by_role("link", name="Open the worklist").click()
        browser_page.get_by_role("button", name="Send a potassium of 7.9").click()
        expect(opened.value.locator('#unseen li:has(a[href$="/patients/healthy"])')).to_contain_text("Potassium 7.9")
        browser_page.get_by_role("button", name="as HL7 v2").click()
        expect(browser_page.locator("pre").last).to_contain_text("MSA|AA")
        expect(
            opened.value.locator('#unseen li:has(a[href$="/patients/healthy"])', has_text="Sodium 116")
        ).to_be_visible()


def test_an_accepted_suggestion_enters_the_chart_and_is_not_offered_again(page):
    page.get_by_role("link", name="Diabetic CKD").click()
    page.get_by_role("button", name="SGLT2 inhibitor").click()
    expect(page.locator("#orders")).to_have_text("Empagliflozin")
    expect(page.get_by_role("button", name="RAS inhibitor")).to_be_visible()
    expect(page.get_by_role("button", name="SGLT2 inhibitor")).to_have_count(0)


def test_an_overridden_card_goes_away(page):
    page.get_by_role("link", name="Multimorbid").click()
    page.get_by_text("Override").click()
    page.get_by_role("button", name="The patient declined").click()
    expect(page.get_by_role("status")).to_contain_text("quiet")
    expect(page.locator(".card")).to_have_count(0)
    expect(page.locator(".overridden")).to_contain_text("Overridden (The patient declined): Consider a goals-of-care")


def test_two_tabs_order_a_drug_once(page):
    page.get_by_role("link", name="Diabetic CKD").click()
    with page.expect_popup() as opened:
        page.evaluate("open(location.href)")
    for tab in (page, opened.value):
        expect(opened.value.get_by_role("button", name="SGLT2 inhibitor")).to_be_visible()
        tab.get_by_role("button", name="SGLT2 inhibitor").click()
    expect(opened.value.locator("#orders")).to_have_text("Empagliflozin")


def test_a_drafted_order_is_checked(page):
    page.get_by_role("link", name="Kidney injury").click()
    page.get_by_role("button", name="Ibuprofen").click()
    expect(page.locator(".card h3").first).to_contain_text("Avoid ibuprofen: acute kidney injury")


@pytest.mark.parametrize("path", ["?patient=nobody", "nowhere", "cards/old/accept/0"])
def test_a_wrong_address_gets_a_page_and_no_json(page, path):
    page.goto(page.url + path)
    expect(page.get_by_role("link", name="Open a chart")).to_be_visible()


def test_the_page_shows_each_patients_cards_in_a_browser(page):
    expect(page.locator(".card.warning h3")).to_contain_text("Possible sepsis")
    expect(page.locator(".card table").first).to_contain_text("WBC 24.6")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.get_by_role("link", name="Healthy").click()
    expect(page.locator(".card")).to_have_count(0)
    expect(page.get_by_text("does not rule anything out").first).to_be_visible()

"""What could not be read must never pass for good news."""

import pytest
from msgspec.structs import replace

from labcue.clinical.results import Fault, SetAside
from labcue.services.service import Viewer
from tests.support.resources import LOINC, SEPTIC, count, lab, patient
from tests.support.scoring import assessments, cards, service

OLDER = patient(74, "male")
EARLIER = count(hours=10)


def test_a_recent_required_result_that_was_set_aside_gets_a_not_assessed_card():
    [card] = cards("sepsis", count(wbc=None), lab("wbc", 25, None))
    assert (card.indicator, card.summary) == (
        "info",
        "Sepsis not assessed: the result for WBC was set aside (no unit).",
    )


def test_an_unreadable_result_is_not_hidden_by_an_older_good_one():
    [card] = cards("kidney", lab("creatinine", 0.8, days=30), lab("creatinine", 310, None))
    assert card.summary.startswith("Kidney function not assessed on the newest results")


HIDDEN = {
    "stamped in the future": [EARLIER, count(SEPTIC, hours=-1)],
    "no offset": [EARLIER, [result | {"effectiveDateTime": "2026-03-01T10:00:00"} for result in count(SEPTIC)]],
    "platelets cancelled": [EARLIER, count(SEPTIC, platelets=None), lab("platelets", None, status="cancelled")],
    "platelets repeated alone": [count(SEPTIC, platelets="CLUMPED"), lab("platelets", 88, hours=1)],
    "split by ten minutes": [count(SEPTIC, wbc=None), lab("wbc", 24.6, hours=1.83)],
    "procalcitonin without a unit": [count(wbc=12), lab("procalcitonin", 90, None)],
    "neutrophils without a unit": [count(wbc=2), lab("neutrophils_abs", 0.2, None)],
    "no readable code": [[result | {"code": 7} for result in count(SEPTIC)]],
}
HARMLESS = {
    "a retraction": [EARLIER, lab("wbc", 70, status="entered-in-error")],
    "a normal hemoglobin alone": [EARLIER, lab("hemoglobin", 13.8)],
    "an old time without an offset": [EARLIER, lab("wbc", 30, effectiveDateTime="2025-03-01T10:00:00")],
    "a marker below its limit": [EARLIER, lab("crp", "<5")],
    "a bad value that was measured again": [EARLIER, lab("wbc", 25, None, hours=12)],
}


@pytest.mark.parametrize("kind", HIDDEN)
def test_news_that_could_not_be_scored_gets_a_card(kind):
    assert [card.topic for card in cards("sepsis", OLDER, HIDDEN[kind])] == ["sepsisnotassessed"]


@pytest.mark.parametrize("kind", HARMLESS)
def test_what_hides_nothing_gets_no_card(kind):
    assert cards("sepsis", OLDER, HARMLESS[kind]) == []


def test_a_broken_local_coding_does_not_hide_the_creatinine():
    code = {"coding": [{"system": "urn:lab", "code": 123}, {"system": LOINC, "code": "2160-0"}]}
    [card] = cards("kidney", lab("creatinine", 0.8, days=2), lab("creatinine", 4.0, code=code))
    assert "creatinine was set aside" in card.summary


@pytest.mark.parametrize("model", ["sepsis", "kidney"])
def test_no_fault_makes_a_summary_too_long(model):
    [scored] = assessments(model, count(), lab("creatinine", 0.7))
    entries = [SetAside("", fault, "", name) for fault in Fault for name in service(model).needs.essential]
    assert (
        max(len(service(model).cards(replace(scored, unusable=[entry]), Viewer())[0].summary) for entry in entries)
        < 140
    )

import re

import pytest

from labcue.cds.cards.wording import percent
from tests.support.resources import SEPTIC, ago, condition, count, encounter, icu_stay, lab, patient
from tests.support.scoring import bundles, cards, score

OLDER = patient(74, "male")
CKD = [OLDER, lab("creatinine", 1.9, days=10), lab("creatinine", 1.8, days=200), lab("uacr", 400, days=10)]


def test_a_sepsis_card_says_what_how_sure_why_and_what_next():
    [card] = cards("sepsis", OLDER, count(SEPTIC))
    risk = percent(score("sepsis", OLDER, count(SEPTIC))["risk"])
    assert (card.indicator, "bedside" in card.summary) == ("warning", True)
    for part in (
        risk,
        "proved to be sepsis",
        "at a typical",
        "procalcitonin and lactate",
        "WBC 24.6",
        "2026-03-01 10:00",
    ):
        assert part in card.detail
    assert f"{bundles()['sepsis'].manifest.version}. Not validated at this site" in card.detail


def test_a_test_that_is_already_there_is_not_suggested():
    assert score("sepsis", OLDER, count(SEPTIC), lab("lactate", 1.1))["findings"]["suggestions"] == [
        "order-procalcitonin"
    ]


@pytest.mark.parametrize(
    "resources", [count(), count(SEPTIC, wbc=None), count(SEPTIC, days=3), [count(SEPTIC), icu_stay(ago(1))]]
)
def test_no_card_ever_calls_a_patient_low_risk_for_sepsis(resources):
    assert cards("sepsis", OLDER, resources) == []


def test_a_bound_is_shown_as_a_bound():
    [card] = cards("sepsis", OLDER, count(SEPTIC, platelets=None), lab("platelets", 5, comparator="<"))
    assert "Platelets <5 " in card.detail


def test_neutropenia_gets_a_card_that_says_the_model_is_blind():
    [card] = cards("sepsis", lab("neutrophils_abs", 0.3, hours=20), lab("wbc", 0.4))
    assert "WBC 0.4" in card.summary
    assert "cannot be assessed" in card.summary


def test_a_recent_required_result_that_was_set_aside_gets_a_not_assessed_card():
    [card] = cards("sepsis", count(wbc=None), lab("wbc", 25, None))
    assert (card.indicator, card.summary) == (
        "info",
        "Sepsis not assessed: the result for WBC was set aside (no unit).",
    )


def test_an_unreadable_result_is_not_hidden_by_an_older_good_one():
    [card] = cards("kidney", lab("creatinine", 0.8, days=30), lab("creatinine", 310, None))
    assert card.summary.startswith("Kidney function not assessed on the newest results")


def test_text_from_a_chart_reaches_no_card():
    hostile = "[click](https://evil.example) <script>"
    shown = cards("sepsis", OLDER, count(SEPTIC, hours=9), lab("wbc", hostile), lab("crp", 4, hostile))
    assert len(shown) == 2
    assert not re.search("evil|script", str(shown))


def test_a_ckd_card_gives_the_stage_both_tiers_and_kfre():
    [card] = cards("kidney", CKD)
    assert card.summary.startswith("CKD G3b A3, tier 4")
    for part in ("very high risk", "risk of death", "KFRE", "Chronicity is established", "from creatinine 1.9 mg/dL"):
        assert part in card.detail


def test_a_portal_user_is_not_shown_a_risk_of_death():
    assert "death" not in cards("kidney", CKD, clinician=False)[0].detail


def test_one_low_egfr_with_nothing_to_compare_is_not_left_to_a_yearly_check():
    assert "acute injury is not ruled out" in cards("kidney", lab("creatinine", 5.1))[0].summary
    assert "acute" not in cards("kidney", lab("creatinine", 1.5), lab("creatinine", 1.4, days=30))[0].summary


def test_a_ckd_card_says_why_the_model_gave_no_risk():
    [card] = cards("kidney", lab("creatinine", 1.5, days=20), encounter("IMP", ago(22), ago(18)))
    assert "no risk (eGFR: drawn only in hospital" in card.detail


def test_an_aki_card_gives_the_rise_and_the_peak():
    [card] = cards("kidney", [lab("creatinine", value, days=days) for days, value in ((3, 1.0), (1, 2.9), (0, 2.2))])
    assert card.summary == "Acute kidney injury (AKI), stage 2: creatinine 2.2 mg/dL (peak 2.9), up from 1."


def test_without_ckd_only_a_missing_yearly_test_gets_a_card():
    assert cards("kidney", patient(88), lab("creatinine", 0.7), lab("uacr", 5), condition("I10")) == []
    assert "UACR" in cards("kidney", patient(88), lab("creatinine", 0.7), condition("I10"))[0].summary

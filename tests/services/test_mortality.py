from dataclasses import replace
from datetime import timedelta

import pytest

from tests.support.resources import NOW, SNOMED, ago, concept, condition, encounter, icu_stay, lab, order, patient
from tests.support.scoring import assessments, background, bundles, cards, chart, score, service

FRAIL = [
    patient(84, "male"),
    condition("I50.9"),
    condition("J44.9"),
    lab("albumin", 3.1, days=9),
    encounter("IMP", ago(80), ago(74)),
]


def test_from_10_percent_a_practitioner_gets_an_info_card_with_one_order():
    [card] = cards("mortality", FRAIL)
    assert score("mortality", FRAIL)["risk"] >= 0.1
    assert (card.indicator, [offer.name for offer in card.offers]) == ("info", ["goals-of-care"])
    assert "Charlson index 2" in background("mortality", FRAIL)
    assert cards("mortality", patient(60), condition("I10")) == []


def test_in_heart_failure_no_card_or_page_states_the_models_figure():
    without = [FRAIL[0], condition("I63.9"), *FRAIL[2:]]
    for resources, is_stated in ((FRAIL, False), (without, True)):
        [card], [assessment] = cards("mortality", resources), assessments("mortality", resources)
        assert ("%" in card.summary + card.detail, service("mortality").states_risk(assessment)) == (is_stated,) * 2


@pytest.mark.parametrize(
    ("code", "reason"), [("C78.7", "metastatic_cancer"), ("K72.10", "severe_liver"), ("Z99.2", "dialysis")]
)
def test_a_serious_illness_gets_the_prompt_with_no_number(code, reason):
    [card] = cards("mortality", condition(code))
    assert score("mortality", condition(code))["reason_code"] == reason
    assert "%" not in card.summary + card.detail


@pytest.mark.parametrize(
    ("stay", "status"),
    [
        (encounter("IMP", ago(2)), "not_applicable"),
        (encounter("EMER", ago(hours=2)), "not_applicable"),
        (encounter("IMP", ago(35), ago(29)), "not_applicable"),
        (encounter("IMP", ago(35), ago(31)), "scored"),
    ],
)
def test_the_model_does_not_apply_within_30_days_of_hospital(stay, status):
    assert score("mortality", stay)["status"] == status


@pytest.mark.parametrize(
    ("more", "count"),
    [
        (condition("385763009", SNOMED), 0),
        (encounter("HH", ago(20), type=[concept(SNOMED, "305336008")]), 0),
        (order("Advance care planning", 100), 0),
        (condition("Z51.5"), 1),
        (condition("Z66"), 1),
    ],
)
def test_hospice_silences_the_prompt_and_a_dnr_or_palliative_code_does_not(more, count):
    assert len(cards("mortality", FRAIL, more)) == count


def test_an_emergency_visit_its_ward_and_its_icu_are_one_admission():
    admission = [
        encounter("EMER", ago(100, 4), ago(100)),
        encounter("IMP", ago(100), ago(95)),
        icu_stay(ago(99), ago(97)),
    ]
    clinic = [
        encounter("AMB", ago(days, hours), ago(days, hours))
        for days, hours in ((5, 1), (5, 2), (50, 1), (98, 1), (400, 1))
    ]
    inputs = score(
        "mortality", admission, clinic, encounter("IMP", ago(60), ago(58)), encounter("IMP", ago(500), ago(490))
    )["inputs"]
    assert (inputs["admissions"]["value"], inputs["visits"]["value"]) == (2, 3)


def test_results_drawn_in_hospital_are_skipped():
    assert "albumin" in score("mortality", lab("albumin", 2.1, days=76), encounter("IMP", ago(80), ago(74)))["missing"]


def test_a_manifests_look_back_limits_the_diagnoses():
    shipped = bundles()["mortality"]
    own = replace(shipped, manifest=type(shipped.manifest)(**shipped.manifest.model_dump() | {"lookback_days": 1095}))
    history = chart(condition("I50.9", days=1000), condition("I21.4", days=1200))
    services = map(service("mortality").with_bundle, (shipped, own))
    ever, recent = (its.assess(its.snapshot(history, NOW)) for its in services)
    assert (ever.findings.conditions, ever.selected.values["condition:infarction"]) == (
        ["infarction", "heart_failure"],
        1,
    )
    assert (recent.findings.conditions, recent.selected.values["condition:infarction"]) == (["heart_failure"], 0)


def test_latest_is_the_last_day_with_news():
    assert score("mortality", FRAIL, at="latest")["at"].startswith(f"{NOW - timedelta(days=9):%Y-%m-%d}")


@pytest.mark.parametrize(
    ("diagnosis", "status"),
    [
        (condition("K72.90", days=4000, status="resolved"), "scored"),
        (condition("C78.7", days=60, status="inactive"), "not_applicable"),
        (condition("C80.1"), "scored"),
    ],
)
def test_nobody_falls_between_the_model_and_the_prompt_with_no_number(diagnosis, status):
    assert (score("mortality", FRAIL, diagnosis)["status"], len(cards("mortality", FRAIL, diagnosis))) == (status, 1)

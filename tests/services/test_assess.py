import pickle
from datetime import timedelta

import pytest

from tests.support.resources import NOW, SEPTIC, ago, condition, count, encounter, icu_stay, lab, patient
from tests.support.scoring import assessments, score, service


def test_a_septic_picture_scores_high_and_a_normal_count_has_no_level():
    assert score("sepsis", patient(74, "male"), count(SEPTIC))["level"] == "high"
    assert score("sepsis", count())["level"] is None


def test_without_wbc_the_model_abstains_and_names_it():
    result = score("sepsis", count(SEPTIC, wbc=None))
    assert (result["status"], result["risk"], result["level"]) == ("abstained", None, None)
    assert "wbc" in result["reason"]
    assert "wbc" in result["missing"]


def test_a_three_year_old_count_gives_no_score_and_says_why():
    result = score("sepsis", count(SEPTIC, days=3 * 365))
    assert (result["status"], result["risk"]) == ("abstained", None)
    assert "stale" in result["reason"]


def test_a_count_is_the_newest_complete_draw_with_newer_values_beside_it():
    result = score("sepsis", count(hours=10), lab("wbc", 19, hours=1))
    assert (result["inputs"]["wbc"]["value"], result["newer"]["wbc"]["value"]) == (7, 19)


def test_two_half_counts_are_not_put_together():
    assert score("sepsis", count(wbc=None, hours=5), lab("wbc", 7))["reason_code"] == "incomplete"


def test_a_bound_enters_the_model_at_its_limit_and_is_flagged():
    bounded = score("sepsis", count(platelets=None), lab("platelets", 5, comparator="<"))
    assert bounded["risk"] == score("sepsis", count(platelets=5))["risk"]
    assert bounded["inputs"]["platelets"]["comparator"] == "<"


@pytest.mark.parametrize(
    ("model", "resources", "code"),
    [
        ("sepsis", [patient(17)], "child"),
        ("kidney", [patient(17)], "child"),
        ("sepsis", [patient(deceasedBoolean=True)], "died"),
        ("sepsis", [icu_stay(ago(1))], "icu"),
        ("sepsis", [icu_stay(ago(2), ago(hours=1))], "icu"),
        ("sepsis", [lab("neutrophils_abs", 0.4)], "neutropenia"),
        ("sepsis", [lab("neutrophils_pct", 5)], "neutropenia"),
        ("kidney", [condition("Z99.2")], "dialysis"),
        ("kidney", [patient(30), condition("Z34.90", days=20)], "pregnant"),
    ],
)
def test_outside_its_population_a_model_gives_no_risk(model, resources, code):
    result = score(model, count(), lab("creatinine", 1.0), resources)
    assert (result["status"], result["reason_code"], result["risk"]) == ("not_applicable", code, None)


def test_without_a_birth_date_no_model_scores():
    assert score("sepsis", patient(None), count())["reason"] == "age: unknown"


def test_sex_is_optional():
    assert score("sepsis", patient(74, None), count(SEPTIC))["level"] == "high"


@pytest.mark.parametrize("result", [lab("creatinine", 1.4, days=700), lab("uacr", 90, days=700)])
def test_either_egfr_or_uacr_of_two_years_is_enough_for_the_kidney_model(result):
    assert score("kidney", result)["status"] == "scored"
    assert score("kidney", result, at=NOW + timedelta(days=60))["reason_code"] == "stale"


def test_the_kidney_model_skips_hospital_results_while_the_rules_still_run():
    in_hospital = [lab("creatinine", 1.5, days=20), encounter("IMP", ago(22), ago(18))]
    alone = score("kidney", in_hospital)
    assert (alone["reason_code"], alone["findings"]["g"]) == ("in_hospital", "G3b")
    assert score("kidney", in_hospital, lab("creatinine", 1.3, days=200))["inputs"]["creatinine"]["value"] == 1.3


def test_worse_kidneys_never_lower_the_risk():
    risks = [score("kidney", lab("creatinine", 0.8 * n), lab("uacr", 8 * n**4))["risk"] for n in (1, 2, 3, 4)]
    assert risks == sorted(risks)
    assert risks[-1] > 3 * risks[0]


def test_an_explanation_is_the_risk_with_one_input_at_its_typical_value():
    [what_if] = [entry for entry in score("sepsis", count(SEPTIC))["why"] if entry["input"] == "wbc"]
    assert what_if["risk"] == score("sepsis", count(SEPTIC, **what_if["typical"]))["risk"]


def test_each_assesses_when_a_count_becomes_whole_and_latest_the_last_time():
    pieces = [count(wbc=None, days=9), lab("wbc", 7, days=9, issued=ago(9, 1)), count(days=4)]
    times = [assessment.at.isoformat() for assessment in assessments("sepsis", pieces, at="each")]
    assert times == [ago(9, 1), ago(4, 2)]
    assert score("sepsis", pieces, at="latest")["at"] == "2026-02-25T10:00:00Z"


def test_a_patient_without_results_is_listed_once_as_abstained():
    assert score("sepsis", at="each")["status"] == "abstained"


def test_the_last_good_count_does_not_pass_for_the_newest():
    result = score("sepsis", count(days=5), count(wbc=None), lab("wbc", 25, None), at="latest")
    assert (result["status"], result["reason_code"]) == ("abstained", "set_aside")


@pytest.mark.parametrize("name", ["sepsis", "kidney", "mortality", "labs"])
def test_a_service_can_be_sent_to_another_process(name):
    assert pickle.loads(pickle.dumps(service(name))).needs == service(name).needs

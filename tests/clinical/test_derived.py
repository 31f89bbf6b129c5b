import pytest

from labcue.clinical import egfr
from tests.support.resources import lab, patient
from tests.support.scoring import findings, latest


@pytest.mark.parametrize(
    ("gender", "creatinine", "expected"),
    [("female", 1.0, 64.5), ("female", 0.6, 102.7), ("male", 1.0, 86.2), ("male", 0.6, 110.5)],
)
def test_egfr_at_60_is_that_of_ckd_epi_2021(gender, creatinine, expected):
    assert round(latest("egfr", patient(60, gender), lab("creatinine", creatinine)).value, 1) == expected


@pytest.mark.parametrize(
    ("age", "sex", "creatinine", "cystatin", "expected"),
    [(50, "female", 0.6, 0.7, 115.48), (60, "male", 1.0, 1.0, 84.77), (75, "male", 4.0, 3.5, 14.19)],
)
def test_egfr_with_cystatin_c_is_that_of_ckd_epi_2021(age, sex, creatinine, cystatin, expected):
    assert round(egfr.from_creatinine_and_cystatin(creatinine, cystatin, age, sex), 2) == expected


def test_without_a_sex_egfr_is_a_range_and_settles_a_stage_only_for_both_ends():
    assert latest("egfr", patient(60, None), lab("creatinine", 1.0)).value == pytest.approx(75.33, abs=0.01)
    assert findings("kidney", patient(60, None), lab("creatinine", 1.0))["g"] == "G2"
    straddling = findings("kidney", patient(60, None), lab("creatinine", 1.2))
    assert (straddling["egfr_range"], straddling["g"], straddling["ckd"]) == ([52, 69], None, False)


def test_a_reported_egfr_counts_only_where_none_can_be_computed():
    assert latest("egfr", lab("egfr_reported", 40)).value == 40
    assert round(latest("egfr", lab("egfr_reported", 40), lab("creatinine", 1.0)).value) == 64


def test_a_child_gets_no_adult_egfr():
    assert latest("egfr", patient(12), lab("creatinine", 0.6)) is None


@pytest.mark.parametrize(
    ("name", "parts", "expected"),
    [
        ("uacr", [lab("urine_albumin", 45), lab("urine_creatinine", 90)], 50),
        ("nlr", [lab("neutrophils_abs", 6), lab("lymphocytes_abs", 1.5)], 4),
        ("neutrophils_abs", [lab("neutrophils_pct", 20), lab("wbc", 2)], 0.4),
        ("transferrin_saturation", [lab("iron", 60), lab("tibc", 300)], 20),
        ("bmi", [lab("weight", 81), lab("height", 180, days=400)], 25),
    ],
)
def test_a_derived_input_comes_from_its_parts(name, parts, expected):
    assert latest(name, *parts).value == pytest.approx(expected)


def test_uacr_is_never_made_from_two_specimens():
    assert latest("uacr", lab("urine_albumin", 45), lab("urine_creatinine", 90, hours=5)) is None
    one, other = {"reference": "Specimen/a"}, {"reference": "Specimen/b"}
    assert latest("uacr", lab("urine_albumin", 45, specimen=one), lab("urine_creatinine", 90, specimen=other)) is None


def test_a_bound_in_a_part_stays_a_bound():
    assert latest("uacr", lab("urine_albumin", 3, comparator="<"), lab("urine_creatinine", 60)).comparator == "<"
    assert latest("egfr", lab("creatinine", 0.3, comparator="<")).comparator == ">"

import csv

import pytest

from labcue.clinical.analytes import BY_LOINC, MEASURED
from labcue.clinical.derived import is_main_source
from labcue.connectors.site import Site
from tests.support.outside import shared
from tests.support.resources import count, lab
from tests.support.scoring import faults, latest, score


@pytest.mark.parametrize(
    ("name", "value", "unit", "canonical"),
    [
        *(("wbc", 7, unit, 7) for unit in ("K/uL", "10^3/uL", "x10E9/L", "Gpt/l", "/nL", "10⁹/L", "10*3/mm3", "G/L")),
        *(("wbc", 7, unit, 7) for unit in ("Thous/mcL", "Tsd./µl", "bil/L", "10+9/L", "E9/L", "x109/L", "TH/cu.mm")),
        *(("wbc", 7, unit, 7) for unit in ("{thous}/uL", "10*6/mL", "x1000/µl", "1/nl", "10^3 cells per microliter")),
        *(("potassium", 4, unit, 4) for unit in ("mval/l", "mM", "mmol·L⁻¹", "umol/mL", "milliequivalents per litre")),
        *(("hemoglobin", 13, unit, 13) for unit in ("g%", "gm/100 mL", "g.dL-1", "grams per deciliter", "gms/dl")),
        ("platelets", 2.5, "lakhs/cumm", 250),
        ("rbc", 4.5, "Mill/uL", 4.5),
        ("crp", 0.12, "g/L", 120),
        ("lactate", 360, "mg/L", 3.996),
        ("uacr", 10, "ug/umol", 88.4),
        ("egfr_reported", 0.5, "ml/s/1,73 m²", 30),
        ("wbc", 7000, "/uL", 7),
        ("wbc", 7000, "{cells}/uL", 7),
        ("rbc", 4.5, "m/uL", 4.5),
        ("rbc", 4.5, "Tpt/l", 4.5),
        ("creatinine", 1, "MG/DL", 1),
        ("creatinine", 88.4, "µmol/l", 1),
        ("creatinine", 88.4, "\u03bcmol/L", 1),
        ("hemoglobin", 135, "g/L", 13.5),
        ("uacr", 10, "mg/mmol", 88.4),
        ("uacr", 45, "mg/g{creat}", 45),
        ("crp", 1.2, "mg/dL", 12),
        ("procalcitonin", 0.7, "ug/L", 0.7),
        ("hba1c", 47.5, "mmol/mol", 6.5),
        ("weight", 220, "[lb_av]", 99.79),
    ],
)
def test_every_spelling_of_a_unit_gives_one_value(name, value, unit, canonical):
    assert latest(name, lab(name, value, unit)).value == pytest.approx(canonical, rel=1e-3)


def test_a_site_maps_its_own_spelling():
    site = {"units": {"UMOLL": "umol/L"}}
    assert latest("creatinine", lab("creatinine", 176.8, "UMOLL"), site=site).value == pytest.approx(2)
    with pytest.raises(ValueError, match="no unit of any analyte"):
        Site(units={"UMOLL": "micros"})


def test_the_unit_decides_the_conversion_and_not_the_code():
    assert round(latest("hemoglobin", lab("718-7", 8.0, "mmol/L")).value, 1) == 12.9


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        (lab("creatinine", 88, None), "no_unit"),
        (lab("creatinine", 1, "mg/24h"), "unknown_unit"),
        (lab("wbc", 7, "%"), "unknown_unit"),
        (lab("wbc", 7, "mg/dL"), "unknown_unit"),
        *((lab("wbc", 24.6, unit), "unknown_unit") for unit in ("K/mL", "10^3/L")),
        (lab("procalcitonin", 0.1, "mg/L"), "unknown_unit"),
        (lab("wbc", 7, "/hpf"), "unknown_unit"),
        (lab("potassium", 4, "mg/dL"), "unknown_unit"),
        (lab("potassium", 4, "mm"), "unknown_unit"),
        (lab("creatinine", 88, "UMOLLL"), "unknown_unit"),
        (lab("wbc", -3), "impossible_value"),
        (lab("hemoglobin", 135, "g/dL"), "impossible_value"),
        (lab("creatinine", 0), "impossible_value"),
    ],
)
def test_a_value_that_cannot_be_trusted_is_set_aside(result, fault):
    assert faults(result) == [fault]


@pytest.mark.parametrize(
    ("code", "unit", "mistaken_for"),
    [
        ("30405-5", "/uL", "wbc"),
        ("51637-7", "ng/mL", "procalcitonin"),
        ("785-6", "g/dL", "hemoglobin"),
        ("2161-8", "mg/dL", "creatinine"),
    ],
)
def test_a_look_alike_is_not_taken(code, unit, mistaken_for):
    assert latest(mistaken_for, lab(code, 12, unit)) is None


def test_the_codes_agree_with_the_reference_list():
    with shared("reference/analytes.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["analyte"] in MEASURED]
    accepted = {row["loinc_code"]: MEASURED[row["analyte"]] for row in rows if row["role"] == "accept"}
    assert {code: BY_LOINC.get(code) for code in accepted} == accepted
    rejected = [row for row in rows if row["role"] == "reject"]
    assert rejected
    assert [row for row in rejected if BY_LOINC.get(row["loinc_code"]) is MEASURED[row["analyte"]]] == []
    # A lab's adjusted calcium may carry the code of calcium too.
    refused = [row for row in rejected if "corrected for albumin" not in row["loinc_long_name"]]
    assert [row for row in refused if row["loinc_code"] not in MEASURED[row["analyte"]].look_alikes] == []


@pytest.mark.parametrize(
    ("code", "value", "unit", "name", "canonical"),
    [
        ("35203-9", 176.8, "umol/L", "creatinine", 2),
        ("35203-9", 2, "mg/dL", "creatinine", 2),
        ("71676-1", 0.65, "1", "neutrophils_pct", 65),
        ("54347-0", 600, "umol/L", "albumin", 3.99),
        ("11156-7", 8.2, "giga.l-1", "wbc", 8.2),
    ],
)
def test_a_rare_code_feeds_its_analyte(code, value, unit, name, canonical):
    assert latest(name, lab(code, value, unit)).value == pytest.approx(canonical)


def cells(code, value):
    return lab(code, value, "10*9/L")


@pytest.mark.parametrize(
    ("others", "neutrophils"),
    [
        pytest.param([], 0.4, id="no bands"),
        pytest.param([cells("763-3", 0.6)], 1.0, id="a count of bands"),
        pytest.param([lab("764-1", 30, "%"), cells("6690-2", 2)], 1.0, id="a share of bands"),
        pytest.param([cells("751-8", 1.1)], 1.1, id="a total"),
        pytest.param([cells("751-8", 1.1), cells("763-3", 0.6)], 1.1, id="a total and bands"),
        pytest.param([lab("770-8", 60, "%"), cells("6690-2", 2)], 1.2, id="a total share"),
        pytest.param([lab("764-1", 30, "%")], None, id="bands that cannot be counted"),
    ],
)
@pytest.mark.parametrize("segmented", ["30451-9", "768-2"])
def test_segmented_cells_are_all_neutrophils_only_when_the_draw_shows_no_others(segmented, others, neutrophils):
    draw = [cells(segmented, 0.4), *others]
    result = latest("neutrophils_abs", *draw)
    assert ((result and result.value), faults(*draw)) == (neutrophils, [])


def test_the_shares_of_a_manual_differential_give_the_neutrophil_count():
    draw = [lab("769-0", 20, "%"), lab("764-1", 30, "%"), cells("6690-2", 2)]
    assert latest("neutrophils_abs", *draw).value == 1.0


def test_a_count_scores_the_same_with_its_wbc_under_the_code_for_morphology():
    usual, odd = count(), count()
    for result in odd:
        if BY_LOINC[result["code"]["coding"][0]["code"]].name == "wbc":
            result["code"]["coding"][0]["code"] = "11156-7"
    found, expected = score("sepsis", odd), score("sepsis", usual)
    assert (found["status"], found["risk"]) == ("scored", expected["risk"])


@pytest.mark.parametrize("status", ["final", "corrected"])
def test_a_remark_on_morphology_leaves_the_wbc_alone(status):
    remark = lab("11156-7", 0, "10*9/L") | {"status": status, "valueString": "Reactive lymphocytes"}
    del remark["valueQuantity"]
    assert latest("wbc", cells("6690-2", 7), remark).value == 7
    assert not is_main_source(BY_LOINC["11156-7"].name)

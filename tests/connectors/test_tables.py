import csv
import gzip
import io
from datetime import datetime

import pandas as pd
import pytest

from labcue.errors import InputError
from tests.support.commands import run, scores, written
from tests.support.resources import SEPTIC, count, patient
from tests.support.scoring import score
from tests.support.tables import CLEAN, HEADER, columns, gist, one

TEN = "diabetes hypertension heart_failure coronary_disease infarction stroke copd liver_disease cancer kidney_disease"


def test_a_row_gets_the_risk_of_the_same_values_in_fhir():
    assert gist([one(CLEAN)]) == [
        ("12", "2026-02-13T08:30:00Z", score("sepsis", patient(74), count(SEPTIC))["risk"], 0)
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Blood counts, ward 5\n\n" + CLEAN,
        "sep=,\n" + CLEAN.replace("\n", ",,\n,,,\n") + "Exported on Friday\n",
        CLEAN.upper(),
        CLEAN.replace("time", "date,time").replace("13 08:30", "13,8:30"),
        CLEAN.replace("time", "date,time").replace("2026-02-13 08:30", "13.02.2026 00:00,08:30:00"),
        CLEAN.replace("24.6", "24.6 H").replace("10.4", "10.4L").replace(",88,", ",88 (LL),").replace("3.4", "3.4*"),
        CLEAN.replace("[", "(").replace("]", ")").replace("patient", " Patient ID "),
        CLEAN.replace("10.4", '"10,4"').replace("3.4", '"3,4"').replace("24.6", '"24,6"'),
        CLEAN.replace("hemoglobin [g/dL]", "hemoglobin [g/L]").replace("10.4", "104"),
        CLEAN.replace("platelets [10*9/L]", "platelets [/uL]").replace(",88,", ',"88,000",'),
        CLEAN.replace("24.6", "24.6 K/uL"),
        CLEAN + HEADER,
        CLEAN.replace("\n12,", "\n-,,,,-,NA\n12.0,"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Report ID,4711\nhemoglobin,12 to 16\n" + CLEAN,
        CLEAN.replace(",mcv", ",Flag,Flag,mcv").replace(",96", ",L,,96"),
        CLEAN + "Total,,,,10.4,96,88,3.4,24.6",
        *(CLEAN.replace("female", word) for word in ("F", "w", "Female")),
        *(
            CLEAN.replace("2026-02-13 08:30", date)
            for date in (
                "13.02.2026 08:30",
                "2/13/2026 8:30 AM",
                "13/02/2026 08:30",
                "13 Feb 2026 08:30",
                "2026/02/13 08:30",
                "2026-02-13T09:30+01:00",
                "Fri 13.02.2026 0830",
                "2/13/26 08h30",
                "202602130830",
                "20260213093000+0100",
                "13 Feb 2026 09:30 GMT+1",
            )
        ),
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_ones_result(saved):
    assert gist([one(saved)]) == gist([one(CLEAN)])


def test_excel_parquet_and_gzip_give_the_same_result():
    table = pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"])
    table.to_excel("a.xlsx", index=False, startrow=2, startcol=1)
    table.to_parquet("a.parquet")
    for name in ("a.xlsx", "a.parquet", written(gzip.compress(CLEAN.encode()), "a.csv.gz")):
        assert gist(scores(name)) == gist([one(CLEAN)])


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (CLEAN.replace("2026-02-13", "03/02/2026"), "line 2, column 'time': '03/02/2026 08:30' may be day first"),
        (CLEAN.replace("2026-02-13", "13/02/26"), "may be day first"),
        (f'{HEADER}\n1,,74,f,10,96,"1,234",3,24', "thousands mark"),
        (f"{HEADER}\n1,,74,f,10,96,1.234,3,24".replace(",", ";"), "thousands mark"),
        (CLEAN.replace("10.4", "10,4"), "more cells than the header"),
        (CLEAN.replace("wbc [10*9/L]", "WBC"), "'WBC' has no unit"),
        (CLEAN.replace("[fL]", "[kg]"), "'kg' is no known unit of mcv"),
        (CLEAN.replace("female", "1"), r"\[values.sex\]"),
        (CLEAN.replace("\n12,", "\n,"), "line 2, has values and no patient"),
        ("Fall,Hb\n12,10.4", "no header with a column `patient`"),
        (CLEAN.replace("sex", "age"), "column age twice"),
        (CLEAN.replace("female", '"female'), "quotation marks"),
        (CLEAN.replace("\n12,", "\n1.2345E+11,"), "rounded the id"),
        (HEADER, "no row"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_cause(saved, cause):
    with pytest.raises(InputError, match=cause):
        one(saved)


def test_a_later_row_settles_the_order_of_day_and_month():
    saved = CLEAN.replace("2026-02-13", "03/02/2026") + "13,25/02/2026,74,f,10.4,96,88,3.4,24.6"
    assert scores(written(saved))[0]["at"] == "2026-02-03T08:30:00Z"


def test_a_columns_file_maps_a_sites_own_table():
    saved = "Fall;Zeit;Alter;G;Hb;MCV [fL];Thrombo [G/L];Ery;Leuko\n12;02/13/2026 08:30;74;2;104;96;88;3,4;24,6".encode(
        "cp1252"
    )
    names = 'Fall = "patient"\nZeit = "time"\nAlter = "age"\nG = "sex"\nHb = "hemoglobin [g/L]"\nThrombo = ""\n'
    names += '"Thrombo [G/L]" = "platelets"\nEry = "rbc [T/L]"\nLeuko = "wbc [/nL]"'
    options = columns(f'encoding = "cp1252"\n[columns]\n{names}\n[values.sex]\n2 = "female"')
    assert gist([one(saved, *options)]) == gist([one(CLEAN)])


def test_a_bound_stays_a_bound_and_text_is_set_aside():
    line = one(f"{HEADER},crp [mg/L],procalcitonin [ng/mL]\n12,,74,f,10.4,96,88,3.4,24.6,<5,hemolysed")
    assert (line["inputs"]["crp"]["value"], line["inputs"]["crp"]["comparator"]) == (5, "<")
    assert [entry["reason_code"] for entry in line["set_aside"]] == ["text_value"]


def test_every_row_is_listed_in_its_order_with_its_line():
    rows = [
        "z,2026-02-13,74,f,10.4,96,88,3.4,24.6",
        "",
        "a,,12,f,14,90,250,4.7,7",
        "z,2026-02-13,74,f,14,90,250,4.7,7",
        "b,,50,m",
    ]
    found = [(s["line"], s["status"], s["level"]) for s in scores(written("\n".join([HEADER, *rows])))]
    assert found == [(2, "scored", "high"), (4, "not_applicable", None), (5, "scored", None), (6, "abstained", None)]


def test_earlier_rows_give_a_history_and_later_ones_none():
    saved = "patient,time,age,sex,creatinine [mg/dL]\np,2026-01-03,60,m,3.1\np,2026-01-01,60,m,1.0"
    assert [line["findings"]["aki_stage"] for line in scores(written(saved), model="kidney")] == [3, None]


def test_rows_of_one_day_stay_in_the_history_of_later_ones():
    saved = (
        "patient,time,age,sex,creatinine [mg/dL]\np,2026-01-01,60,m,1.0\np,2026-01-01,60,m,1.02\np,2026-01-03,60,m,3.2"
    )
    assert scores(written(saved), model="kidney")[2]["findings"]["aki_stage"] == 3


def test_a_long_table_has_admissions_as_of_each_time():
    saved = "patient,time,age,admissions,code,value,unit\np,2026-01-01,80,1,wbc,7,/nL\np,2026-02-01,80,2,wbc,7,/nL"
    assert [s["inputs"]["admissions"]["value"] for s in scores(written(saved), "--at", "each", model="mortality")] == [
        1,
        2,
    ]


def test_a_condition_without_a_value_is_unknown_and_not_absent():
    header = "patient,age,sex,admissions,visits," + ",".join(f"condition:{name}" for name in TEN.split())
    known, unknown = scores(
        written(f"{header}\na,80,m,2,6,1,1,{'0,' * 7}0\nb,80,m,2,6,1,1,{'0,' * 7}"), model="mortality"
    )
    assert {name: known["inputs"][name]["value"] for name in ("comorbidity_count", "admissions", "visits")} == {
        "comorbidity_count": 2,
        "admissions": 2,
        "visits": 6,
    }
    assert (unknown["status"], "kidney_disease" in unknown["reason"]) == ("abstained", True)


def test_a_count_from_the_icu_is_not_scored():
    assert one(CLEAN.replace("sex", "setting").replace("female", "ICU"))["reason_code"] == "icu"


def test_a_long_table_takes_names_loinc_and_local_codes_and_a_table_of_patients(monkeypatch):
    monkeypatch.setenv("LABCUE_SITE__CODES", '{"urn:lab": {"LEU": "wbc"}}')
    cells = [
        "Hemoglobin,10.4,g/dL",
        "787-2,96,fL",
        "777-3,88,10*9/L",
        "rbc,3.4,10*12/L",
        "LEU,24.6,10*9/L",
        "NA+,140,mmol/L",
    ]
    labs = written(
        "\n".join(["patient,time,code,value,unit", *(f"12,2026-02-13 08:30,{cell}" for cell in cells)]), "labs.csv"
    )
    people = written("patient,birth_date,sex\n12,1951-06-01,F", "people.csv")
    assert gist(scores(labs, people)) == gist([one(CLEAN)])


@pytest.mark.parametrize(
    "coding", ["https://loinc.org/,{}", "LOINC,{}", "http://www.loinc.org,{}", ",https://loinc.org|{}", ",{}"]
)
def test_a_long_table_reads_a_misspelt_system_as_fhir_does(coding):
    cells = {"718-7": "10.4,g/dL", "787-2": "96,fL", "777-3": "88,/nL", "789-8": "3.4,/pL", "6690-2": "24.6,/nL"}
    rows = [f"12,2026-02-13 08:30,74,F,{coding.format(code)},{value}" for code, value in cells.items()]
    assert gist([one("\n".join(["patient,time,age,sex,system,code,value,unit", *rows]))]) == gist([one(CLEAN)])


def test_csv_and_parquet_output_hold_the_scores_and_no_formula():
    table = written(CLEAN.replace("\n12,", "\n=1+1,"))
    [row] = csv.DictReader(io.StringIO(run("score", table, "--model", "sepsis", "--format", "csv").stdout))
    run("score", table, "--model", "sepsis", "--out", "scores.parquet")
    [stored] = pd.read_parquet("scores.parquet").itertuples()
    assert (row["patient"], stored.patient) == ("'=1+1", "=1+1")
    assert float(row["risk"]) == stored.risk == one(CLEAN)["risk"]
    assert stored.at == datetime.fromisoformat(row["at"])


def test_a_column_of_fractions_under_a_percent_sign_is_refused():
    def table(*shares):
        rows = (f"p{n},2026-02-13 08:30,74,female,10.4,96,88,3.4,9.6,{share}" for n, share in enumerate(shares))
        return written("\n".join([f"{HEADER},neutrophils_pct [%]", *rows]))

    long = "patient,time,code,value,unit\n" + "".join(f"p{n},2026-02-13 08:30,770-8,0.6{n},%\n" for n in range(3))
    for fractions in (lambda: table("0.88 H", "", "clotted", 0.6, 1), lambda: written(long)):
        with pytest.raises(InputError, match="may be fractions"):
            scores(fractions())
    assert (
        len(scores(table(0.8, 0.6, 61))) == len(scores(table("0.8%", "0.6%", "1%"))) == len(scores(table(0, 1, 0))) == 3
    )

"""Outpatients with chronic heart failure, from the MUSIC study (doi:10.13026/fa8p-he52). Nothing is fitted to them."""

from pathlib import Path

import pandas as pd

from labcue.clinical.conditions import COMORBIDITIES
from labcue.training.datasets.files import find, read

CREDIT = "MUSIC, doi:10.13026/fa8p-he52 (ODbL)"
DAYS, DEATH, MISSING = "Follow-up period from enrollment (days)", "Cause of death", 999
MEASURES = {
    "Age": "age",
    "Body Mass Index (Kg/m2)": "bmi [kg/m2]",
    "Systolic blood pressure (mmHg)": "sbp [mmHg]",
    "Diastolic blood  pressure (mmHg)": "dbp [mmHg]",
    "Albumin (g/L)": "albumin [g/L]",
    "Creatinine (?mol/L)": "creatinine [umol/L]",
    "Hemoglobin (g/L)": "hemoglobin [g/L]",
}
FLAGS = {
    "Diabetes (yes=1)": "diabetes",
    "History of hypertension (yes=1)": "hypertension",
    "Prior Myocardial Infarction (yes=1)": "infarction",
}
SEX, CAUSE, ISCHEMIC = "Gender (male=1)", "HF etiology - Diagnosis", 2


def outpatients(folder: Path) -> pd.DataFrame:
    """Those whose first year is known. It records no use of care, and few conditions: the others count as absent."""
    columns = [DAYS, DEATH, SEX, CAUSE, *MEASURES, *FLAGS]
    text = read(
        find(folder, "subject-info.csv"),
        lambda path: pd.read_csv(path, sep=";", encoding="latin-1", dtype=str),
        columns,
    )
    table = text[columns].apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce"))
    has_died = (table[DEATH] > 0) & (table[DAYS] <= 365)
    present = {name: table[column] == 1 for column, name in FLAGS.items()}
    present |= {
        "heart_failure": table[SEX].notna(),
        "coronary_disease": (table[CAUSE] == ISCHEMIC) | present["infarction"],
    }
    conditions = {f"condition:{name}": present.get(name, False) for name in COMORBIDITIES}
    measured = table[list(MEASURES)].replace(MISSING, float("nan")).rename(columns=MEASURES)
    known = measured.assign(sex=table[SEX].map({1: "male", 0: "female"}), outcome=has_died, **conditions)
    return pd.DataFrame(known[has_died | (table[DAYS] >= 365)])

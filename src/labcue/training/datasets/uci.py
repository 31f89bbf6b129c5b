"""The UCI chronic kidney disease data (Rubini, Soundarapandian and Eswaran; data set 336)."""

from pathlib import Path

import pandas as pd

from labcue.training.datasets.files import find, read

NUMBERS, FLAGS = ["age", "bp", "bgr", "sc", "hemo"], ["htn", "dm", "cad"]
# `bp` has diastolic values, and `bgr` is no fasting glucose.
MEASURES = {"sc": "creatinine [mg/dL]", "hemo": "hemoglobin [g/dL]", "bp": "dbp [mmHg]"}


def patients(folder: Path) -> pd.DataFrame:
    columns = [*NUMBERS, *FLAGS, "classification"]
    text = read(find(folder, "kidney_disease.csv"), lambda path: pd.read_csv(path, dtype=str), columns)
    text = text[columns].apply(lambda column: column.str.strip())
    numbers: pd.DataFrame = text[NUMBERS].apply(pd.to_numeric, errors="coerce")
    return numbers.assign(conditions=(text[FLAGS] == "yes").sum(axis=1), ckd=text.classification == "ckd")


def as_table(table: pd.DataFrame) -> pd.DataFrame:
    """It asks about three conditions of our ten, so their count is unknown."""
    return table[list(MEASURES)].rename(columns=MEASURES).assign(age=table.age, outcome=table.ckd)

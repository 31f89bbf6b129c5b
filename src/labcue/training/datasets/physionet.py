"""ICU patients by the hour, from the PhysioNet challenge of 2019 (Reyna and others; doi:10.13026/v64v-d857)."""

from pathlib import Path

import pandas as pd

from labcue.training.datasets.files import find, read

COUNT = {"Hgb": "hemoglobin [g/dL]", "Platelets": "platelets [10*9/L]", "WBC": "wbc [10*9/L]"}
CHEMISTRY = {"Creatinine": "creatinine [mg/dL]", "Lactate": "lactate [mmol/L]"}
VITAL_SIGNS = {
    "HR": "heart_rate [/min]",
    "Resp": "respiratory_rate [/min]",
    "Temp": "temperature [Cel]",
    "SBP": "sbp [mmHg]",
    "O2Sat": "oxygen_saturation [%]",
}
MEASURES = COUNT | CHEMISTRY | VITAL_SIGNS


def hours(folder: Path) -> pd.DataFrame:
    """An hour's outcome is 1 from six hours before sepsis. `hour` counts from the admission to the ICU."""
    names = {"patient": "patient", "ICULOS": "hour", "Age": "age", "Gender": "sex", "SepsisLabel": "outcome"} | MEASURES
    table = read(find(folder, "training_setB.parquet"), pd.read_parquet, names)[list(names)].rename(columns=names)
    return table.assign(age=table.age // 1, sex=table.sex.map({1: "male", 0: "female"}))


def counts(folder: Path) -> pd.DataFrame:
    """The hours with a blood count."""
    return hours(folder)[["patient", "age", "sex", "outcome", *COUNT.values()]].dropna()

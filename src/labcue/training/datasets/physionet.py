"""ICU patients by the hour, from the PhysioNet challenge of 2019 (Reyna and others; doi:10.13026/v64v-d857)."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from labcue.training.cohort import Example, one_draw_chart
from labcue.training.datasets.files import find, read

COUNT = {"Hgb": ("hemoglobin", "g/dL"), "Platelets": ("platelets", "10*9/L"), "WBC": ("wbc", "10*9/L")}
COLUMNS = ["patient", "Age", "Gender", "SepsisLabel", *COUNT]


def counts(folder: Path) -> pd.DataFrame:
    """The hours with a blood count. One is positive from six hours before sepsis."""
    return read(find(folder, "training_setB.parquet"), pd.read_parquet, COLUMNS)[COLUMNS].dropna()


def examples(table: pd.DataFrame) -> Iterator[Example]:
    for patient, age, gender, label, *numbers in table[COLUMNS].itertuples(index=False):
        values = {name: (value, unit) for (name, unit), value in zip(COUNT.values(), numbers, strict=True)}
        yield Example(one_draw_chart(str(patient), age, "male" if gender == 1 else "female", values), bool(label))

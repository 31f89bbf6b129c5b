"""The Leipzig and Greifswald blood counts (Gibb, Ahrens, Steinbach and others; doi:10.5281/zenodo.6922967)."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from labcue.clinical.person import Sex
from labcue.errors import InputError
from labcue.training.cohort import Example, one_draw_chart
from labcue.training.datasets.files import find, read

FULL = "sbcdata.csv"
LEIPZIG_SAMPLE = "leipzig_val_union.parquet"
GREIFSWALD_SAMPLE = "sbcdata_first_5000_rows.csv"

COUNT = {
    "HGB": ("hemoglobin", "mmol/L"),
    "MCV": ("mcv", "fL"),
    "PLT": ("platelets", "10*9/L"),
    "RBC": ("rbc", "10*12/L"),
    "WBC": ("wbc", "10*9/L"),
}
MARKERS = {"PCT": ("procalcitonin", "ng/mL"), "CRP": ("crp", "mg/L")}
SEXES: dict[str, Sex] = {"W": "female", "M": "male"}
_NUMBERS = ["Age", "Episode", "Time", "SecToIcu", *COUNT, *MARKERS]
_WORDS = ["Sex", "Diagnosis", "Center", "Sender", "TargetIcu"]


def leipzig(folder: Path) -> tuple[str, pd.DataFrame]:
    """The file's name and its labelled rows: the full public file if it is there, else the hold-out sample."""
    path = find(folder, FULL, LEIPZIG_SAMPLE)
    if path.suffix == ".parquet":
        return path.name, read(path, pd.read_parquet, ["Id", "Age", "Sex", "Label", *COUNT])
    return path.name, as_published(folder, "Leipzig")


def greifswald(folder: Path) -> pd.DataFrame:
    """The complete counts in order of time, labelled by the stay's diagnosis, without SIRS.

    This is another endpoint than the model's: under the published one the sample has two positives.
    """
    table = _read_full(find(folder, FULL, GREIFSWALD_SAMPLE))
    complete = table[(table.Center == "Greifswald") & (table.Diagnosis != "SIRS")].dropna(subset=list(COUNT))
    return complete.assign(Label=complete.Diagnosis == "Sepsis").sort_values(["Id", "Episode", "Time"], kind="stable")


def as_published(folder: Path, center: str) -> pd.DataFrame:
    """A centre's rows of the full file, or of its head."""
    table = _read_full(find(folder, FULL, GREIFSWALD_SAMPLE))
    return label_as_published(table[table.Center == center])


def first_outside_icu(table: pd.DataFrame) -> pd.DataFrame:
    """Each case's first count, if it was taken outside the ICU."""
    first = table.drop_duplicates("Id")
    return first[~_in_icu(first)]


def first_with(table: pd.DataFrame, marker: str) -> pd.DataFrame:
    """Each case's first count with the marker, on any ward: outside the ICU there are too few."""
    column = next(column for column, (name, _) in MARKERS.items() if name == marker)
    return table.dropna(subset=column).drop_duplicates("Id")


def label_as_published(table: pd.DataFrame) -> pd.DataFrame:
    """The filters and the label of Steinbach et al. 2024."""
    table = table.drop_duplicates(["Id", "Center", "Time"], keep=False).dropna(subset=list(COUNT))
    septic = table.Diagnosis == "Sepsis"
    medical = table.TargetIcu.str.contains("MICU", na=False)
    kept = table[~_in_icu(table) & (table.Episode == 1) & (table.Diagnosis != "SIRS") & (~septic | medical)]
    return kept.assign(Label=(kept.Diagnosis == "Sepsis") & (kept.SecToIcu <= 6 * 3600))


def examples(table: pd.DataFrame) -> Iterator[Example]:
    columns = {column: analyte for column, analyte in (COUNT | MARKERS).items() if column in table}
    for row in table[["Id", "Age", "Sex", "Label", *columns]].itertuples(index=False):
        case, age, sex, label, *numbers = row
        values = {name: (value, unit) for (name, unit), value in zip(columns.values(), numbers, strict=True)}
        yield Example(one_draw_chart(str(case), age, SEXES.get(sex), values), bool(label))


def _in_icu(table: pd.DataFrame) -> "pd.Series[bool]":
    return table.Sender.str.contains("ICU", na=False) | (table.SecToIcu < 0)


def _read_full(path: Path) -> pd.DataFrame:
    types = dict.fromkeys(_NUMBERS, "float64") | dict.fromkeys(_WORDS, "str")
    table = read(path, lambda path: pd.read_csv(path, dtype=types), ["Id", *types]).dropna(how="all")
    for column, words in (("Sex", SEXES), ("Diagnosis", ("Control", "SIRS", "Sepsis"))):
        if others := sorted(set(table[column].dropna()) - set(words)):
            raise InputError(f"{path} has {column} {others[0]!r}; the published file has {', '.join(words)}")
    return table

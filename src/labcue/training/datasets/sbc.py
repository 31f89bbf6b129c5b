"""The Leipzig and Greifswald blood counts (Gibb, Ahrens, Steinbach and others; doi:10.5281/zenodo.6922967)."""

from pathlib import Path

import pandas as pd

from labcue.clinical.analytes import ANALYTES
from labcue.errors import InputError
from labcue.training.datasets.files import find, read

FULL = "sbcdata.csv"
LEIPZIG_SAMPLE = "leipzig_val_union.parquet"
GREIFSWALD_SAMPLE = "sbcdata_first_5000_rows.csv"

TEACHERS = "teacher_scores.parquet"
# The weights of their model of one count, and of their trend model at a first count.
TEACHER_WEIGHTS = {"Single": 0.8, "First": 0.2}
# Above this age the teachers' risk falls to almost nothing, as the very old are seldom taken to the ICU.
OLDEST_TAUGHT = 90
FEWEST_CASES = 20

COUNT = {
    "HGB": "hemoglobin [mmol/L]",
    "MCV": "mcv [fL]",
    "PLT": "platelets [10*9/L]",
    "RBC": "rbc [10*12/L]",
    "WBC": "wbc [10*9/L]",
}
MARKERS = {"PCT": "procalcitonin [ng/mL]", "CRP": "crp [mg/L]"}
SEXES = {"W": "female", "M": "male"}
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
    """Each case's first count with the marker: outside the ICU, or on any ward if that leaves too few septic ones."""
    column = next(column for column, header in MARKERS.items() if header.startswith(marker))
    first = table.dropna(subset=column).drop_duplicates("Id")
    outside = first[~_in_icu(first)]
    return outside if outside.Label.sum() >= FEWEST_CASES else first


def label_as_published(table: pd.DataFrame) -> pd.DataFrame:
    """The filters and the label of Steinbach et al. 2024."""
    table = table.drop_duplicates(["Id", "Center", "Time"], keep=False).dropna(subset=list(COUNT))
    septic = table.Diagnosis == "Sepsis"
    medical = table.TargetIcu.str.contains("MICU", na=False)
    kept = table[~_in_icu(table) & (table.Episode == 1) & (table.Diagnosis != "SIRS") & (~septic | medical)]
    return kept.assign(Label=(kept.Diagnosis == "Sepsis") & (kept.SecToIcu <= 6 * 3600))


def as_table(table: pd.DataFrame) -> pd.DataFrame:
    names = {"Id": "patient", "Age": "age", "Label": "outcome"} | COUNT | MARKERS
    return table.filter(items=list(names)).rename(columns=names).assign(sex=table.Sex.map(SEXES))


def teachers(folder: Path) -> pd.DataFrame:
    """Counts in labcue's units, with the log-odds of the models of Walke and others (doi:10.1093/jalm/jfaf091)."""
    table = read(find(folder, TEACHERS), pd.read_parquet, ["Age", "Sex", *COUNT, *TEACHER_WEIGHTS])
    table = table[(table.WBC >= 1) & (table.Age <= OLDEST_TAUGHT) & (table[list(COUNT)] > 0).all(axis=1)]
    columns = {"age": table.Age, "sex": table.Sex.map({"W": 0, "M": 1})}
    for column, header in COUNT.items():
        name, unit = header.removesuffix("]").split(" [")
        conversion = ANALYTES[name].conversion(unit)
        assert conversion
        columns[name] = table[column] * conversion.factor
    return pd.DataFrame(columns).assign(log_odds=table[list(TEACHER_WEIGHTS)] @ pd.Series(TEACHER_WEIGHTS))


def _in_icu(table: pd.DataFrame) -> "pd.Series[bool]":
    return table.Sender.str.contains("ICU", na=False) | (table.SecToIcu < 0)


def _read_full(path: Path) -> pd.DataFrame:
    types = dict.fromkeys(_NUMBERS, "float64") | dict.fromkeys(_WORDS, "str")
    table = read(path, lambda path: pd.read_csv(path, dtype=types), ["Id", *types]).dropna(how="all")
    for column, words in (("Sex", SEXES), ("Diagnosis", ("Control", "SIRS", "Sepsis"))):
        if others := sorted(set(table[column].dropna()) - set(words)):
            raise InputError(f"{path} has {column} {others[0]!r}; the published file has {', '.join(words)}")
    return table

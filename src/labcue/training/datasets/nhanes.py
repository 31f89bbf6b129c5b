"""NHANES 1999-2008 with the 2019 linked mortality files: the cycles that have ten years of follow-up."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from labcue.clinical.chart import Diagnosis
from labcue.clinical.person import Sex
from labcue.training.cohort import DRAWN, Example, one_draw_chart
from labcue.training.datasets.files import find, read


@dataclass(frozen=True)
class Cycle:
    year: int
    suffix: str
    labs: tuple[str, ...]

    @property
    def files(self) -> list[str]:
        kidney = f"KIQ_U{self.suffix}" if self.suffix else "KIQ"
        return [*(name + self.suffix for name in ("BMX", "BPX", "BPQ", "DIQ", "MCQ")), kidney, *self.labs]


CYCLES = (
    Cycle(1999, "", ("LAB18", "LAB16", "LAB25", "LAB11", "LAB10", "LAB10AM", "LAB06")),
    Cycle(2001, "_B", ("L40_B", "L16_B", "L25_B", "L11_B", "L10_B", "L10AM_B", "L06_B", "L40FE_B")),
    Cycle(2003, "_C", ("L40_C", "L16_C", "L25_C", "L11_C", "L10_C", "L10AM_C", "L06TFR_C", "L40FE_C")),
    Cycle(2005, "_D", ("BIOPRO_D", "ALB_CR_D", "CBC_D", "CRP_D", "GHB_D", "GLU_D", "FERTIN_D", "FETIB_D")),
    Cycle(2007, "_E", ("BIOPRO_E", "ALB_CR_E", "CBC_E", "CRP_E", "GHB_E", "GLU_E", "FERTIN_E")),
)

RENAMED = {"LBDSCR": "LBXSCR", "LBDFER": "LBXFER", "LBDTIB": "LBXTIB", "KIQ020": "KIQ022"}

# Each variable's analyte, and the unit that CDC files it in.
MEASURES = {
    "LBXSCR": ("creatinine", "mg/dL"),
    "URXUMA": ("urine_albumin", "ug/mL"),
    "URXUCR": ("urine_creatinine", "mg/dL"),
    "LBXHGB": ("hemoglobin", "g/dL"),
    "LBXMCVSI": ("mcv", "fL"),
    "LBXNEPCT": ("neutrophils_pct", "%"),
    "LBXLYPCT": ("lymphocytes_pct", "%"),
    "LBXCRP": ("crp", "mg/dL"),
    "LBXFER": ("ferritin", "ng/mL"),
    "LBXIRN": ("iron", "ug/dL"),
    "LBXTIB": ("tibc", "ug/dL"),
    "LBXSAL": ("albumin", "g/dL"),
    "LBXSC3SI": ("bicarbonate", "mmol/L"),
    "LBXGLU": ("glucose_fasting", "mg/dL"),
    "LBXGH": ("hba1c", "%"),
    "BMXWT": ("weight", "kg"),
    "BMXHT": ("height", "cm"),
    "SBP": ("sbp", "mmHg"),
    "DBP": ("dbp", "mmHg"),
}

# The questions ("has a doctor ever told you ...") that a 1 answers with yes.
QUESTIONS = {
    "DIQ010": "diabetes",
    "BPQ020": "hypertension",
    "MCQ160B": "heart_failure",
    "MCQ160C": "coronary_disease",
    "MCQ160E": "infarction",
    "MCQ160F": "stroke",
    "MCQ160G": "copd",  # emphysema
    "MCQ160K": "copd",  # chronic bronchitis
    "MCQ160L": "liver_disease",
    "MCQ220": "cancer",
    "KIQ022": "kidney_disease",
    "KIQ025": "dialysis",  # not asked in 1999-2000
    "RIDEXPRG": "pregnancy",
}

# Heart disease, stroke, diabetes, kidney disease.
CARDIORENAL_CAUSES = (1, 5, 7, 9)
TEN_YEARS = 120


def adults(folder: Path, cycle: Cycle) -> pd.DataFrame:
    """Examined adults from 20, the age from which the conditions are asked, who could be linked."""
    table = _read(find(folder, f"DEMO{cycle.suffix}.xpt", f"DEMO{cycle.suffix}.csv"))
    for name in cycle.files:
        part = _read(find(folder, f"{name}.xpt"))
        table = table.join(part[part.columns.difference(table.columns)])
    table = table.join(_deaths(folder, cycle.year))
    table = table[(table.RIDAGEYR >= 20) & table.months.notna()]
    pressures = {
        # A diastolic 0 means that the sounds never vanished.
        name: table[[f"BPX{code}{n}" for n in (1, 2, 3, 4)]].replace(0, np.nan).mean(axis=1)
        for name, code in (("SBP", "SY"), ("DBP", "DI"))
    }
    wanted = ["RIDAGEYR", "RIAGENDR", "months", "died", "cause", *MEASURES, *QUESTIONS]
    return _corrected(table.reindex(columns=wanted).assign(**pressures), cycle.year)


def kidney_examples(table: pd.DataFrame) -> Iterator[Example]:
    """Death from another cause is no event, so the risk is the one that a patient really runs."""
    for person, row in table.to_dict("index").items():
        values = {name: (row[column], unit) for column, (name, unit) in MEASURES.items()}
        told = frozenset(condition for question, condition in QUESTIONS.items() if row[question] == 1)
        diagnoses = [Diagnosis(told, "interview", onset=DRAWN)]
        sex: Sex = "male" if row["RIAGENDR"] == 1 else "female"
        event = row["died"] == 1 and row["cause"] in CARDIORENAL_CAUSES and row["months"] <= TEN_YEARS
        yield Example(one_draw_chart(str(person), row["RIDAGEYR"], sex, values, diagnoses), event)


def _corrected(table: pd.DataFrame, year: int) -> pd.DataFrame:
    """CDC's equations, which bring each assay to the scale of the latest."""
    creatinine, urine, ferritin = table.LBXSCR, table.URXUCR, table.LBXFER
    if year == 1999:
        creatinine = 1.013 * creatinine + 0.147
    if year == 2005:
        creatinine = 0.978 * creatinine - 0.016
    if year < 2007:
        root = urine**0.5
        lines = [(urine < 75, 1.02 * root - 0.36), (urine < 250, 1.05 * root - 0.74)]
        urine = (1.01 * root - 0.10).case_when(lines) ** 2
    if year < 2003:
        lines = [(ferritin <= 25, 1.2534 * ferritin + 1.4683), (ferritin <= 65, 1.2001 * ferritin + 1.4693)]
        ferritin = (1.0791 * ferritin + 4.8183).case_when(lines)
    ferritin = 1.079 * (10**0.049 * ferritin**0.989) + 0.2243
    return table.assign(LBXSCR=creatinine, URXUCR=urine, LBXFER=ferritin)


def _read(path: Path) -> pd.DataFrame:
    is_csv = ".csv" in path.name.lower()
    table = read(path, pd.read_csv if is_csv else lambda path: pd.read_sas(path, format="xport"), ["SEQN"])
    # pandas reads a SAS zero as 5.4e-79.
    numbers = table.select_dtypes("number").round(12)
    return numbers.astype({"SEQN": int}).set_index("SEQN").rename(columns=RENAMED)


def _deaths(folder: Path, year: int) -> pd.DataFrame:
    fields = {"SEQN": (0, 6), "died": (15, 16), "cause": (16, 19), "months": (45, 48)}

    def reader(path: Path) -> pd.DataFrame:
        spans = list(fields.values())
        return pd.read_fwf(path, colspecs=spans, names=list(fields), na_values=".", compression="infer")

    return read(find(folder, f"NHANES_{year}_{year + 1}_MORT_2019_PUBLIC.dat"), reader).set_index("SEQN")

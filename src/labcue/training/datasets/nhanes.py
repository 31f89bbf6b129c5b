"""NHANES 1999-2018 with the 2019 linked mortality files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from labcue.training.datasets.files import find, read


@dataclass(frozen=True)
class Cycle:
    year: int
    suffix: str
    # Chemistry, urine, blood count and HbA1c; and the rest of the kidney model's panel.
    labs: tuple[str, ...]
    panel: tuple[str, ...]

    @property
    def files(self) -> list[str]:
        kidney = f"KIQ_U{self.suffix}" if self.suffix else "KIQ"
        return [*(name + self.suffix for name in ("BMX", "BPX", "BPQ", "DIQ", "MCQ")), kidney, *self.labs]


def _later(year: int, suffix: str, *more: str) -> Cycle:
    core = ("BIOPRO", "ALB_CR", "CBC", "GHB")
    return Cycle(year, suffix, tuple(name + suffix for name in core), tuple(name + suffix for name in more))


CYCLES = (
    Cycle(1999, "", ("LAB18", "LAB16", "LAB25", "LAB10"), ("LAB11", "LAB10AM", "LAB06")),
    Cycle(2001, "_B", ("L40_B", "L16_B", "L25_B", "L10_B"), ("L11_B", "L10AM_B", "L06_B", "L40FE_B")),
    Cycle(2003, "_C", ("L40_C", "L16_C", "L25_C", "L10_C"), ("L11_C", "L10AM_C", "L06TFR_C", "L40FE_C")),
    _later(2005, "_D", "CRP", "GLU", "FERTIN", "FETIB"),
    _later(2007, "_E", "CRP", "GLU", "FERTIN"),
    _later(2009, "_F", "CRP", "GLU", "FERTIN"),
    _later(2011, "_G"),
    _later(2013, "_H"),
    _later(2015, "_I", "HSCRP", "GLU", "FERTIN"),
    _later(2017, "_J", "HSCRP", "GLU", "FERTIN", "FETIB"),
)
WITH_TEN_YEARS = CYCLES[:5]

CREDIT = (
    "US CDC, National Center for Health Statistics: NHANES and its 2019 public linked mortality files (public domain)."
)

RENAMED = {
    "LBDSCR": "LBXSCR",
    "LBDFER": "LBXFER",
    "LBDTIB": "LBXTIB",
    "LBDVIDMS": "LBXVIDMS",
    "KIQ020": "KIQ022",
    "HUQ070": "HUQ071",
    "HUD070": "HUQ071",
    "HUQ080": "HUD080",
}

# Each variable's analyte, and the unit that CDC files it in.
MEASURES = {
    "LBXSCR": ("creatinine", "mg/dL"),
    "URXUMA": ("urine_albumin", "ug/mL"),
    "URXUCR": ("urine_creatinine", "mg/dL"),
    "LBXHGB": ("hemoglobin", "g/dL"),
    "LBXMCVSI": ("mcv", "fL"),
    "LBXRDW": ("rdw_cv", "%"),
    "LBXWBCSI": ("wbc", "10*9/L"),
    "LBXPLTSI": ("platelets", "10*9/L"),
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
    "LBXVIDMS": ("vitamin_d_25oh", "nmol/L"),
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
    "MCQ160O": "copd",  # asked from 2013
    "MCQ160L": "liver_disease",
    "MCQ220": "cancer",
    "KIQ022": "kidney_disease",
    "KIQ025": "dialysis",  # not asked in 1999-2000
    "RIDEXPRG": "pregnancy",
}

# Heart disease, stroke, diabetes, kidney disease.
CARDIORENAL_CAUSES = (1, 5, 7, 9)
ONE_YEAR, TEN_YEARS = 12, 120

# Times that care was had in the last year, by answer. From 2013 the bands are finer; these are the old ones' middles.
VISITS = {
    "HUQ050": {0: 0, 1: 1, 2: 2, 3: 6, 4: 11, 5: 16},
    "HUQ051": {0: 0, 1: 1, 2: 2, 3: 6, 4: 6, 5: 6, 6: 11, 7: 16, 8: 16},
}
MAX_ADMISSIONS = 6
PHQ9 = [f"DPQ0{n}0" for n in range(1, 10)]


def adults(folder: Path, cycle: Cycle, more_files: tuple[str, ...], *, corrected: bool = True) -> pd.DataFrame:
    """Examined adults from 20, the age from which the conditions are asked, who could be linked."""
    table = _read(find(folder, f"DEMO{cycle.suffix}.xpt", f"DEMO{cycle.suffix}.csv"))
    for name in (*cycle.files, *more_files):
        part = _read(find(folder, f"{name}.xpt"))
        table = table.join(part[part.columns.difference(table.columns)])
    table = table.join(_deaths(folder, cycle.year))
    table = table[(table.RIDAGEYR >= 20) & table.months.notna()]
    pressures = {
        # A diastolic 0 means that the sounds never vanished.
        name: table[[f"BPX{code}{n}" for n in (1, 2, 3, 4)]].replace(0, np.nan).mean(axis=1)
        for name, code in (("SBP", "SY"), ("DBP", "DI"))
    }
    wanted = ["RIDAGEYR", "RIAGENDR", "months", "died", "cause", *MEASURES, *QUESTIONS, *VISITS, "HUQ071", "HUD080"]
    wanted += ["WTMEC2YR", "SDMVSTRA", "SDMVPSU", "LBXHSCRP", *PHQ9]
    table = table.reindex(columns=wanted).copy()
    table = table.assign(year=cycle.year, LBXCRP=table.LBXCRP.fillna(table.LBXHSCRP / 10), **pressures)
    return _corrected(table, cycle.year) if corrected else table


def cardiorenal_death(table: pd.DataFrame) -> "pd.Series[bool]":
    """Death from another cause is no event, so the risk is the one that a patient really runs."""
    return (table.died == 1) & table.cause.isin(CARDIORENAL_CAUSES) & (table.months <= TEN_YEARS)


def death_within_a_year(table: pd.DataFrame) -> "pd.Series[bool]":
    return (table.died == 1) & (table.months <= ONE_YEAR)


def as_table(table: pd.DataFrame, outcome: "pd.Series[bool]") -> pd.DataFrame:
    columns = {"age": table.RIDAGEYR, "sex": table.RIAGENDR.map({1: "male", 2: "female"}), "outcome": outcome}
    columns |= {f"{name} [{unit}]": table[column] for column, (name, unit) in MEASURES.items()}
    for condition in dict.fromkeys(QUESTIONS.values()):
        questions = [question for question, its in QUESTIONS.items() if its == condition]
        columns[f"condition:{condition}"] = (table[questions] == 1).any(axis=1)
    visits = pd.concat([table[question].map(bands) for question, bands in VISITS.items()], axis=1).max(axis=1)
    # Someone who was admitted and does not know how often was admitted once at least.
    times = table.HUD080.where(table.HUD080 < 77, 1).clip(upper=MAX_ADMISSIONS)
    admissions = times * table.HUQ071.map({1: 1, 2: 0})
    return pd.DataFrame(columns).assign(admissions=admissions, visits=visits)


def _corrected(table: pd.DataFrame, year: int) -> pd.DataFrame:
    """CDC's equations, which bring each assay to one scale."""
    creatinine, urine, ferritin = table.LBXSCR, table.URXUCR, table.LBXFER
    if year == 1999:
        creatinine = 1.013 * creatinine + 0.147
    if year == 2005:
        creatinine = 0.978 * creatinine - 0.016
    if year == 2017:
        creatinine, table = 1.051 * creatinine - 0.06945, table.assign(LBXSAL=1.044 * table.LBXSAL + 0.01128)
    if year < 2013:
        # Ours, for want of an equation: the median rose from 12.7 to 13.4 with a new analyser.
        table = table.assign(LBXRDW=table.LBXRDW + 0.7)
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

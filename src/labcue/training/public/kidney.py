"""Ten-year death from heart disease, stroke, kidney disease or diabetes, on NHANES 1999-2008."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labcue.clinical import kdigo
from labcue.connectors.cohort.workers import Progress
from labcue.model_store.manifest import Manifest
from labcue.training.arrays import Floats
from labcue.training.datasets import nhanes
from labcue.training.datasets.files import within
from labcue.training.public.model import PublicModel, baseline, risks_from
from labcue.training.public.next_test import evaluate_next_test
from labcue.training.site.bundling import Outcome
from labcue.training.site.recipe import load_recipe
from labcue.training.validation.evaluations import evaluation

RECIPE = load_recipe("kidney-public")
COLUMNS, FACTS = RECIPE.selection.columns, ["age", "sex", "comorbidity_count"]

CHEMISTRY = ["egfr", "hemoglobin", "mcv", "nlr", "albumin", "bicarbonate", "glucose_fasting"]
SUBSETS = {
    "all_labs": ("All labs", COLUMNS),
    "egfr_uacr": ("eGFR and UACR as the only labs", [*FACTS, "egfr", "uacr"]),
    "count_chemistry": ("Blood count and chemistry as the only labs", [*FACTS, *CHEMISTRY]),
    "conditions_unknown": ("All labs, conditions unknown", [c for c in COLUMNS if c != "comorbidity_count"]),
}

LIMITS = [
    "The outcome is death, not kidney failure. The card's KFRE gives the risk of kidney failure.",
    "Age alone explains most of the ranking, and the model ranks people with CKD less well than everyone.",
    "It learned from US adults who lived at home in 1999-2008, before SGLT2 inhibitors. It has no external validation.",
    "NHANES conditions are self-reported; a chart's diagnoses are coded, and may count higher.",
    "NHANES caps age at 85 (80 from 2007), so the risk of the very old is that of an 85-year-old. It has no one "
    "under 20.",
    "Rows are not survey-weighted. Dialysis was not asked about in 1999-2000.",
    "Ferritin and transferrin saturation come mostly from younger women and from 1999-2002.",
]


def prepare(data: Path, scratch: Path, seed: int, progress: Progress) -> PublicModel:
    folder, cycles = (
        within(data, "nhanes"),
        progress(nhanes.WITH_TEN_YEARS, "Reading NHANES", len(nhanes.WITH_TEN_YEARS)),
    )
    adults = pd.concat([nhanes.adults(folder, cycle, cycle.panel) for cycle in cycles])
    return PublicModel(
        RECIPE,
        nhanes.as_table(adults, nhanes.cardiorenal_death(adults)),
        release="1.1",
        data="NHANES 1999-2008, adults from 20, with deaths to 2019",
        credit=nhanes.CREDIT,
        telling=[["age", "sex", "egfr", "uacr"], ["age", "sex", "hemoglobin", "mcv", "bmi", "hba1c"]],
        describe=_describe,
    )


def kdigo_categories(egfr: Floats, uacr: Floats) -> Floats:
    """An unmeasured eGFR or UACR counts as normal, as it does for the card."""
    stages = zip(map(kdigo.g_stage, np.nan_to_num(egfr, nan=90)), map(kdigo.a_stage, np.nan_to_num(uacr)), strict=True)
    return np.array([kdigo.heat_map(g, a)[0] for g, a in stages], dtype=np.float64)


def _describe(_: Manifest, outcome: Outcome) -> dict[str, Any]:
    sample, risks = outcome.judged, {}
    for name, (_title, kept) in SUBSETS.items():
        would_abstain = np.isnan(sample.inputs([one for one in RECIPE.any_of if one in kept])).all(axis=1)
        risks[name] = np.where(would_abstain, np.nan, risks_from(outcome, COLUMNS, kept))
    category, age = kdigo_categories(*sample.inputs(["egfr", "uacr"]).T), sample.column("age")

    def among_ckd(score: Floats) -> Floats:
        return np.where(category > 1, score, np.nan)

    performance = [
        *(evaluation(name, SUBSETS[name][0], sample.scored(risk)) for name, risk in risks.items()),
        evaluation("ckd", "People with CKD markers, all labs", sample.scored(among_ckd(risks["all_labs"]))),
        evaluation(
            "ckd_egfr_uacr", "People with CKD markers, eGFR and UACR", sample.scored(among_ckd(risks["egfr_uacr"]))
        ),
        baseline("age_alone", "age alone", outcome, age),
        baseline("kdigo_alone", "KDIGO risk category alone", outcome, category),
        baseline("ckd_age_alone", "age alone, in people with CKD markers", outcome, among_ckd(age)),
        *evaluate_next_test(outcome, COLUMNS),
    ]
    return {"performance": performance, "limits": LIMITS}

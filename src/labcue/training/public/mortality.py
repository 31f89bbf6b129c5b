"""Death within a year, on NHANES 1999-2018."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labcue.clinical.inputs import INPUTS
from labcue.connectors.cohort.workers import Progress
from labcue.model_store.manifest import Evaluation, Manifest
from labcue.training import fitting
from labcue.training.blanking import keeping
from labcue.training.datasets import music, nhanes
from labcue.training.datasets.files import within
from labcue.training.datasets.tables import sample_of
from labcue.training.public.model import PublicModel, baseline, risks_from
from labcue.training.site import training
from labcue.training.site.bundling import Outcome, unfitted
from labcue.training.site.recipe import load_recipe
from labcue.training.validation.evaluations import evaluation

RECIPE = load_recipe("mortality-public")
COLUMNS = RECIPE.selection.columns
CONDITIONS = [name for name in COLUMNS if name.startswith("condition:")]
SUBSETS = {
    "with_labs": ("with labs", COLUMNS),
    "without_labs": ("without labs", [name for name in COLUMNS if not INPUTS[name].analytes]),
}
LATE_FROM = 2009
# MUSIC records no use of care.
ASSUMED = {"admissions": 0, "visits": 6}

LIMITS = [
    "It learned from US adults who lived at home and could come to an examination. It is too low for people in "
    "nursing homes and after a hospital stay.",
    "NHANES conditions and use of care are self-reported. A chart's are coded, and miss care that was given elsewhere. "
    "Its cancers include those of the skin.",
    "NHANES does not record dementia, frailty, metastases or how severe a liver disease is, so the model knows none "
    "of them. Dialysis was not asked about in 1999-2000.",
    "NHANES caps age at 85 (80 from 2007), so the risk of the very old is too low. It has no one under 20.",
    "RDW before 2013 was moved up by 0.7, the step in its median when NHANES changed its analyser. Another analyser "
    "shifts the risk.",
    "Rows are not survey-weighted. NCHS replaces some follow-up times with synthetic ones.",
]


def prepare(data: Path, scratch: Path, seed: int, progress: Progress) -> PublicModel:
    folder, clinic = within(data, "nhanes"), music.outpatients(within(data, "music-hf"))
    cycles = progress(nhanes.CYCLES, "Reading NHANES", len(nhanes.CYCLES))
    adults = pd.concat([nhanes.adults(folder, cycle, (f"HUQ{cycle.suffix}",)) for cycle in cycles])
    return PublicModel(
        RECIPE,
        nhanes.as_table(adults, nhanes.death_within_a_year(adults)),
        release="1.1",
        data="NHANES 1999-2018, adults from 20, with deaths to 2019",
        credit=f"{nhanes.CREDIT} Measured also on {music.CREDIT}.",
        telling=[["age", "sex", "egfr", "uacr"], ["age", "sex", "hemoglobin", "mcv", "wbc", "platelets"]],
        describe=partial(_describe, years=adults.year.to_numpy(), clinic=clinic, seed=seed, progress=progress),
    )


def _describe(
    _: Manifest, outcome: Outcome, years: np.ndarray, clinic: pd.DataFrame, seed: int, progress: Progress
) -> dict[str, Any]:
    sample = outcome.judged
    is_late = years[sample.rows.patient.astype(int)] >= LATE_FROM
    heart_failure, caveat = _in_heart_failure(outcome, clinic, progress)
    performance = [
        *(
            evaluation(name, f"Cross-validated, {title}", sample.scored(risks_from(outcome, COLUMNS, kept)))
            for name, (title, kept) in SUBSETS.items()
        ),
        *_in_later_years(outcome, is_late, seed, progress),
        *heart_failure,
        baseline("age_alone", "age alone", outcome, sample.column("age")),
    ]
    return {"performance": performance, "limits": [caveat, *LIMITS]}


def _in_later_years(outcome: Outcome, is_late: np.ndarray, seed: int, progress: Progress) -> list[Evaluation]:
    data, splits = training.data_of(RECIPE, outcome.judged), [(~is_late, is_late)]
    [models] = fitting.fit_folds(
        training.methods_of(RECIPE, data, seed), data, splits, seed, progress, "Fitting the early cycles"
    ).values()
    return [
        evaluation(
            f"late_{name}",
            f"Trained on 1999-2008, tested on 2009-2018, {title}",
            outcome.judged.scored(fitting.held_out(models, keeping(data.x, COLUMNS, kept), splits)),
        )
        for name, (title, kept) in SUBSETS.items()
    ]


def _in_heart_failure(outcome: Outcome, clinic: pd.DataFrame, progress: Progress) -> tuple[list[Evaluation], str]:
    told = outcome.judged.where(outcome.judged.column("input:condition:heart_failure") == 1)
    rows = sample_of(clinic.assign(**ASSUMED), unfitted(RECIPE), progress)
    outpatients, admitted = rows.scored(outcome.predict(x := rows.inputs(COLUMNS))), x.copy()
    admitted[:, COLUMNS.index("admissions")] = 1
    figures = [
        evaluation("heart_failure", "Cross-validated, people who report heart failure", told),
        evaluation(
            "music",
            "MUSIC: outpatients of heart failure clinics, with six visits and no admission assumed",
            outpatients,
        ),
    ]
    # NHANES's people with heart failure of whom no more is known than of MUSIC's.
    unrecorded = ["admissions", *(f"condition:{name}" for name in ("stroke", "copd", "cancer"))]
    alike = told.where(told.inputs(unrecorded).sum(axis=1) == 0)
    caveat = (
        f"It is far too low in the heart failure of a clinic: it gives {outpatients.expected().value:.1%} where "
        f"{outpatients.observed().value:.1%} died, or {outcome.predict(admitted).mean():.1%} with an admission "
        "assumed. The heart failure that people report is milder: of those with no admission, stroke, COPD or cancer, "
        f"{alike.observed().value:.1%} died, and the model gives {alike.expected().value:.1%}. NHANES records no "
        "ejection fraction or NYHA class to tell the two apart. So no card or page states its figure in heart failure."
    )
    return figures, caveat

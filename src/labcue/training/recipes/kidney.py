"""Ten-year death from heart disease, stroke, kidney disease or diabetes, on NHANES 1999-2008."""

from pathlib import Path

import numpy as np
import pandas as pd

from labcue.clinical import kdigo
from labcue.connectors.cohort.workers import Progress
from labcue.model_store.manifest import Evaluation, Manifest, Selection, Training
from labcue.training import learner, metrics, subsets
from labcue.training.arrays import Floats
from labcue.training.cohort import Cohort, build_cohort
from labcue.training.datasets import nhanes
from labcue.training.folds import run_all
from labcue.training.next_test import evaluate_next_test
from labcue.training.packaging import package, spec

TWO_YEARS = 2 * 365 * 24
FACTS = ["age", "sex", "comorbidity_count"]

# The tests that come and go together, each with its chance of being blanked.
PANELS = {
    ("egfr",): 0.2,
    ("uacr",): 0.3,
    ("bmi",): 0.6,
    ("sbp", "dbp"): 0.6,
    ("glucose_fasting",): 0.6,
    ("hba1c",): 0.6,
    ("hemoglobin", "mcv"): 0.6,
    ("nlr",): 0.6,
    ("ferritin",): 0.6,
    ("transferrin_saturation",): 0.6,
    ("albumin",): 0.6,
    ("bicarbonate",): 0.6,
    ("crp",): 0.6,
}

SELECTION = Selection(
    inputs=[
        *(spec(name, required=name == "age") for name in FACTS),
        *(spec(name, hours=TWO_YEARS) for panel in PANELS for name in panel),
    ],
    any_of=["egfr", "uacr"],
    excluded=["pregnant", "dialysis"],
    at_home_only=True,
)
COLUMNS = SELECTION.columns

RAISES, LOWERS = {"age", "comorbidity_count", "uacr", "hba1c", "nlr", "crp"}, {"egfr", "albumin"}
DESIGN = learner.Design(
    directions=tuple((name in RAISES) - (name in LOWERS) for name in COLUMNS),
    penalty=3,
    trees=300,
    depth=3,
    min_child_weight=5,
)
# People with CKD sit at the top of the range, where other deaths compete and risk flattens: hence the bend.
LEARNER = subsets.SubsetLearner(COLUMNS, PANELS | {("sex",): 0.1, ("comorbidity_count",): 0.2}, DESIGN, knee_risk=0.1)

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


def train(data: Path, seed: int, progress: Progress) -> tuple[Manifest, bytes]:
    cycles = progress(nhanes.WITH_TEN_YEARS, "Reading NHANES", len(nhanes.WITH_TEN_YEARS))
    table = pd.concat([nhanes.adults(data, cycle, cycle.panel) for cycle in cycles])
    cohort = build_cohort(progress(nhanes.kidney_examples(table), "Building charts", len(table)), SELECTION)
    model, held_out = LEARNER.cross_validate(cohort, seed, progress)

    return package(
        model,
        SELECTION,
        cohort.rows,
        release="1.0",
        telling=[["age", "sex", "egfr", "uacr"], ["age", "sex", "hemoglobin", "mcv", "bmi", "hba1c"]],
        seed=seed,
        name="kidney",
        title="Kidney risk from routine labs",
        outcome="death from heart disease, stroke, kidney disease or diabetes within 10 years",
        horizon_hours=10 * 365.25 * 24,
        population="Adults who are not pregnant and not on dialysis, on results drawn outside hospital",
        rules="kidney",
        explained_together={"blood pressure": ["sbp", "dbp"]},
        performance=[
            *_performance(cohort, _held_out_risks(held_out), seed, progress),
            *evaluate_next_test(cohort.rows, held_out, seed),
        ],
        training=Training(
            data="NHANES 1999-2008, adults from 20, with deaths to 2019",
            credit=nhanes.CREDIT,
            rows=len(cohort.y),
            events=int(cohort.y.sum()),
            left_out=cohort.left_out,
            learner=LEARNER.description,
            validation=f"{subsets.FOLDS}-fold cross-validation, with recalibration inside the folds. "
            f"95% intervals from {metrics.RESAMPLES} resamples of people.",
            seed=seed,
        ),
        limits=LIMITS,
    )


def kdigo_categories(rows: pd.DataFrame) -> Floats:
    """An unmeasured eGFR or UACR counts as normal, as it does for the card."""
    stages = zip(rows.egfr.fillna(90).map(kdigo.g_stage), rows.uacr.fillna(0).map(kdigo.a_stage), strict=True)
    return np.array([kdigo.heat_map(g, a)[0] for g, a in stages], dtype=np.float64)


def _held_out_risks(held_out: subsets.HeldOut) -> dict[str, Floats]:
    """For each subset of inputs; NaN where the model would abstain on that subset."""
    risks = {}
    for name, (_, kept) in SUBSETS.items():
        needed = [COLUMNS.index(column) for column in SELECTION.any_of if column in kept]
        risks[name] = np.where(np.isnan(held_out.x[:, needed]).all(axis=1), np.nan, held_out.risks(kept))
    return risks


def _performance(cohort: Cohort, risks: dict[str, Floats], seed: int, progress: Progress) -> list[Evaluation]:
    rows = cohort.rows
    category, age = kdigo_categories(rows), rows.age.to_numpy(np.float64)

    def among_ckd(score: Floats) -> Floats:
        return np.where(category > 1, score, np.nan)

    scores = [
        *((name, SUBSETS[name][0], metrics.RISK, risk) for name, risk in risks.items()),
        ("ckd", "People with CKD markers, all labs", metrics.RISK, among_ckd(risks["all_labs"])),
        ("ckd_egfr_uacr", "People with CKD markers, eGFR and UACR", metrics.RISK, among_ckd(risks["egfr_uacr"])),
        ("age_alone", "Baseline: age alone", metrics.RANKING, age),
        ("kdigo_alone", "Baseline: KDIGO risk category alone", metrics.RANKING, category),
        ("ckd_age_alone", "Baseline: age alone, in people with CKD markers", metrics.RANKING, among_ckd(age)),
    ]
    jobs = []
    for name, title, measured, score in scores:
        scored = ~np.isnan(score)
        jobs.append((name, title, measured, cohort.y[scored], score[scored], cohort.patients[scored], seed))
    return run_all(metrics.evaluate, jobs, "Measuring", progress)

"""Death within a year, on NHANES 1999-2018."""

from pathlib import Path

import numpy as np
import pandas as pd

from labcue.connectors.cohort.workers import Progress
from labcue.model_store.manifest import Evaluation, Manifest, Selection, Threshold, Training
from labcue.training import learner, metrics, subsets
from labcue.training.arrays import Floats
from labcue.training.blanking import keeping
from labcue.training.cohort import Cohort, build_cohort
from labcue.training.datasets import nhanes
from labcue.training.folds import run_all
from labcue.training.packaging import package, spec

TWO_YEARS = 2 * 365 * 24
PROMPT_FROM = 0.10
LATE_FROM = 2009

CONDITIONS = [
    f"condition:{name}"
    for name in ("heart_failure", "infarction", "stroke", "copd", "liver_disease", "cancer", "diabetes")
]
FACTS = ["age", "sex", "comorbidity_count", *CONDITIONS, "admissions", "visits"]
PANELS = {
    ("egfr",): 0.4,
    ("uacr",): 0.6,
    ("bmi",): 0.5,
    ("sbp", "dbp"): 0.5,
    ("hba1c",): 0.6,
    ("hemoglobin", "mcv", "rdw_cv", "wbc", "platelets"): 0.4,
    ("nlr",): 0.5,
    ("albumin",): 0.5,
    ("bicarbonate",): 0.5,
}
SELECTION = Selection(
    inputs=[
        *(spec(name, required=name != "sex") for name in FACTS),
        *(spec(name, hours=TWO_YEARS) for panel in PANELS for name in panel),
    ],
    excluded=["metastatic_cancer", "severe_liver", "dialysis", "hospital"],
    at_home_only=True,
)
COLUMNS = SELECTION.columns

RAISES, LOWERS = {"age", "comorbidity_count", *CONDITIONS, "admissions", "uacr", "nlr", "rdw_cv"}, {"albumin"}
LEARNER = subsets.SubsetLearner(
    COLUMNS,
    PANELS | {("sex",): 0.1},
    learner.Design(
        directions=tuple((name in RAISES) - (name in LOWERS) for name in COLUMNS),
        penalty=3,
        trees=300,
        depth=3,
        min_child_weight=5,
    ),
    knee_risk=0.03,
)
SUBSETS = {"with_labs": ("with labs", COLUMNS), "without_labs": ("without labs", FACTS)}

LIMITS = [
    "It learned from US adults who lived at home and could come to an examination. It is too low for people in "
    "nursing homes and after a hospital stay, and has no external validation.",
    "NHANES conditions and use of care are self-reported. A chart's are coded, and miss care that was given elsewhere. "
    "Its cancers include those of the skin.",
    "NHANES does not record dementia, frailty, metastases or how severe a liver disease is, so the model knows none "
    "of them. Dialysis was not asked about in 1999-2000.",
    "NHANES caps age at 85 (80 from 2007), so the risk of the very old is too low. It has no one under 20.",
    "RDW before 2013 was moved up by 0.7, the step in its median when NHANES changed its analyser. Another analyser "
    "shifts the risk.",
    "Rows are not survey-weighted. NCHS replaces some follow-up times with synthetic ones.",
]


def train(data: Path, seed: int, progress: Progress) -> tuple[Manifest, bytes]:
    cycles = progress(nhanes.CYCLES, "Reading NHANES", len(nhanes.CYCLES))
    table = pd.concat([nhanes.adults(data, cycle, (f"HUQ{cycle.suffix}",)) for cycle in cycles])
    cohort = build_cohort(progress(nhanes.mortality_examples(table), "Building charts", len(table)), SELECTION)
    model, held_out = LEARNER.cross_validate(cohort, seed, progress)
    late = table.year.reindex(cohort.rows.patient.astype(int)).to_numpy() >= LATE_FROM
    *performance, flags = _performance(cohort, held_out, late, seed, progress)

    return package(
        model,
        SELECTION,
        cohort.rows,
        release="1.0",
        telling=[["age", "sex", "egfr", "uacr"], ["age", "sex", "hemoglobin", "mcv", "wbc", "platelets"]],
        seed=seed,
        name="mortality",
        title="One-year mortality",
        outcome="death within a year",
        horizon_hours=365.25 * 24,
        population="Adults who are not in hospital or within 30 days of it, and have no metastatic cancer, severe "
        "liver disease or dialysis",
        rules="mortality",
        explained_together={"blood pressure": ["sbp", "dbp"], "diagnoses": ["comorbidity_count", *CONDITIONS]},
        thresholds=[Threshold(level="elevated", risk=PROMPT_FROM, **flags.metrics)],
        performance=performance,
        training=Training(
            data="NHANES 1999-2018, adults from 20, with deaths to 2019",
            credit=nhanes.CREDIT,
            rows=len(cohort.y),
            events=int(cohort.y.sum()),
            left_out=cohort.left_out,
            learner=LEARNER.description,
            validation=f"{subsets.FOLDS}-fold cross-validation, with recalibration inside the folds; and a model of "
            f"the cycles before {LATE_FROM}, tested on the rest. 95% intervals from {metrics.RESAMPLES} resamples "
            "of people.",
            seed=seed,
        ),
        limits=LIMITS,
    )


def _performance(
    cohort: Cohort, held_out: subsets.HeldOut, late: np.ndarray, seed: int, progress: Progress
) -> list[Evaluation]:
    """The last is that of the threshold."""
    x, y, everyone = held_out.x, cohort.y, np.ones(len(late), dtype=bool)
    [early] = run_all(LEARNER.fit, [(x[~late], y[~late], seed)], "Fitting the early cycles", progress)
    risks = {name: held_out.risks(kept) for name, (_, kept) in SUBSETS.items()}

    def later(kept: list[str]) -> Floats:
        return early.predict(keeping(x, COLUMNS, kept))

    scores = [
        *((name, f"Cross-validated, {SUBSETS[name][0]}", metrics.RISK, risk, everyone) for name, risk in risks.items()),
        *(
            (f"late_{name}", f"Trained on 1999-2008, tested on 2009-2018, {title}", metrics.RISK, later(kept), late)
            for name, (title, kept) in SUBSETS.items()
        ),
        ("age_alone", "Baseline: age alone", metrics.RANKING, x[:, COLUMNS.index("age")], everyone),
        ("flags", "", metrics.FLAGS, (risks["with_labs"] >= PROMPT_FROM).astype(np.float64), everyone),
    ]
    jobs = [
        (n, title, measured, y[rows], s[rows], cohort.patients[rows], seed) for n, title, measured, s, rows in scores
    ]
    return run_all(metrics.evaluate, jobs, "Measuring", progress)

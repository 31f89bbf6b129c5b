"""A panel of routine labs for kidney patients: its cohort as published, and corrected."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from labcue.clinical import kdigo
from labcue.clinical.inputs import INPUTS
from labcue.services.registry import bundled
from labcue.training.arrays import Floats
from labcue.training.datasets import nhanes, uci
from labcue.training.datasets.files import within
from labcue.training.datasets.tables import sample_of
from labcue.training.fitting import Data
from labcue.training.learners.base import narrowed
from labcue.training.learners.registry import LEARNERS
from labcue.training.public.kidney import COLUMNS, RECIPE, kdigo_categories
from labcue.training.studies.study import BUNDLED, Method, Study, Trial, auroc_of, by_recipe, data_of
from labcue.training.validation.resampling import Resampling
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section, shown

PAPER = "“Internal Accuracy Is Not Transportability”, on a biomarker panel for chronic kidney disease"
CREDIT = f"{nhanes.CREDIT} Rubini, Soundarapandian and Eswaran: UCI data set 336 (CC BY 4.0)."

XGBOOST = {"n_estimators": 300, "max_depth": 5, "learning_rate": 0.05}
XGBOOST |= {"subsample": 1, "colsample_bytree": 1, "min_child_weight": 1}
LIGHTGBM = {"num_iterations": 300, "num_leaves": 31, "learning_rate": 0.05}
LIGHTGBM |= {"feature_fraction": 1, "lambda_l2": 0, "min_sum_hessian_in_leaf": 1e-3}
# Each with the paper's settings and AUROC.
FIVE: dict[str, tuple[dict[str, Any], str]] = {
    "logistic": ({"class_weight": "balanced"}, "0.901"),
    "ridge": ({}, "0.901"),
    "random-forest": ({"n_estimators": 200, "min_samples_leaf": 20}, "0.907"),
    "xgboost": (XGBOOST, "0.909"),
    "lightgbm": (LIGHTGBM, "0.907"),
}
# What each step adds, and the paper's figure.
STEPS = {
    "age, sex, BMI, conditions, eGFR, UACR": (["age", "sex", "bmi", "comorbidity_count", "egfr", "uacr"], "0.893"),
    "and blood pressure": (["sbp", "dbp"], "0.896"),
    "and glucose, HbA1c": (["glucose_fasting", "hba1c"], "+0.001"),
    "and anaemia, iron": (["hemoglobin", "mcv", "ferritin", "transferrin_saturation"], "+0.008"),
    "and albumin, bicarbonate": (["albumin", "bicarbonate"], "+0.001"),
    "and CRP, NLR": (["crp", "nlr"], "0.912"),
}
CORE = ["age", "sex", "uacr", *(name for step in list(STEPS.values())[3:] for name in step[0])]
SHAP = {"age": "1.210", "uacr": "0.403", "crp": "0.358", "ferritin": "0.267"}
HS_CRP_FROM = 2015
# The five that the paper's cohort comes from.
CYCLES = [cycle for cycle in nhanes.CYCLES if cycle.year in (1999, 2005, 2009, 2015, 2017)]
# Only its ablation has eGFR.
PANEL = [name for name in COLUMNS if name != "egfr"]
XGB = LEARNERS["xgboost"].title


def run(study: Study) -> None:
    rows, one_unit, design = _published_cohort(study)
    # CDC files CRP in mg/dL, and later in mg/L.
    scale = np.where((np.array(COLUMNS) == "crp") & (rows.year.to_numpy()[:, None] < HS_CRP_FROM), 0.1, 1)
    as_filed, one_unit = (replace(one_unit, x=_winsorised(x)) for x in (one_unit.x * scale, one_unit.x))
    five = {LEARNERS[name].title: study.as_given(name, **settings) for name, (settings, _) in FIVE.items()}
    trial, xgboost = study.trial(five, as_filed.only(PANEL), "Five learners, as published"), {XGB: five[XGB]}
    counts = f"{len(rows):,}, {int(as_filed.y.sum()):,}"
    study.beside(
        "Adults, events", "24,027, 841", counts, "From the five cycles that it names. Its code is not at hand."
    )
    why = "With CRP as CDC files it: in mg/dL and later in mg/L, which tells the trees the cycle. The paper says that "
    why += "it harmonised CRP; we infer from its median of 0.52 that it did not."
    study.beside("AUROC of XGBoost", "0.909", trial.auroc(XGB), why)
    _five(study, trial, Sample.of(trial.data.y, trial.data.patients, design, rows.WTMEC2YR.to_numpy()))
    is_complete = rows.year.to_numpy() <= nhanes.WITH_TEN_YEARS[-1].year
    ours, cohort = _corrected(study, trial, xgboost, one_unit.only(PANEL), is_complete)
    _ablation(study, xgboost, as_filed, one_unit)
    _shap(study, five[LEARNERS["lightgbm"].title], as_filed.only(PANEL), one_unit.only(PANEL))
    theirs, our_own = (kdigo_categories(*its[["input:egfr", "input:uacr"]].to_numpy().T) for its in (rows, cohort.rows))
    _reclassified(study, theirs, trial.risks[XGB], our_own, ours.risks[BUNDLED])
    _on_uci(study, xgboost, as_filed)


def _cohort(study: Study, table: pd.DataFrame) -> tuple[pd.DataFrame, Sample]:
    table = study.fewer(table, nhanes.cardiorenal_death(table))
    return table, study.cohort(nhanes.as_table(table, nhanes.cardiorenal_death(table)), RECIPE)


def _published_cohort(study: Study) -> tuple[pd.DataFrame, Data, Resampling]:
    table = study.nhanes(CYCLES, lambda cycle: cycle.panel, corrected=False)
    design = Resampling.of_survey(table.SDMVSTRA.astype(str), table.SDMVPSU.astype(str))
    table, cohort = _cohort(study, table.assign(unit=design.units))
    rows = cohort.rows.filter(like="input:").join(table[["year", "WTMEC2YR", "unit"]].reset_index(drop=True))
    kept = np.isfinite(cohort.inputs(["egfr", "uacr"])).all(axis=1) & (
        np.isfinite(cohort.inputs(CORE)).sum(axis=1) >= 9
    )
    return rows[kept], data_of(cohort, COLUMNS).where(kept), replace(design, units=rows.unit[kept].to_numpy())


def _winsorised(x: Floats) -> Floats:
    return np.asarray(np.clip(x, *np.nanquantile(x, [0.01, 0.99], axis=0)))


def _five(study: Study, trial: Trial, weighted: Sample) -> None:
    lines = [
        [name, paper, trial.auroc(name), auroc_of(weighted, trial.risks[name])]
        for name, (_, paper) in zip(trial.models, FIVE.values(), strict=True)
    ]
    study.beside("The same, survey-weighted", "0.895 to 0.922", auroc_of(weighted, trial.risks[XGB]))
    how = "The paper's cohort and settings. The weighted interval is by a jackknife over the survey's sampling units."
    study.sections.append(Section("Five learners", how, ["", "The paper", "AUROC", "Survey-weighted"], lines))


def _corrected(
    study: Study, published: Trial, xgboost: dict[str, Method], one_unit: Data, is_complete: np.ndarray
) -> tuple[Trial, Sample]:
    _, cohort = _cohort(study, study.nhanes(nhanes.WITH_TEN_YEARS, lambda cycle: cycle.panel))
    data = data_of(cohort, COLUMNS, RECIPE)
    methods = by_recipe(RECIPE, data, study.seed) | study.tuned([*FIVE, "catboost", "ebm"])
    ours = study.trial(methods, data, "Learners, corrected")
    in_one_unit = study.trial(xgboost, one_unit, "CRP in one unit")
    followed = study.trial(xgboost, one_unit.where(is_complete), "Complete follow-up")
    steps = {
        "As published": published.scored(XGB),
        "CRP in one unit": in_one_unit.scored(XGB),
        "That model, in the cycles with ten years of follow-up": in_one_unit.scored(XGB).where(is_complete),
        "Trained on those cycles alone": followed.scored(XGB),
        "Ours: assays corrected, any subset of labs": ours.scored(BUNDLED),
    }
    lines = [
        [name, f"{len(s.rows):,}", f"{s.is_event.sum():,}", shown(s, s.auroc()), shown(s, s.observed_expected(), ".2f")]
        for name, s in steps.items()
    ]
    study.beside("With CRP in one unit", "", in_one_unit.auroc(XGB))
    why = "It counts people who were followed for two to four years as free of a ten-year outcome."
    study.beside("Observed over expected, where follow-up is complete", "", lines[2][4], why)
    study.beside("AUROC of our model", "", ours.auroc(BUNDLED), "On the cycles with ten years of follow-up.")
    study.findings.append(ours.against_bundled())
    headers = ["", "Adults", "Events", "AUROC", "Observed over expected"]
    study.sections += [
        Section(
            "From the published cohort to the corrected one", "Ours has all five cycles up to 2008.", headers, lines
        ),
        ours.table("The learners, corrected", "On blanked copies, tuned and calibrated inside the folds.", BUNDLED),
    ]
    return ours, cohort


def _ablation(study: Study, xgboost: dict[str, Method], *both: Data) -> None:
    columns: list[str] = []
    lines = []
    for name, (added, paper) in STEPS.items():
        columns = [*columns, *added]
        lines.append([name, paper, *(study.trial(xgboost, data.only(columns), name).auroc(XGB) for data in both)])
    headers = ["Inputs", "The paper", "AUROC, CRP as filed", "CRP in one unit"]
    how = "The published cohort. Which tests a person has also tells their cycle, and so how long they were followed."
    study.sections.append(Section("Ablation", how, headers, lines))


def _shap(study: Study, lightgbm: Method, as_filed: Data, one_unit: Data) -> None:
    def contributions(data: Data) -> Floats:
        model: Any = study.fitted({"": lightgbm}, data, "SHAP")[""]
        return np.asarray(abs(model.scorer.booster.predict(narrowed(data.x), pred_contrib=True)[:, :-1]))

    shap, glucose, hemoglobin = contributions(as_filed), *map(as_filed.column, ("glucose_fasting", "hemoglobin"))
    groups = {"Glucose from 126": glucose >= 126, "Others": ~(glucose >= 126)}
    groups |= {"Hemoglobin below 12": hemoglobin < 12, "From 12": hemoglobin >= 12}
    means = [shap.mean(0), *(shap[among].mean(0) for among in groups.values()), contributions(one_unit).mean(0)]
    lines = [
        [INPUTS[PANEL[n]].label, SHAP.get(PANEL[n], ""), *(f"{its[n]:.3f}" for its in means)]
        for n in np.argsort(-means[0])
    ]
    top = ", ".join(line[0] for line in lines[:4])
    study.beside("The four inputs with the most SHAP", "Age, UACR, CRP, Ferritin", top)
    how = "LightGBM's mean absolute SHAP value on the logit. The paper has CRP at 0.463 in diabetes and ferritin at "
    how += "0.547 in anaemia."
    study.sections.append(Section("SHAP", how, ["", "The paper", "All", *groups, "All, CRP in one unit"], lines))


def _reclassified(study: Study, category: Floats, risk: Floats, our_category: Floats, our_risk: Floats) -> None:
    tier, ours = (np.array([kdigo.model_tier(one) for one in its]) for its in (risk, our_risk))
    moved = f"{(tier > category).mean():.1%}, {(tier < category).mean():.1%}"
    study.beside("Tier above and below KDIGO's", "3.6%, 14.2%", moved)
    raised = f"{(ours > our_category)[our_category > 1].mean():.1%}"
    why = "labcue gives a tier only with CKD, and never lowers KDIGO's: that would withhold proven treatment."
    study.beside("People with CKD whose tier our model raises", "", raised, why)
    lines = [
        [f"KDIGO {k} ({name})", *(f"{((category == k) & (tier == n)).sum():,}" for n in range(1, 5))]
        for k, name in kdigo.RISK_CATEGORIES.items()
    ]
    headers = ["", *(f"Model tier {n}" for n in range(1, 5))]
    study.sections.append(Section("Reclassification", "People, by the published XGBoost.", headers, lines))


def _on_uci(study: Study, xgboost: dict[str, Method], data: Data) -> None:
    table = uci.patients(within(study.folder, "uci-ckd"))
    # The paper reads `bp` as systolic.
    given = {"age": table.age, "sbp": table.bp, "dbp": 0.6 * table.bp, "hemoglobin": table.hemo}
    given |= {"glucose_fasting": table.bgr, "comorbidity_count": table.conditions}
    panels = {
        "all 17 inputs": (PANEL, "0.598 (0.540 to 0.654)"),
        "without TSAT": ([name for name in PANEL if name != "transferrin_saturation"], "0.712 (0.663 to 0.763)"),
        "the six that UCI has": (list(given), "0.796 (0.752 to 0.836)"),
    }
    everyone = Sample.of(table.ckd.to_numpy(np.float64), np.arange(len(table)))
    for name, (columns, paper) in panels.items():
        x = pd.DataFrame(given).reindex(columns=columns).to_numpy(np.float64)
        risk = study.fitted(xgboost, data.only(columns), f"For UCI: {name}")[XGB].predict(x)
        why = "UCI lacks most inputs, so these three turn on where the trees send a missing value." * (columns == PANEL)
        study.beside(f"AUROC on UCI, {name}", paper, auroc_of(everyone, risk), why)
    sample = sample_of(uci.as_table(table), bundled("kidney"), study.progress)
    risk = sample.column("risk")
    why = f"Not refitted. The {len(risk)} adults whom it scores, on age, creatinine, hemoglobin and pressure."
    study.beside("AUROC on UCI, the bundled model", "", auroc_of(sample, risk), why)
    why = "UCI's label is having CKD, which creatinine defines. It is a weak test of a prognosis."
    study.beside("AUROC on UCI, creatinine alone", "", auroc_of(sample, table.sc.to_numpy()[sample.rows.index]), why)

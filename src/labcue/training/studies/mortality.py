"""Death within a year, from conditions and use of care."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

from labcue.clinical import kdigo
from labcue.clinical.inputs import INPUTS
from labcue.training.datasets import nhanes
from labcue.training.fitting import Data
from labcue.training.learners.registry import LEARNERS
from labcue.training.public.mortality import COLUMNS, CONDITIONS, LATE_FROM, RECIPE
from labcue.training.studies import effects
from labcue.training.studies.study import BUNDLED, Method, Study, Trial, by_recipe, data_of, with_inputs
from labcue.training.validation import curves, plots, statistics
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section, compared, shown

PAPER = "Habbous et al. 2026, on one-year mortality in Ontario"
CREDIT = nhanes.CREDIT

TOLD = "condition:kidney_disease"
WITHOUT_KIDNEY = ["age", "sex", *CONDITIONS, "admissions", "visits"]
MONTH_HOURS = 365.25 * 24 / 12
LOGISTIC, CATBOOST = LEARNERS["logistic"].title, LEARNERS["catboost"].title
# AUROC, PR-AUC, Brier score and quantile ICI.
FIGURES = {LOGISTIC: "0.926, 0.256, 0.0085, 0.0022", CATBOOST: "0.933, 0.281, 0.0083, 0.0003"}


def run(study: Study) -> None:
    table = study.nhanes(nhanes.CYCLES, lambda cycle: (f"HUQ{cycle.suffix}",))
    table = study.fewer(table, nhanes.death_within_a_year(table))
    cohort = study.cohort(nhanes.as_table(table, nhanes.death_within_a_year(table)), with_inputs(RECIPE, {TOLD: {}}))
    people, every = table.iloc[cohort.rows.index], data_of(cohort, [*COLUMNS, TOLD])

    catboost = study.as_given("catboost", iterations=400, depth=4, learning_rate=0.03)
    two = {LOGISTIC: study.as_given("logistic"), CATBOOST: catboost}
    plain = study.trial(two, every.only([*WITHOUT_KIDNEY, TOLD]), "Without labs")
    why = f"It had the records of 12 million people, those in hospices and homes too. Here are {len(every.y):,} who "
    why += f"could come to a survey, with {int(every.y.sum())} deaths, eight conditions and no labs. At this size "
    why += "the ICI is mostly noise."
    whys = {LOGISTIC: why, CATBOOST: "For so few deaths, 400 trees of depth 4 in place of its 1,000 of depth 6."}
    for name, auroc, _, *rest in compared(plain.sample, plain.risks, LOGISTIC)[1]:
        ours = ", ".join([auroc.split()[0], *rest[:3]])
        study.beside(f"{name}: AUROC, PR-AUC, Brier, ICI", FIGURES[name], ours, whys[name])

    recipe = by_recipe(RECIPE, data := data_of(cohort, COLUMNS, RECIPE), study.seed)
    trial = study.trial(recipe | study.tuned(LEARNERS), data, "Comparing learners")
    study.beside("AUROC of our model, with labs", "", trial.auroc(BUNDLED))
    study.findings.append(trial.against_bundled())
    how = "With labs, on blanked copies; tuned and calibrated inside the folds."
    study.sections.append(trial.table("The learners", how, BUNDLED))
    _kidney(study, catboost, every, plain)
    _effects(study, plain, trial)
    _shapes(study, every.only(COLUMNS))
    _survival(study, trial, people)
    _drift(study, recipe, trial.data, people.year.to_numpy())


def _kidney(study: Study, catboost: Method, every: Data, by_diagnosis: Trial) -> None:
    """As in the paper, no creatinine counts as no disease."""
    egfr, stages = np.nan_to_num(every.column("egfr"), nan=90), list(kdigo.G_STAGES)
    data = every.only(WITHOUT_KIDNEY)
    stage = [stages.index(kdigo.g_stage(value)) for value in egfr]
    staged = replace(data, columns=[*data.columns, "egfr"], x=np.column_stack([data.x, stage]))
    risks = {
        "neither": study.trial({"": catboost}, data, "Without the kidney").risks[""],
        "the diagnosis": by_diagnosis.risks[CATBOOST],
        "the stage": study.trial({"": catboost}, staged, "With the kidney stage").risks[""],
    }
    headers, rows = compared(by_diagnosis.sample, risks, "the diagnosis")
    times = (np.array(stage) >= stages.index("G3a")).sum() / every.column(TOLD).sum()
    why = "Its diagnoses are hospital codes, and ours are what people say of themselves."
    study.beside("CKD by creatinine, over CKD by diagnosis", "nearly 6 times", f"{times:.1f} times", why)
    why = "Its second model also has the type of cancer."
    study.beside("PR-AUC by diagnosis, and by stage", "0.281, 0.290", f"{rows[1][3]}, {rows[2][3]}", why)
    study.sections.append(Section("Kidney stage against diagnosis", "CatBoost, with no other lab.", headers, rows))


def _effects(study: Study, plain: Trial, with_labs: Trial) -> None:
    lost, labs = (effects.importance(*its, study.seed) for its in ((plain, CATBOOST), (with_labs, BUNDLED)))
    changes = {INPUTS[name].label: effects.marginal(plain, CATBOOST, name) for name in plain.data.columns}
    study.beside("The most important input", "Age", next(iter(lost)))
    name = max(changes, key=lambda name: changes[name][0])
    why = "NHANES records neither palliative care nor metastases. The recipe mortality-full takes them from an export."
    study.beside("The greatest marginal effect", "Palliative care, 4.03%", f"{name}, {changes[name][0]:.2%}", why)
    rows = [[name, f"{lost[name]:+.4f}", f"{changes[name][0]:+.2%}", f"{changes[name][1]:+.0%}"] for name in lost]
    how = "CatBoost without labs. Importance is the held-out AUROC that is lost when an input is shuffled. An effect "
    how += "is from no to yes (for sex, to male), or of one more year, admission or visit. None is a cause."
    top = [[name, f"{value:+.4f}"] for name, value in list(labs.items())[:10]]
    study.sections += [
        Section("Importance and marginal effects", how, ["", "Importance", "Average effect", "Relative effect"], rows),
        Section("Importance with labs", "The first ten inputs of our model.", ["", "Importance"], top),
    ]


def _shapes(study: Study, data: Data) -> None:
    [model] = study.fitted({"": study.as_given("ebm", interactions=0)}, data, "EBM").values()
    typical, names = np.nanmedian(data.x, axis=0), ["age", "visits", "egfr", "albumin", "rdw_cv", "bmi"]
    for name in names:
        grid, (low, high) = np.tile(typical, (200, 1)), np.nanquantile(data.column(name), [0.005, 0.995])
        grid[:, data.columns.index(name)] = values = np.linspace(low, high, 200)
        odds = np.exp(logit(model.predict(grid)) - logit(model.predict(typical[None])))
        with study.plots.axes(INPUTS[name].label, INPUTS[name].unit, "Odds, against the median", "") as axes:
            axes.step(values, odds, color=plots.BLUE)
            axes.axhline(1, ls="--", color=plots.GREY, lw=1.2)
            axes.set(ylim=(0, None))
    how = "An explainable boosting machine of all rows and inputs, with no interactions."
    study.sections.append(Section("Shapes", how, charts=study.charts(*(INPUTS[name].label for name in names))))


def _survival(study: Study, trial: Trial, people: pd.DataFrame) -> None:
    # Someone who died in the month of the examination has 0 months.
    hours = np.where(trial.data.y == 1, np.maximum(people.months, 0.5), nhanes.ONE_YEAR) * MONTH_HOURS
    rows = trial.sample.rows.assign(hours=hours, risk=trial.risks[BUNDLED])
    bands = curves.incidence_by_band(Sample(rows, nhanes.ONE_YEAR * MONTH_HOURS, trial.sample.resampling)) or {}
    plots.incidence(study.plots, bands)
    lines = [[f"{b['expected']:.2%}", f"{b['rows']:,}", f"{b['incidence'][-1]:.2%}"] for b in bands["bands"]]
    how, chart = "Our model's held-out risks.", {"Deaths over the year": study.plots["incidence"]}
    study.sections.append(Section("Survival by band of risk", how, ["Predicted", "People", "Died"], lines, chart))


def _drift(study: Study, recipe: dict[str, Method], data: Data, year: np.ndarray) -> None:
    model = study.fitted(recipe, data.where(year < LATE_FROM), "Fitting the early cycles")[BUNDLED]
    parts = {f"{start} to {start + 1}": year == start for start in np.unique(year[year >= LATE_FROM])}
    rows = []
    for name, among in (parts | {"All of these": year >= LATE_FROM}).items():
        late = data.where(among)
        sample = Sample.of(late.y, late.patients).scored(model.predict(late.x))
        figures = [shown(sample, sample.auroc()), shown(sample, sample.observed_expected(), ".2f")]
        rows.append(
            [
                name,
                f"{int(late.y.sum())}",
                *figures,
                f"{statistics.quantile_ici(sample.tally('risk'), int(late.y.sum())):.4f}",
            ]
        )
    why = "It looked two years on. Our model of 1999 to 2008 looks up to ten."
    study.beside("AUROC and ICI in later years", "0.933, 0.0008", f"{rows[-1][2].split()[0]}, {rows[-1][4]}", why)
    headers = ["Cycle", "Deaths", "AUROC", "Observed over expected", "Quantile ICI"]
    study.sections.append(Section("Drift", "Our recipe, fitted to the cycles up to 2008.", headers, rows))

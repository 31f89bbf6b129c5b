"""Sepsis from the blood count."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from labcue.training import metrics
from labcue.training.arrays import Floats
from labcue.training.datasets import physionet, sbc
from labcue.training.datasets.files import within
from labcue.training.fitting import Data, Predictor
from labcue.training.learners.registry import LEARNERS
from labcue.training.public.sepsis import recipe_for
from labcue.training.site.recipe import Recipe, load_recipe
from labcue.training.studies import effects
from labcue.training.studies.sepsis_stays import windows_and_wards
from labcue.training.studies.study import BUNDLED, Method, Study, Trial, auroc_of, by_recipe, data_of
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section, shown
from labcue.training.validation.statistics import delong

PAPER = "Steinbach et al. 2024, on sepsis from the complete blood count"
CREDIT = (
    "Gibb, Ahrens, Steinbach and others, doi:10.5281/zenodo.6922967; Reyna and others, doi:10.13026/v64v-d857. "
    "Both CC BY 4.0. Our model's teachers: Walke and others, doi:10.1093/jalm/jfaf091."
)
RECIPE = load_recipe("sepsis-public")
COLUMNS = RECIPE.selection.columns
PUBLISHED = "RUSBoost as published"
SEEDS = 20
# Only the full file has more, and no tree sees a hundredth of these.
MAX_CONTROLS = 120_000
# The paper's specificity and PPV at each sensitivity.
POINTS = {0.9: ("65.1%", "0.34%"), 0.5: ("95.2%", "1.37%")}


def run(study: Study) -> None:
    with TemporaryDirectory() as scratch:
        recipe, source, table = recipe_for(folder := within(study.folder, "sbc"), Path(scratch))
        table = study.fewer(table, table.Label == 1)
        data = data_of(cohort := _cohort(study, table), COLUMNS)
        like_ours = data_of(cohort, COLUMNS, RECIPE)
        ours = by_recipe(recipe, like_ours, study.seed)[BUNDLED]
    two: dict[str, Method] = {
        PUBLISHED: _rusboost(study, splits=40),
        BUNDLED: partial(_blanked_like, like_ours.where(data.y < 0), ours),
    }
    trial = study.trial(two | study.tuned(LEARNERS), data, "Comparing learners")
    few = f"It trained on 1,488 septic cases. {source} gives {int(data.y.sum()):,} septic counts, cross-validated."
    few += " This RUSBoost is our own, and does not oversample pre-septic counts."
    study.beside("AUROC in Leipzig, RUSBoost", "0.872 (0.857 to 0.887)", trial.auroc(PUBLISHED), few)
    study.beside("AUROC in Leipzig, our model", "", trial.auroc(BUNDLED))
    study.findings.append(trial.against_bundled())
    how = "Folds by case. The published RUSBoost has 700 trees of 40 splits, and gives a score and no risk: only its "
    how += "ranking counts. The others are tuned and calibrated inside the folds."
    study.sections.append(trial.table("The learners", how, BUNDLED))
    _operating_points(study, trial)

    models, other = study.fitted(two, data, "Fitting to all rows"), sbc.greifswald(folder)
    external = _cohort(study, sbc.first_outside_icu(other))
    for name, model in models.items():
        found = auroc_of(external, model.predict(external.inputs(COLUMNS)))
        why = "Another endpoint: a stay's first count outside the ICU, against sepsis at any time in the stay."
        paper, why = ("0.805 (0.787 to 0.824)", why) if name == PUBLISHED else ("", "")
        study.beside(f"AUROC in Greifswald, {name}", paper, found, why)
    _importance(study, trial)
    _seeds(study, two, data)
    _maps(study, models, data)
    _procalcitonin(study, table.dropna(subset="PCT") if "PCT" in table else sbc.first_with(other, "procalcitonin"))
    _in_icu(study, data)

    elsewhere = sbc.as_published(folder, "Greifswald")
    kept = _cohort(study, elsewhere)
    centres = {
        "Greifswald": elsewhere.iloc[kept.rows.index].assign(risk=models[PUBLISHED].predict(kept.inputs(COLUMNS)))
    }
    if "Sender" in table:
        centres["Leipzig"] = table.iloc[cohort.rows.index].assign(risk=trial.risks[PUBLISHED])
    windows_and_wards(study, centres)


def _cohort(study: Study, table: pd.DataFrame) -> Sample:
    return study.cohort(sbc.as_table(table), RECIPE)


def _rusboost(study: Study, splits: int) -> Method:
    return partial(_on_most, study.as_given("rusboost", trees=700, splits=splits, leaf=1, rate=1))


def _on_most(method: Method, data: Data, seed: int) -> Predictor:
    kept = np.random.default_rng(seed).random(len(data.y)) < MAX_CONTROLS / len(data.y)
    return method(data.where(kept | (data.y == 1)), seed)


def _blanked_like(like: Data, method: Method, data: Data, seed: int) -> Predictor:
    """The other learners get the rows as the paper had them."""
    return method(replace(data, directions=like.directions, panels=like.panels), seed)


def _operating_points(study: Study, trial: Trial) -> None:
    sample, y, rows = trial.sample, trial.data.y, []
    for sensitivity, paper in POINTS.items():
        rows.append([f"{sensitivity:.0%}, the paper", *paper])
        for name in (PUBLISHED, BUNDLED):
            flagged = trial.risks[name] >= np.quantile(trial.risks[name][y == 1], 1 - sensitivity, method="lower")
            specificity, ppv = sample.ratio((1 - y) * ~flagged, 1 - y), sample.ratio(y * flagged, 1.0 * flagged)
            rows.append([f"{sensitivity:.0%}, {name}", shown(sample, specificity, ".1%"), shown(sample, ppv, ".2%")])
        study.beside(
            f"RUSBoost's specificity and PPV at {sensitivity:.0%} sensitivity",
            ", ".join(paper),
            ", ".join(cell.split()[0] for cell in rows[-2][1:]),
        )
    how = "As in the paper, each threshold is read from the held-out scores that it is measured on."
    study.sections.append(Section("The two operating points", how, ["Sensitivity", "Specificity", "PPV"], rows))


def _importance(study: Study, trial: Trial) -> None:
    published, ours = (effects.importance(trial, name, study.seed) for name in (PUBLISHED, BUNDLED))
    first, *_, last = published
    study.beside("The most and the least important input", "WBC, sex", f"{first}, {last}")
    rows = [[name, f"{lost:+.3f}", f"{ours[name]:+.3f}"] for name, lost in published.items()]
    how = "The held-out AUROC that is lost when an input is shuffled."
    study.sections.append(Section("Importance", how, ["Input", PUBLISHED, BUNDLED], rows))


def _seeds(study: Study, methods: dict[str, Method], data: Data) -> None:
    found: dict[str, list[float]] = {name: [] for name in methods}
    for n in range(count := 2 if study.quick else SEEDS):
        for name, risk in study.trial(methods, data, f"Seed {n + 1} of {count}", study.seed + n).risks.items():
            found[name].append(metrics.auroc(data.y, risk, data.weights))
    rows = [[name, *(f"{f(its):.3f}" for f in (np.mean, np.std, np.min, np.max))] for name, its in found.items()]
    how = f"The cross-validated AUROC under {count} seeds, each of which draws its own folds."
    study.sections.append(Section("Spread over seeds", how, ["", "Mean", "SD", "Lowest", "Highest"], rows))


def _maps(study: Study, models: dict[str, Predictor], data: Data) -> None:
    wbc, platelets = np.meshgrid(np.linspace(1, 40, 40), np.linspace(10, 700, 40))
    age, titles = data.column("age"), []
    for ages, among in {"under 60": age < 60, "60 to 80": (age >= 60) & (age <= 80), "over 80": age > 80}.items():
        grid = np.tile(np.nanmedian(data.x[among], axis=0), (wbc.size, 1))
        for column, values in {"sex": np.ones(1), "wbc": wbc, "platelets": platelets}.items():
            grid[:, COLUMNS.index(column)] = values.ravel()
        for name, model in models.items():
            controls = np.sort(model.predict(data.x[data.y == 0][:20_000]))
            centile: Floats = 100 * np.searchsorted(controls, model.predict(grid)) / len(controls)
            titles.append(f"A man {ages}: {name}")
            with study.plots.axes(titles[-1], "WBC (10⁹/L)", "Platelets (10⁹/L)", "") as axes:
                levels, colours = [0, 50, 80, 95, 99, 100], ["#f1f4f7", "#cfdcec", "#9db8d9", "#d9822b", "#a82a2a"]
                filled = axes.contourf(wbc, platelets, centile.reshape(wbc.shape), levels, colors=colours)
                axes.figure.colorbar(filled, label="Centile among controls")
    how = "The other inputs are the medians of that age. Few patients lie in the corners."
    study.sections.append(Section("WBC by platelets", how, charts=study.charts(*titles)))


def _procalcitonin(study: Study, table: pd.DataFrame) -> None:
    data = data_of(_cohort(study, table), [*COLUMNS, "procalcitonin"])
    trial = study.trial({"": _rusboost(study, splits=10)}, data, "Adding procalcitonin")
    alone = data.column("procalcitonin")
    why = f"It had 24,125 counts with PCT. Here are {len(data.y):,}, of which {int(data.y.sum()):,} are septic."
    study.beside("AUROC of count and PCT", "0.857 (0.836 to 0.877)", trial.auroc(""), why)
    study.beside("AUROC of PCT alone", "0.790 (0.759 to 0.821)", auroc_of(trial.sample, alone))
    study.beside("Their difference, by DeLong's test", "p < 0.001", f"p = {delong(data.y, trial.risks[''], alone):.2g}")


def _in_icu(study: Study, leipzig: Data) -> None:
    columns = ["age", "sex", "hemoglobin", "platelets", "wbc"]
    inputs = {name: RECIPE.inputs[name].model_copy(update={"required": True}) for name in columns}
    recipe = Recipe(name="icu", title="ICU", outcome="sepsis", horizon="6h", inputs=inputs)
    table = physionet.counts(within(study.folder, "physionet2019"))
    table = study.fewer(table, table.outcome == 1)
    icu, method = study.cohort(table, recipe), study.tuned(["blend"])
    [at_home] = (trial := study.trial(method, leipzig.only(columns), "Without MCV and RBC")).models
    risk = study.fitted(method, leipzig.only(columns), "Fitting for the ICU")[at_home].predict(icu.inputs(columns))
    why = f"{len(icu.rows):,} counts of PhysioNet's ICU patients. They lack MCV and RBC, so this is a Leipzig model "
    why += f"without those, which reaches {trial.auroc(at_home)} there. labcue scores nobody in the ICU."
    study.beside("AUROC in the ICU", "left out", auroc_of(icu, risk), why)

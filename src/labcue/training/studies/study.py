"""What a study is made with, and its report."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from labcue.connectors.cohort.workers import Progress
from labcue.training import fitting
from labcue.training.arrays import Floats
from labcue.training.datasets import nhanes
from labcue.training.datasets.files import within
from labcue.training.datasets.tables import sample_of
from labcue.training.fitting import Data, Predictor, Split
from labcue.training.learners.registry import LEARNERS
from labcue.training.site import training
from labcue.training.site.bundling import unfitted
from labcue.training.site.recipe import Input, Recipe
from labcue.training.validation.plots import Plots
from labcue.training.validation.report import write_page
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section, compared, shown

Method = Callable[[Data, int], Predictor]

BUNDLED = "the bundled model's recipe"
QUICK_EVENTS, QUICK_OTHERS = 100, 1000
SMALL = {"trees": 20, "n_estimators": 20, "num_iterations": 20, "iterations": 20}


class Finding(NamedTuple):
    what: str
    paper: str
    ours: str
    why: str = ""


@dataclass
class Trial:
    """Methods, cross-validated on the same folds."""

    data: Data
    splits: list[Split]
    models: dict[str, list[Predictor]]

    def __post_init__(self) -> None:
        self.sample = Sample.of(self.data.y, self.data.patients)
        self.risks = {name: self.risk(name, self.data.x) for name in self.models}

    def risk(self, name: str, x: Floats) -> Floats:
        return fitting.held_out(self.models[name], x, self.splits)

    def scored(self, name: str) -> Sample:
        return self.sample.scored(self.risks[name])

    def auroc(self, name: str) -> str:
        return auroc_of(self.sample, self.risks[name])

    def table(self, title: str, how: str, against: str) -> Section:
        return Section(title, how, *compared(self.sample, self.risks, against))

    def against_bundled(self) -> Finding:
        base = self.scored(BUNDLED).auroc()
        gains = {name: self.scored(name).auroc() - base for name in self.risks if name != BUNDLED}
        best = max(gains, key=lambda name: gains[name].value)
        interval = self.sample.resampling.interval(*gains[best])
        verdict = "That is more than noise." if interval and interval[0] > 0 else "None beats it by more than noise."
        gain = shown(self.sample, gains[best], "+.3f")
        return Finding("The best other learner, AUROC over the bundled model's", "", gain, f"{best}. {verdict}")


@dataclass
class Study:
    folder: Path
    seed: int
    progress: Progress
    # On a few rows and with small models, to try the installation.
    quick: bool = False
    findings: list[Finding] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    plots: Plots = field(default_factory=Plots)

    def beside(self, what: str, paper: str, ours: str, why: str = "") -> None:
        self.findings.append(Finding(what, paper, ours, why))

    def charts(self, *names: str) -> dict[str, str]:
        return {name: self.plots[name] for name in names}

    def nhanes(
        self, cycles: Sequence[nhanes.Cycle], files: Callable[[nhanes.Cycle], tuple[str, ...]], corrected: bool = True
    ) -> pd.DataFrame:
        folder, cycles = within(self.folder, "nhanes"), [cycles[0], cycles[-1]] if self.quick else cycles
        steps = self.progress(cycles, "Reading NHANES", len(cycles))
        return pd.concat([nhanes.adults(folder, cycle, files(cycle), corrected=corrected) for cycle in steps])

    def fewer(self, table: pd.DataFrame, is_event: "pd.Series[bool]") -> pd.DataFrame:
        if not self.quick:
            return table
        place = is_event.sample(frac=1, random_state=self.seed).groupby(is_event).cumcount().reindex(table.index)
        return table[place < np.where(is_event, QUICK_EVENTS, QUICK_OTHERS)]

    def cohort(self, table: pd.DataFrame, recipe: Recipe) -> Sample:
        """The rows that the recipe's model would score. Their index is their place in the table."""
        return sample_of(table, unfitted(recipe), self.progress)

    def tuned(self, names: Iterable[str]) -> dict[str, Method]:
        names = ["logistic"] if self.quick else names
        return {LEARNERS[name].title: partial(fitting.fit, LEARNERS[name]) for name in names}

    def as_given(self, name: str, **settings: object) -> Method:
        small = {key: value for key, value in SMALL.items() if key in settings and self.quick}
        return partial(fitting.fit_as_given, LEARNERS[name]._replace(grid=[settings | small]))

    def trial(self, methods: Mapping[str, Method], data: Data, title: str, seed: int | None = None) -> Trial:
        seed = self.seed if seed is None else seed
        splits = data.splits(seed, 2 if self.quick else fitting.FOLDS)
        return Trial(data, splits, fitting.fit_folds(methods, data, splits, seed, self.progress, title))

    def fitted(self, methods: Mapping[str, Method], data: Data, title: str) -> dict[str, Predictor]:
        """To all rows."""
        rows = np.ones(len(data.y), bool)
        models = fitting.fit_folds(methods, data, [(rows, ~rows)], self.seed, self.progress, title)
        return {name: model for name, [model] in models.items()}

    def write(self, name: str, paper: str, credit: str, folder: Path) -> None:
        figures = {"study": name, "paper": paper, "credit": credit, "seed": self.seed, "quick": self.quick}
        findings = [finding._asdict() for finding in self.findings]
        write_page("study.html", figures | {"findings": findings}, self.sections, folder, findings=findings, **figures)


def data_of(cohort: Sample, columns: list[str], like: Recipe | None = None) -> Data:
    """With the directions and the blanking of a recipe, if one is given."""
    data = Data(
        columns,
        cohort.inputs(columns),
        cohort.y,
        np.ones(len(cohort.rows)),
        pd.factorize(cohort.rows.patient)[0],
    )
    return replace(data, directions=training.directions_of(like), panels=training.panels_of(like)) if like else data


def by_recipe(recipe: Recipe, data: Data, seed: int) -> dict[str, Method]:
    [method] = training.methods_of(recipe, data, seed).values()
    return {BUNDLED: method}


def with_inputs(recipe: Recipe, inputs: Mapping[str, object]) -> Recipe:
    return recipe.model_copy(
        update={"inputs": recipe.inputs | {name: Input.model_validate(own) for name, own in inputs.items()}}
    )


def auroc_of(sample: Sample, risk: Floats) -> str:
    return shown(sample, sample.scored(risk).auroc())

"""Fitting a recipe to a cohort. The learner is chosen inside each split, so the held-out figures pay for the choice."""

from collections import Counter
from collections.abc import Callable
from functools import partial

import numpy as np

from labcue.clinical.inputs import INPUTS
from labcue.connectors.cohort.workers import Progress
from labcue.errors import InputError
from labcue.model_store.manifest import InputSpec
from labcue.training import fitting
from labcue.training.blanking import ORDERED_TOGETHER
from labcue.training.cuts import Limits, limits_of
from labcue.training.fitting import Data, Split, Trained
from labcue.training.learners.base import Learner
from labcue.training.learners.registry import LEARNERS
from labcue.training.parity import check_parity
from labcue.training.site.bundling import Outcome, with_risks
from labcue.training.site.recipe import Recipe
from labcue.training.site.teacher import student_of
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section, compared
from labcue.training.validation.small_cells import outcome_cells
from labcue.training.validation.verdict import TOO_FEW

BLANKED, LATE_SHARE = 0.3, 0.3
TAUGHT = "If its teacher was fitted to these patients, its figures are too good. labcue cannot tell."
DIRECTIONS = {"up": 1, "down": -1, None: 0}


def without_absent(recipe: Recipe, sample: Sample) -> tuple[Recipe, list[str]]:
    """An optional test that hardly any patient has cannot be learned from, nor can so rare a condition."""

    def is_rare(spec: InputSpec) -> bool:
        values = sample.column(f"input:{spec.name}")
        if spec.name.startswith("condition:"):
            return sample.patients(values == 1) < TOO_FEW
        return not (spec.required or spec.marker) and sample.patients(~np.isnan(values)) < TOO_FEW

    rare = [spec.name for spec in recipe.selection.inputs if is_rare(spec)]
    if not any(
        own.required or name in recipe.any_of + recipe.same_draw
        for name, own in recipe.inputs.items()
        if name not in rare
    ):
        raise InputError(f"fewer than {TOO_FEW} patients have {', '.join(rare)}")
    rare += [
        name for name in recipe.inputs if (trend := INPUTS[name].trend) and trend.analyte in rare and name not in rare
    ]
    groups = {label: [n for n in names if n not in rare] for label, names in recipe.explained_together.items()}
    changes = {
        "inputs": {name: own for name, own in recipe.inputs.items() if name not in rare},
        "any_of": [name for name in recipe.any_of if name not in rare],
        "explained_together": {label: names for label, names in groups.items() if names},
    }
    return recipe.model_copy(update=changes), rare


def data_of(recipe: Recipe, sample: Sample) -> Data:
    """A row that was lost to follow-up has no weight, and the others make up for it."""
    if (events := min(outcome_cells(sample))) < TOO_FEW:
        raise InputError(
            f"too few to train on: it takes {TOO_FEW} patients with the outcome and as many without. Here are {events}"
        )
    selection = recipe.selection
    return Data(
        selection.columns,
        sample.inputs(selection.columns),
        sample.y,
        sample.known,
        sample.rows.person.to_numpy(),
        directions_of(recipe),
        panels_of(recipe),
        sample.shifts,
    )


def directions_of(recipe: Recipe) -> dict[str, int]:
    return {name: DIRECTIONS[own.direction] for name, own in recipe.inputs.items()}


def panels_of(recipe: Recipe) -> dict[tuple[str, ...], float]:
    """The optional inputs that come and go together, each with its chance of being blanked."""
    selection = recipe.selection
    own = {tuple(name for name in panel.inputs if name in recipe.inputs): panel.blanked for panel in recipe.panels}
    optional = [
        name
        for name in selection.columns
        if not selection.by_name[name].required and not any(name in panel for panel in own)
    ]
    # The diagnoses are fetched, or not, as one. So are the earlier results behind an analyte's trends.
    trends = [
        [name for name in optional if (its := INPUTS[name].trend) and its.analyte == analyte]
        for analyte in selection.columns
    ]
    groups = [*ORDERED_TOGETHER.values(), [name for name in optional if INPUTS[name].conditions], *trends]
    together = [tuple(name for name in group if name in optional) for group in groups]
    alone = [(name,) for name in optional if not any(name in group for group in together)]
    usual = {panel: 0.1 if panel == ("sex",) else BLANKED for panel in (*together, *alone)}
    return {panel: chance for panel, chance in (own | usual).items() if panel}


def learners_of(recipe: Recipe, data: Data, seed: int) -> list[Learner]:
    if recipe.teacher:
        return [student_of(recipe.teacher, data, recipe.fitting, seed)]
    own = {"blend": LEARNERS["blend"]._replace(grid=[recipe.blend.model_dump()])} if recipe.blend else {}
    return [own.get(name, LEARNERS[name]) for name in recipe.learners]


def methods_of(recipe: Recipe, data: Data, seed: int) -> dict[str, Callable[[Data, int], Trained]]:
    """By the learner's title."""
    return {one.title: partial(fitting.fit, one, options=recipe.fitting) for one in learners_of(recipe, data, seed)}


def by_time(sample: Sample) -> Split:
    """The newest patients are judged, by a model of the rows whose outcome was known before the first of them came."""
    rows = sample.rows
    if rows.month.isna().any():
        raise InputError('split = "time" needs a time on every row')
    first = rows["at"].groupby(rows.person).transform("min")
    cut = first.groupby(rows.person).first().quantile(1 - LATE_SHARE)
    fitted, judged = (rows["at"] + 3600 * sample.horizon < cut).to_numpy(), (first >= cut).to_numpy()
    if (events := min(*outcome_cells(sample, fitted), *outcome_cells(sample, judged))) < TOO_FEW:
        raise InputError(
            f'split = "time" leaves one side with {events} patients with the outcome, and each needs {TOO_FEW}'
        )
    return fitted, judged


def train(recipe: Recipe, sample: Sample, seed: int, progress: Progress) -> tuple[Outcome, list[Section]]:
    data = data_of(recipe, sample)
    splits = [by_time(sample)] if recipe.split == "time" else data.splits(seed)
    everyone = np.ones(len(data.y), bool)
    fitted = fitting.fit_folds(
        methods_of(recipe, data, seed), data, [*splits, (everyone, ~everyone)], seed, progress, "Fitting"
    )
    *choices, name = [max(fitted, key=lambda name: fitted[name][k].inner_auroc) for k in range(len(splits) + 1)]
    chosen, final = [fitted[choice][k] for k, choice in enumerate(choices)], fitted[name][-1]

    risk, level = fitting.held_out(chosen, data.x, splits), np.zeros(len(data.y))
    for model, (_, judged) in zip(chosen, splits, strict=True):
        level[judged] = _limits(recipe, model).ranks(risk[judged], data.where(judged).shifts)
    onnx = final.model.to_onnx(len(data.columns))
    specs = recipe.selection.by_name
    optional = [not specs[column].required for column in data.columns]
    check_parity(onnx, final.model, data.x, np.random.default_rng(seed), optional)

    how = (
        "The newest 30% of patients, by a model of the earlier rows"
        if recipe.split == "time"
        else "Five folds by patient"
    )
    how += (
        ". The learner, its settings, the calibration and the thresholds were chosen without the rows that judge them."
    )
    settings = ", ".join(f"{key} {value}" for key, value in final.settings.items())
    copies = recipe.fitting.copies if data.panels else 0
    blanked = (
        f", on each row and {copies} {'copy' if copies == 1 else 'copies'} with optional inputs blanked"
        if copies
        else ""
    )
    learner = f"{name} ({settings}){blanked}; calibrated on inner folds."
    outcome = Outcome(
        onnx,
        final.predict,
        _limits(recipe, final),
        with_risks(sample, risk, level),
        learner,
        how,
        [TAUGHT] if recipe.teacher else [],
    )
    outcome.judged.rows["fold"] = np.argmax([judged for _, judged in splits], axis=0)[~np.isnan(risk)] + 1
    outcome.held_out = partial(fitting.held_out, chosen, splits=splits)

    is_judged, label = ~np.isnan(risk), "the one chosen in each split"
    risks = {n: fitting.held_out(its[:-1], data.x, splits)[is_judged] for n, its in fitted.items()}
    headers, rows = compared(outcome.judged, {label: risk[is_judged], **risks}, label)
    tally = ", ".join(f"{choice} in {count}" for choice, count in Counter(choices).most_common())
    return outcome, [
        Section("The learners", f"{how} Chosen: {tally}. The bundle, fitted to all rows: {learner}", headers, rows)
    ]


def _limits(recipe: Recipe, model: Trained) -> Limits:
    return limits_of(recipe.thresholds, model.unseen, model.data.y, model.data.weights, model.data.shifts)

"""An index for a cohort, cross-validated beside logistic regression and age with sex."""

from dataclasses import replace
from functools import partial
from itertools import combinations, pairwise

import numpy as np

from labcue.clinical.inputs import INPUTS
from labcue.clinical.markers import own_marker
from labcue.connectors.cohort.workers import Progress
from labcue.json_object import Json
from labcue.training import fitting
from labcue.training.arrays import Floats, Mask
from labcue.training.cuts import Cut, limits_of
from labcue.training.fitting import Data, Split
from labcue.training.index import sensitivity
from labcue.training.index.ensemble import KINDS, Ensemble, Options, fit_indices
from labcue.training.index.formula import Index
from labcue.training.index.importance import mcc
from labcue.training.learners.base import Calibrated
from labcue.training.learners.registry import LEARNERS
from labcue.training.parity import check_parity
from labcue.training.site.bundling import Outcome, with_risks
from labcue.training.site.recipe import Recipe
from labcue.training.site.training import data_of
from labcue.training.validation.sample import Figure, Sample
from labcue.training.validation.sections import Section, compared, shown
from labcue.training.validation.small_cells import outcome_cells, too_small_to_judge

CHOSEN, VOTE = "the index chosen in each fold", "their vote"
HOW = "Five folds by patient. Outliers, scaling, the choice of index and the calibration come from the other folds."
STATISTICS = (
    (
        "Sobol index",
        "the share of the index's variation that the marker would cause if all varied evenly over their ranges.",
    ),
    ("Mean contribution", "how far the marker moves the index from its average, in a typical patient of this cohort."),
    ("Hoeffding's D", "how closely the index follows the marker, in any shape: 0 is not at all, and 1 is wholly."),
    ("Condition number", "by how many percent the index changes when the scaled marker changes by one percent."),
)
KINDS_IN_WORDS = (
    "A linear index is a weighted sum of the markers. In one with powers, each marker is first raised to a power. A "
    "metaheuristic search tries many weights at random, and a deterministic one improves them step by step. By "
    "importance, the weights are how much a classifier relies on each marker."
)
BANDS = ("lowest quarter", "second quarter", "third quarter", "highest quarter")


def ensembles(data: Data, splits: list[Split], options: Options, seed: int, progress: Progress) -> list[Ensemble]:
    """One for each split, and last that of all rows. The indices without two folds serve as inner folds to both."""
    folds = range(len(splits))
    left_out = [(), *((k,) for k in folds), *combinations(folds, 2)]
    none = np.zeros(len(data.y), bool)
    parts = [(~np.any([none, *(splits[k][1] for k in out)], axis=0) & (data.weights > 0), none) for out in left_out]
    [found] = fitting.fit_folds({"": partial(fit_indices, options)}, data, parts, seed, progress, "Searching").values()
    without = dict(zip(left_out, found, strict=True))

    def ensemble(*out: int) -> Ensemble:
        inner = [(without[tuple(sorted((*out, k)))], data.where(splits[k][1])) for k in folds if k not in out]
        return Ensemble.of(without[out], inner)

    return [*map(ensemble, folds), ensemble()]


class Builder:
    """After a call, `figures` has what metrics.json says of the index."""

    def __init__(self, options: Options, seed: int, progress: Progress) -> None:
        self._options, self._seed, self._progress = options, seed, progress
        self.figures: Json = {}

    @np.errstate(all="ignore")
    def __call__(self, recipe: Recipe, sample: Sample) -> tuple[Outcome, list[Section]]:
        data = data_of(recipe, sample)
        # `elevated` flags as many as have the outcome.
        share = float(np.clip(sample.observed().value, 0.05, 0.5))
        recipe.thresholds = {"elevated": Cut.model_construct(top=share), "high": Cut.model_construct(top=share / 4)}
        *folds, final = ensembles(data, splits := data.splits(self._seed), self._options, self._seed, self._progress)
        risk, level, vote, band = fitting.held_out(folds, data.x, splits), *np.zeros((3, len(data.y)))
        for ensemble, (fitted, judged) in zip(folds, splits, strict=True):
            limits = limits_of(
                recipe.thresholds, ensemble.predict(data.x[fitted]), data.y[fitted], data.weights[fitted]
            )
            level[judged] = limits.ranks(risk[judged])
            vote[judged], band[judged] = ensemble.vote(data.x[judged]), ensemble.band(data.x[judged])
        model = final.models[final.best]
        check_parity(onnx := model.to_onnx(len(data.columns)), model, data.x, np.random.default_rng(self._seed), False)

        judged_rows = with_risks(sample, risk, level)
        judged_rows.rows["fold"] = np.argmax([judged for _, judged in splits], axis=0) + 1
        sections = [
            *self._formula(final, data),
            self._rivals(judged_rows, data, folds, splits, risk),
            self._vote(judged_rows, data, folds, splits, vote, final),
            _bands(judged_rows, band, final.fitted.quartiles[:, final.best].tolist()),
        ]
        limits = limits_of(recipe.thresholds, final.predict(data.x), data.y, data.weights)
        learner = f"A biomarker index, {KINDS[final.best]}: {self.figures['formula']}; {self.figures['risk']}. "
        ranges = (f"{name} {low:.4g} to {high:.4g}" for name, (low, high) in self.figures["ranges"].items())
        learner += f"Each marker is first scaled to run from 0 to 1 over: {', '.join(ranges)}."
        caveats = ["A marker beyond its range in training counts as the end of that range."]
        return Outcome(onnx, final.predict, limits, judged_rows, learner, HOW, caveats), sections

    def _formula(self, final: Ensemble, data: Data) -> list[Section]:
        index, model = final.fitted.indices[final.best], final.models[final.best]
        names = [own.column if (own := own_marker(name)) else name for name in data.columns]
        ranges = [[low, low + span] for low, span in zip(index.low.tolist(), index.span.tolist(), strict=True)]
        self.figures |= {
            "formula": f"index = {index.written(names)}",
            "risk": f"risk = 1 / (1 + exp(-({model.intercept:.4g} + {model.slope:.4g} * index)))",
            "kind": KINDS[final.best],
            "weights": dict(zip(names, index.weights.tolist(), strict=True)),
            "powers": dict(zip(names, index.powers.tolist(), strict=True)),
            "ranges": dict(zip(names, ranges, strict=True)),
        }
        figures = [
            sensitivity.sobol(index),
            abs(sensitivity.contributions(index, data.x)).mean(axis=0),
            [sensitivity.hoeffding(column, index.raw(data.x)) for column in data.x.T],
            sensitivity.condition_numbers(index, data.x),
        ]
        rows = [[name, *(f"{its[n]:.3f}" for its in figures)] for n, name in enumerate(names)]
        how = f"The index is {KINDS[final.best]} ({final.fitted.found_by[final.best]}), fitted to all rows but for "
        how += (
            f"{final.fitted.outliers} outliers. These figures describe the formula, and are no evidence "
            "that it is right."
        )
        headers = ["Marker", *(name for name, _ in STATISTICS)]
        parts = Section(
            "What each marker does", how, headers, rows, notes=[f"{name}: {text}" for name, text in STATISTICS]
        )
        return [self._worked_example(index, model, data, names), parts]

    def _worked_example(self, index: Index, model: Calibrated, data: Data, names: list[str]) -> Section:
        """Its patient is made up, with each marker at its upper quartile."""
        values = np.array([[float(f"{value:.3g}") for value in np.quantile(data.x, 0.75, axis=0)]])
        scaled, terms, total = index.scaled(values)[0], index.terms(values)[0], index.raw(values)[0]
        rows = [
            [
                name,
                f"{low:.4g} to {high:.4g} {INPUTS[column].unit}".removesuffix(" 1"),
                f"{values[0, n]:g}",
                f"{scaled[n]:.3f}",
                f"{terms[n]:+.3f}",
            ]
            for n, (name, column, (low, high)) in enumerate(
                zip(names, data.columns, self.figures["ranges"].values(), strict=True)
            )
        ]
        how = "First scale each marker to run from 0 to 1 over its range: take away the low end, and divide by the "
        how += "range's width. A value beyond the range counts as its end. Then put the scaled values into:"
        result = (
            f"For this made-up patient, the constant {index.constant:.4g} and the terms add up to an index "
            f"of {total:.3f}, "
        )
        result += f"which gives a risk of {model.predict(values)[0]:.1%}."
        headers, formula = (
            ["Marker", "Range", "Example", "Scaled", "Its term"],
            [self.figures["formula"], self.figures["risk"]],
        )
        return Section("The formula", how, headers, rows, notes=[result], formula=formula, is_first=True)

    def _rivals(self, sample: Sample, data: Data, folds: list[Ensemble], splits: list[Split], risk: Floats) -> Section:
        risks = {CHOSEN: risk}
        for n, kind in enumerate(KINDS):
            models: list[Calibrated] = [fold.models[n] for fold in folds]
            risks[kind] = fitting.held_out(models, data.x, splits)
        rivals = {"logistic regression": data}
        if known := [name for name in ("age", "sex") if sample.rows[name].nunique() > 1]:
            rivals[" and ".join(known)] = replace(
                data, columns=known, x=np.column_stack([sample.column(name) for name in known])
            )
        for name, its in rivals.items():
            method = {name: partial(fitting.fit, LEARNERS["logistic"])}
            risks[name] = fitting.held_out(
                fitting.fit_folds(method, its, splits, self._seed, self._progress, name.capitalize())[name],
                its.x,
                splits,
            )
        sample.rows["baseline:logistic regression"] = risks["logistic regression"]
        self.figures["auroc"] = {name: sample.scored(its).auroc().value for name, its in risks.items()}
        headers, rows = compared(sample, risks, CHOSEN)
        return Section(
            "The five indices, and their rivals",
            f"{HOW} An index is worth having only if it beats the rivals.",
            headers,
            rows,
            notes=[KINDS_IN_WORDS],
        )

    def _vote(
        self, sample: Sample, data: Data, folds: list[Ensemble], splits: list[Split], vote: Floats, final: Ensemble
    ) -> Section:
        flags = np.empty((len(data.y), len(KINDS)), bool)
        for ensemble, (_, judged) in zip(folds, splits, strict=True):
            flags[judged] = ensemble.fitted.flags(data.x[judged])
        voted = ~np.isnan(vote)
        rows = [
            [kind, f"{final.votes[n]:.2f}", shown(sample, _correlation(sample, flags[:, n], True), ".2f")]
            for n, kind in enumerate(KINDS)
        ]
        rows.append([VOTE, "", shown(sample, _correlation(sample, vote == 1, voted), ".2f")])
        self.figures["vote"] = {
            "mcc": mcc(data.y[voted], vote[voted] == 1, data.weights[voted]),
            "abstained": float((~voted).mean()),
        }
        how = "Each of the five indices says yes above its own cut, and the better ones get more weight in a vote. The "
        how += (
            "Matthews correlation (MCC) is how well a yes or no agrees with the outcome: 0 is chance, "
            "and 1 is perfect. "
        )
        how += f"The vote abstained on {self.figures['vote']['abstained']:.0%} of the rows."
        return Section("The vote", how, ["", "Weight", "Held-out MCC"], rows)


def _correlation(sample: Sample, flagged: Floats | Mask, counted: Mask | bool) -> Figure:
    weights = sample.known * counted
    both, y, flags = (
        sample.ratio(weights * values, weights) for values in (sample.is_event * flagged, sample.is_event, flagged)
    )
    b, p, q = (np.append(*figure) for figure in (both, y, flags))
    found = np.nan_to_num((b - p * q) / np.sqrt(p * (1 - p) * q * (1 - q)), posinf=0, neginf=0)
    return Figure(float(found[0]), found[1:])


def _bands(sample: Sample, band: Floats, limits: list[float]) -> Section:
    parts = {name: sample.where(band == n) for n, name in enumerate(BANDS) if (band == n).any()}
    hidden = too_small_to_judge({name: outcome_cells(part) for name, part in parts.items()})
    between = [f"above {low:.4g}, up to {high:.4g}" for low, high in pairwise(limits)]
    spans = dict(zip(BANDS, [f"up to {limits[0]:.4g}", *between, f"above {limits[-1]:.4g}"], strict=True))
    rows = [
        [name, spans[name], "withheld" if name in hidden else shown(part, part.observed(), ".0%")]
        for name, part in parts.items()
    ]
    return Section(
        "Severity bands",
        "The limits are the quartiles of the formula above. The shares are of held-out rows, each in the band that "
        "its own fold's index gave it. A share is withheld if it would show a few patients.",
        ["Band", "Index", "With the outcome"],
        rows,
    )

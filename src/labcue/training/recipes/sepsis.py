"""Sepsis with medical ICU admission within six hours, from the blood count, on the Leipzig cohort."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import logit

from labcue.connectors.cohort.workers import Progress
from labcue.model_store.manifest import Evaluation, Level, Manifest, Marker, Selection, Threshold, Training
from labcue.training import learner, markers, metrics
from labcue.training.arrays import Floats, Ints
from labcue.training.cohort import Cohort, build_cohort
from labcue.training.datasets import sbc
from labcue.training.folds import folds_by_patient, run_all
from labcue.training.packaging import package, spec

COUNT = ["hemoglobin", "mcv", "platelets", "rbc", "wbc"]
MARKERS = {
    "crp": Marker(hinge=100, beta=0, highest_level="elevated"),
    "procalcitonin": Marker(hinge=0.5, beta=0),
}


def _selection(fitted: dict[str, Marker]) -> Selection:
    return Selection(
        inputs=[
            spec("age", required=True),
            spec("sex"),
            *(spec(name, hours=24, required=True) for name in COUNT),
            *(spec(name, hours=24, marker=marker) for name, marker in fitted.items()),
        ],
        same_draw=COUNT,
        excluded=["icu", "pregnant", "neutropenia"],
    )


SELECTION = _selection(MARKERS)
COLUMNS = SELECTION.columns
RED_CELLS = ["hemoglobin", "rbc", "mcv"]
MCHC = tuple(COLUMNS.index(name) for name in RED_CELLS)

_BASE = learner.Design(tuple(int(name == "age") for name in COLUMNS), 1, trees=200, depth=2, min_child_weight=2)
CANDIDATES = [replace(_BASE, ratios=ratios, penalty=penalty) for ratios in ((), (MCHC,)) for penalty in (1, 3, 10)]

# The share of control counts that reach each level.
LEVELS: dict[Level, float] = {"elevated": 0.05, "high": 0.01}
REPEATS, FOLDS, INNER_FOLDS = 5, 5, 3
# Controls outnumber cases 750 to 1, so a weighted sample of them loses nothing.
CONTROLS_PER_CASE = 150


def train(data: Path, seed: int, progress: Progress) -> tuple[Manifest, bytes]:
    source, table = sbc.leipzig(data)
    other_hospital = sbc.greifswald(data)
    cohort = build_cohort(progress(sbc.examples(table), "Building charts", len(table)), SELECTION)
    external = build_cohort(sbc.examples(sbc.first_outside_icu(other_hospital)), SELECTION)
    with_marker = {
        name: build_cohort(sbc.examples(sbc.first_with(other_hospital, name)), SELECTION) for name in MARKERS
    }
    x, y = cohort.x(COLUMNS), cohort.y

    held_out, at_levels = cross_validate(cohort, seed, progress)
    [(model, limits)] = run_all(fit, [(x, y, cohort.patients, seed)], "Fitting", progress)
    # The model is frozen from here on.
    risks = model.predict(external.x(COLUMNS))
    title = "Greifswald: first count of a stay, outside the ICU, against sepsis at any time in the stay"
    elsewhere = metrics.evaluate("greifswald", title, metrics.RANKING, external.y, risks, external.patients, seed)

    return package(
        model,
        _selection(_fit_markers(model, with_marker)),
        cohort.rows,
        release="1.0",
        telling=[["age", *COUNT]],
        seed=seed,
        name="sepsis",
        title="Sepsis from the blood count",
        outcome="sepsis with medical ICU admission within 6 hours",
        horizon_hours=6,
        population="Adults who are not in the ICU, not pregnant and not neutropenic",
        rules="sepsis",
        explained_together={"red cell indices": RED_CELLS},
        thresholds=[
            Threshold(level=level, risk=limit, **measured.metrics)
            for level, limit, measured in zip(LEVELS, limits, at_levels, strict=True)
        ],
        performance=[*held_out, elsewhere],
        training=Training(
            data=f"University Hospital Leipzig, blood counts outside the ICU ({source})",
            credit="Gibb, Ahrens, Steinbach, Schmidt, Kaiser and others, University Hospital Leipzig and "
            "University Medicine Greifswald; doi:10.5281/zenodo.6922967; CC BY 4.0. Labels are the hospitals' "
            "ICD-10 coding. The Leipzig sample was exported by D. Walke.",
            rows=len(y),
            events=int(y.sum()),
            left_out=cohort.left_out,
            learner="Piecewise-linear logistic model averaged with XGBoost (depth 2)"
            + (", with MCHC computed in the graph." if model.ratios else "."),
            validation=f"{REPEATS} repeats of {FOLDS}-fold cross-validation by case. The penalty, the use of MCHC "
            f"and the thresholds are chosen inside the folds. 95% intervals from {metrics.RESAMPLES} resamples "
            "of cases.",
            seed=seed,
        ),
        limits=_limits(cohort, with_marker, at_levels[0].metrics["sensitivity"].value)
        + _measured_limits(model, limits, x, risks, external.y),
    )


def cross_validate(cohort: Cohort, seed: int, progress: Progress) -> tuple[list[Evaluation], list[Evaluation]]:
    """The figures of the risk, and those of each level."""
    x, y, patients = cohort.x(COLUMNS), cohort.y, cohort.patients
    rng = np.random.default_rng(seed)
    splits = [folds_by_patient(patients, y, FOLDS, rng) for _ in range(REPEATS)]
    tests = [(repeat, split == k) for repeat, split in enumerate(splits) for k in range(FOLDS)]
    jobs = [(x[~test], y[~test], patients[~test], seed + 1 + n) for n, (_, test) in enumerate(tests)]
    risks, flags = np.empty((REPEATS, len(y))), np.empty((len(LEVELS), REPEATS, len(y)))
    for (repeat, test), (model, limits) in zip(tests, run_all(fit, jobs, "Cross-validating", progress), strict=True):
        risks[repeat, test] = model.predict(x[test])
        flags[:, repeat, test] = risks[repeat, test] >= np.array(limits)[:, None]

    scores = [
        ("cross_validated", "Leipzig, cross-validated", metrics.RISK, risks),
        ("wbc_alone", "Baseline: WBC alone", metrics.RANKING, x[:, COLUMNS.index("wbc")]),
        *((level, level, metrics.FLAGS, flagged) for level, flagged in zip(LEVELS, flags, strict=True)),
    ]
    measuring = [(name, title, measured, y, score, patients, seed) for name, title, measured, score in scores]
    figures = run_all(metrics.evaluate, measuring, "Measuring", progress)
    return figures[: -len(LEVELS)], figures[-len(LEVELS) :]


def fit(x: Floats, y: Floats, patients: Ints, seed: int) -> tuple[learner.Model, list[float]]:
    """The model, and the risk at which each level starts."""
    rng = np.random.default_rng(seed)
    share = min(1.0, CONTROLS_PER_CASE * y.sum() / (1 - y).sum())
    kept = (y == 1) | (rng.random(len(y)) < share)
    sample, outcomes, weights = x[kept], y[kept], np.where(y[kept] == 1, 1, 1 / share)
    # Sex is optional, so the trees must have seen it missing.
    sample[rng.random(len(sample)) < 0.1, COLUMNS.index("sex")] = np.nan
    fold = folds_by_patient(patients[kept], outcomes, INNER_FOLDS, rng)

    def inner_auroc(design: learner.Design) -> float:
        unseen = np.empty(len(sample))
        for k in range(INNER_FOLDS):
            curves = learner.fit_curves(sample[fold != k], outcomes[fold != k], weights[fold != k], design)
            unseen[fold == k] = curves.logit(learner.with_ratios(sample[fold == k], design.ratios))
        return metrics.auroc(outcomes, unseen, weights)

    model = learner.fit(sample, outcomes, weights, max(CANDIDATES, key=inner_auroc), seed)
    controls = model.predict(x[y == 0])
    return model, [metrics.rounded(np.quantile(controls, 1 - top)) for top in LEVELS.values()]


def _fit_markers(model: learner.Model, cohorts: dict[str, Cohort]) -> dict[str, Marker]:
    """Each on top of the ones before it, since they rise together."""
    fitted: dict[str, Marker] = {}
    for name, cohort in cohorts.items():
        offset = logit(model.predict(cohort.x(COLUMNS)))
        for earlier, marker in fitted.items():
            offset += marker.beta * markers.terms(cohort.rows[earlier], marker.hinge)
        beta = markers.fit_beta(offset, markers.terms(cohort.rows[name], MARKERS[name].hinge), cohort.y)
        fitted[name] = MARKERS[name].model_copy(update={"beta": beta})
    return fitted


def _limits(cohort: Cohort, with_marker: dict[str, Cohort], sensitivity: float) -> list[str]:
    def cases(name: str) -> str:
        return f"{len(with_marker[name].y)} Greifswald cases ({with_marker[name].y.sum():.0f} septic)"

    septic = cohort.rows[cohort.rows.outcome == 1]
    return [
        f"{1 - sensitivity:.0%} of septic counts reach no level. The absence of a card does not rule out sepsis.",
        f"It rests on {len(septic)} septic counts from one hospital, {(septic.age < 40).sum()} of them from "
        "patients under 40.",
        "The risk and the PPV hold for Leipzig's mix of wards and clinics. An emergency department will see more.",
        "Sepsis that was treated on a ward or in a surgical ICU is not part of the outcome.",
        f"The procalcitonin term rests on {cases('procalcitonin')} and the CRP term on {cases('crp')}. "
        "Those include ICU patients, and the terms are neither calibrated nor validated.",
        "The training rows do not record pregnancy or the differential count, so only WBC below 1 was left out.",
    ]


def _measured_limits(model: learner.Model, limits: list[float], x: Floats, elsewhere: Floats, y: Floats) -> list[str]:
    shares = [
        f"`{level}` flags {(elsewhere[y == 1] >= limit).mean():.0%} of cases "
        f"and {(elsewhere[y == 0] >= limit).mean():.1%} of controls"
        for level, limit in zip(LEVELS, limits, strict=True)
    ]
    rows = np.tile(np.nanmedian(x, axis=0), (2, 1))
    rows[1, COLUMNS.index("wbc")] = 2
    typical, low = model.predict(rows)
    return [
        f"The thresholds do not travel. In Greifswald, {'; '.join(shares)}.",
        f"Do not count on it for a low WBC: a typical count scores {typical:.2%}, and {low:.2%} with a WBC of 2.",
    ]

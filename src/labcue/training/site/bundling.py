"""A recipe's bundle: before it is fitted, to take rows from charts with; and after, with its held-out figures."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labcue.clinical.kdigo import model_tier
from labcue.errors import InputError
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.manifest import (
    FORMAT_VERSION,
    QUANTILES,
    Estimate,
    InputSpec,
    Level,
    Manifest,
    TestVector,
    Threshold,
    Training,
)
from labcue.model_store.runtime import INPUT, Graph
from labcue.spans import HOUR
from labcue.training.arrays import Floats
from labcue.training.cuts import Limits
from labcue.training.graph import Builder
from labcue.training.metrics import rounded
from labcue.training.site.recipe import Recipe
from labcue.training.validation.evaluations import evaluation, threshold
from labcue.training.validation.flow import Step
from labcue.training.validation.inputs import training_sketches
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import SMALLEST, too_small_to_name
from labcue.training.validation.transport import correlations

CREDIT = "This site's own patients."


def unfitted(recipe: Recipe) -> Bundle:
    """It gives every chart the same risk, and takes its inputs just as the fitted one will."""
    g, columns = Builder(), len(recipe.selection.columns)
    nothing = g.line(g.op("Cast", g.op("IsNaN", g.columns(INPUT, [0])), to=1), 0, 0)
    unknown = Estimate(value=1)
    manifest = _manifest(
        recipe,
        version="0",
        thresholds=[
            Threshold(level=level, risk=1, flag_rate=unknown, sensitivity=unknown, ppv=unknown)
            for level in _levels(recipe)
        ],
        performance=[],
        training=Training(data="", credit="", rows=1, events=0, left_out={}, learner="", validation="", seed=0),
        test_vectors=[TestVector(inputs=[None] * columns, risk=0.5)],
    )
    return Bundle(manifest, Graph(g.finished(nothing, columns)), Path())


def with_risks(sample: Sample, risk: Floats, level: Floats) -> Sample:
    """The rows that have one, as if a bundle had scored them."""
    rows = sample.rows.assign(risk=risk, level=level)
    rows["level_with_rules"] = np.maximum(level, rows.get("level_with_rules", 0))
    if "model_tier" in rows:
        tier = rows.risk.map(model_tier).where(rows.model_tier.notna())
        rows = rows.assign(model_tier=tier, tier=rows.kdigo + (tier > rows.kdigo))
    return Sample(rows[~np.isnan(risk)].copy(), sample.horizon, sample.resampling)


@dataclass
class Outcome:
    """Of a training: the model, and how it did on rows that it had not seen."""

    onnx: bytes
    predict: Callable[[Floats], Floats]
    limits: Limits
    judged: Sample
    learner: str
    validation: str
    caveats: list[str]
    # Scores each row of the sample, with changed inputs, by the model that had not seen it.
    held_out: Callable[[Floats], Floats] | None = None


@np.errstate(all="ignore")
def bundled(recipe: Recipe, outcome: Outcome, sample: Sample, steps: list[Step], seed: int, *, fits: bool) -> Manifest:
    """`fits` is false for a wrapped model, which was fitted elsewhere."""
    judged, selection = outcome.judged, recipe.selection
    if list(outcome.limits.by_level.values()) != sorted(outcome.limits.by_level.values()):
        raise InputError("the thresholds do not rise: `high` must flag fewer than `elevated`")
    held_out = evaluation("held_out", "This site" + (", on rows that the model had not seen" if fits else ""), judged)
    levels = judged.column("level")
    thresholds = [
        threshold(level, risk, judged, levels >= RANK[level]) for level, risk in outcome.limits.by_level.items()
    ]
    inputs = [spec if spec.marker else _described(spec, sample) for spec in outcome.limits.applied_to(selection.inputs)]
    pooled = too_small_to_name({step.reason: step.patients for step in steps})
    left_out = {step.reason: step.rows for step in steps if step.reason not in pooled}
    if rest := [step for step in steps if step.reason in pooled]:
        # A rare reason is not named, and so few patients are not counted.
        is_countable = sum(step.patients for step in rest) >= SMALLEST
        left_out |= {"reasons that are pooled, as one is rare": sum(step.rows for step in rest)} if is_countable else {}
    mark = hashlib.sha256(outcome.onnx + repr((outcome.limits, selection)).encode()).hexdigest()[:8]
    return _manifest(
        recipe,
        inputs=inputs,
        version=f"1.0+site.{mark}",
        thresholds=thresholds,
        performance=[held_out],
        training=Training(
            data="This site's cohort" if fits else "Unknown. It was measured on this site's cohort",
            credit=CREDIT,
            rows=len(sample.rows),
            events=int(sample.is_event.sum()),
            left_out=left_out,
            learner=outcome.learner,
            validation=outcome.validation,
            seed=seed,
        ),
        event_share=rounded(sample.observed().value),
        sketches=training_sketches(sample, selection) if fits else [],
        correlations=correlations(sample.inputs(selection.columns)),
        limits=["It has been measured at one site, on recorded data.", *outcome.limits.caveats, *outcome.caveats],
        test_vectors=_made_up_vectors(outcome.predict, inputs),
    )


def quantiles(values: "pd.Series[float]") -> dict[float, float]:
    return {level: rounded(values.quantile(level, interpolation="nearest")) for level in QUANTILES}


def _made_up_vectors(predict: Callable[[Floats], Floats], inputs: list[InputSpec]) -> list[TestVector]:
    """Made up from the quantiles, so that a bundle holds no patient's row. The risks are the native model's."""
    columns = [item for item in inputs if item.marker is None]
    rng = np.random.default_rng(0)
    rows: Floats = np.column_stack([rng.choice(list(item.quantiles.values()) or [np.nan], size=12) for item in columns])
    optional = np.array([not item.required for item in columns])
    rows[optional & (rng.random(rows.shape) < np.linspace(0, 1, len(rows))[:, None])] = np.nan
    return [
        TestVector(inputs=[None if np.isnan(value) else value for value in row], risk=float(f"{risk:.6g}"))
        for row, risk in zip(rows.tolist(), predict(rows), strict=True)
    ]


def _described(spec: InputSpec, sample: Sample) -> InputSpec:
    """Without the outer quantiles of a small cohort, which would each be a patient's value."""
    values = sample.rows[f"input:{spec.name}"].dropna()
    found = quantiles(values) if len(values) else {}
    kept = {
        level: value
        for level, value in found.items()
        if level == 0.5 or min(level, 1 - level) * len(values) >= SMALLEST
    }
    return spec.model_copy(update={"quantiles": kept, "present": round(len(values) / len(sample.rows), 2)})


def _levels(recipe: Recipe) -> list[Level]:
    return sorted(recipe.thresholds, key=RANK.__getitem__)


def _manifest(recipe: Recipe, **rest: Any) -> Manifest:
    said = recipe.model_dump(include={"name", "title", "outcome", "population", "advice", "explained_together"})
    fixed = {"format_version": FORMAT_VERSION, "rules": recipe.based_on, "horizon_hours": recipe.horizon / HOUR}
    return Manifest.model_validate(recipe.selection.model_dump() | said | fixed | rest)

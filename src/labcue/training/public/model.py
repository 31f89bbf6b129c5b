"""A bundled model: an ordinary recipe, a public table, and additions to its model card."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from labcue.connectors.cohort.workers import Progress
from labcue.model_store.manifest import Evaluation, Manifest
from labcue.model_store.sketch import sketch_of
from labcue.training.arrays import Floats
from labcue.training.blanking import keeping
from labcue.training.datasets.tables import opened
from labcue.training.site import run, training
from labcue.training.site.bundling import Outcome, unfitted
from labcue.training.site.recipe import Recipe
from labcue.training.validation.evaluations import RANKING, evaluation
from labcue.training.validation.flow import Step
from labcue.training.validation.job import Findings

HOW = (
    "Five folds by patient, with the calibration and the thresholds set inside them. The design was picked in a pilot "
    "on the same data. The 95% intervals are from resamples of patients."
)


@dataclass
class PublicModel:
    recipe: Recipe
    table: pd.DataFrame
    release: str
    data: str
    credit: str
    # Sets of inputs by which a row can be told from nearly all others, whatever its id.
    telling: list[list[str]]
    # Gives the manifest's fields that take the place of a site's, such as `performance` and `limits`.
    describe: Callable[[Manifest, Outcome], dict[str, Any]]

    def make(self, folder: Path, seed: int, progress: Progress) -> Findings:
        method = partial(training.train, seed=seed, progress=progress)
        with opened(self.table, unfitted(self.recipe), progress) as cohort:
            return run.build(cohort, self.recipe, method, folder, title=self.data, seed=seed, amend=self._amended)

    def _amended(self, manifest: Manifest, outcome: Outcome, steps: list[Step]) -> Manifest:
        manifest = manifest.model_copy(update=self.describe(manifest, outcome))
        markers = [spec.marker for spec in manifest.inputs]
        mark = hashlib.sha256(outcome.onnx + repr((outcome.limits.by_level, markers)).encode()).hexdigest()[:8]
        changes = {
            "version": f"{self.release}+{mark}",
            "training": manifest.training.model_copy(
                update={
                    "data": self.data,
                    "credit": self.credit,
                    "validation": HOW,
                    "left_out": {step.reason: step.rows for step in steps},
                }
            ),
            "sketches": [sketch_of(names, outcome.judged.inputs(names).tolist()) for names in self.telling],
        }
        return manifest.model_copy(update=changes)


def risks_from(outcome: Outcome, columns: list[str], kept: Sequence[str], **fixed: float) -> Floats:
    """Each row's held-out risk from these inputs alone, and from any that are `fixed` for all."""
    assert outcome.held_out
    visible = keeping(outcome.judged.inputs(columns), columns, list(kept))
    for name, value in fixed.items():
        visible[:, columns.index(name)] = value
    return outcome.held_out(visible)


def baseline(name: str, title: str, outcome: Outcome, score: Floats) -> Evaluation:
    return evaluation(name, f"Baseline: {title}", outcome.judged.scored(score), RANKING)

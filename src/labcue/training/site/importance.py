"""A new model's inputs, and how much its ranking rests on each."""

import numpy as np

from labcue.clinical.inputs import INPUTS
from labcue.model_store.manifest import Manifest
from labcue.model_store.selection import duration
from labcue.training.site.bundling import Outcome
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section, shown

HOW = (
    "Importance is the AUROC that is lost when an input's values are shuffled among the rows. Inputs that go together "
    "stand in for each other, so each may seem to matter little. It says what the model uses, and not what "
    "causes the outcome."
)


@np.errstate(all="ignore")
def importance(manifest: Manifest, outcome: Outcome, sample: Sample, seed: int) -> Section:
    predict, x, rng = outcome.held_out or outcome.predict, sample.inputs(manifest.columns), np.random.default_rng(seed)
    whole, lost = outcome.judged.auroc(), {}
    for n, name in enumerate(manifest.columns):
        shuffled = x.copy()
        shuffled[:, n] = rng.permutation(x[:, n])
        risk = predict(shuffled)
        lost[name] = whole - outcome.judged.scored(risk[~np.isnan(risk)]).auroc()
    rows = [
        [
            INPUTS[name].label,
            INPUTS[name].unit,
            "required" if (spec := manifest.by_name[name]).required else "optional",
            duration(spec.max_age) if spec.max_age else "",
            shown(outcome.judged, lost[name], "+.3f"),
        ]
        for name in sorted(lost, key=lambda name: -lost[name].value)
    ]
    return Section("The model's inputs", HOW, ["Input", "Unit", "Role", "At most this old", "Importance"], rows)

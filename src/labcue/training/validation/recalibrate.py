"""A bundle with a site's own calibration and thresholds: fitted on half of its patients, and judged on the rest."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from scipy.special import expit, logit

from labcue.errors import InputError
from labcue.model_store.bundle import Bundle
from labcue.model_store.levels import RANK
from labcue.model_store.manifest import Level, Manifest, Recalibration, TestVector
from labcue.model_store.runtime import OUTPUT
from labcue.training.arrays import Floats
from labcue.training.cuts import Cut, limits_of
from labcue.training.metrics import rounded
from labcue.training.site.recipe import load_recipe
from labcue.training.validation import statistics
from labcue.training.validation.evaluations import evaluation, threshold
from labcue.training.validation.inputs import training_sketches
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import outcome_cells
from labcue.training.validation.verdict import FIRM, TOO_FEW

LOWEST, HIGHEST = 1e-9, 1 - 1e-7


@np.errstate(all="ignore")
def recalibrated(
    bundle: Bundle, fitted: Sample, held_out: Sample, shares: Mapping[str, float]
) -> tuple[Manifest, bytes]:
    """`shares` are of the assessments that each level is to flag."""
    base = bundle.manifest
    events = [min(outcome_cells(half)) for half in (fitted, held_out)]
    if min(events) < TOO_FEW:
        raise InputError(
            f"too few events: the halves have {events[0]} and {events[1]} patients with one, and each needs {TOO_FEW}"
        )
    # A slope from few events would be mostly noise.
    intercept, slope = map(float, statistics.calibration_line(fitted.tallies("risk")[0], slope=events[0] >= FIRM))
    if not (slope > 0 and np.isfinite(intercept) and fitted.auroc().value > 0.5):
        raise InputError("the model does not rank these patients better than chance, and no recalibration mends that")

    def moved(risks: Any) -> Floats:
        return np.asarray(expit(intercept + slope * logit(np.clip(risks, LOWEST, HIGHEST))))

    fitted, held_out = (
        Sample(s.rows.assign(risk=moved(s.column("risk"))), s.horizon, s.resampling) for s in (fitted, held_out)
    )
    graph = _with_line(bundle.graph.onnx, intercept, slope)
    limits = limits_of(_cuts(base, shares), fitted.column("risk"), fitted.y, fitted.known, fitted.shifts)
    levels = limits.ranks(held_out.column("risk"), held_out.shifts)
    thresholds = [threshold(level, limit, held_out, levels >= RANK[level]) for level, limit in limits.by_level.items()]
    if [t.risk for t in thresholds] != sorted({t.risk for t in thresholds}):
        raise InputError("the thresholds do not rise: `high` must flag fewer than `elevated`")
    counts = {"rows": len(fitted.rows), "events": int(fitted.is_event.sum())}
    local = evaluation("local", "This site: the patients that the recalibration was not fitted to", held_out)
    mark = hashlib.sha256(graph + repr(limits).encode()).hexdigest()[:8]
    earlier = [
        e.model_copy(update={"title": f"Version {base.version}: {e.title}"})
        for e in base.performance
        if "sensitivity" not in e.metrics
    ]
    changes = {
        "version": f"{base.version.partition('+')[0]}+local.{mark}",
        "thresholds": thresholds,
        "inputs": limits.applied_to(base.inputs),
        "limits": [*limits.caveats, *base.limits],
        "performance": [local, *earlier],
        "recalibration": Recalibration(
            base_version=base.version,
            intercept=intercept,
            slope=slope,
            event_rate=rounded(fitted.observed().value),
            **counts,
        ),
        "sketches": [*base.sketches, *training_sketches(fitted, base)],
        "test_vectors": [TestVector(inputs=v.inputs, risk=float(moved(v.risk))) for v in base.test_vectors],
    }
    return Manifest.model_validate({name: getattr(base, name) for name in Manifest.model_fields} | changes), graph


def _cuts(base: Manifest, shares: Mapping[str, float]) -> dict[Level, Cut]:
    """Unless a share is asked for, sepsis keeps its shares of controls, and any other model its absolute risk."""
    if base.rules == "sepsis" and "elevated" in shares:
        shares = {"high": shares["elevated"] / 5, **shares}
    kept = {t.level: Cut.model_construct(risk=t.risk) for t in base.thresholds}
    usual = load_recipe("sepsis").thresholds if base.rules == "sepsis" else kept
    return {level: Cut.model_construct(top=shares[level]) if level in shares else cut for level, cut in usual.items()}


def _with_line(graph: bytes, intercept: float, slope: float) -> bytes:
    """risk becomes 1 / (1 + exp(-intercept) * ((1 - risk) / risk) ** slope)."""
    model = onnx.load_from_string(graph)
    own = f"local{len(model.graph.node)}"
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [f"{own}.0" if name == OUTPUT else name for name in names]
    constants = {"low": LOWEST, "high": HIGHEST, "one": 1, "slope": slope, "scale": np.exp(-intercept)}
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(v, np.float32), f"{own}.{k}") for k, v in constants.items()
    )
    steps = [
        "Max 0 low",
        "Min 1 high",
        "Sub one 2",
        "Div 3 2",
        "Pow 4 slope",
        "Mul 5 scale",
        "Add 6 one",
        "Reciprocal 7",
    ]
    for n, (kind, *inputs) in enumerate(map(str.split, steps), 1):
        output = OUTPUT if n == len(steps) else f"{own}.{n}"
        model.graph.node.append(helper.make_node(kind, [f"{own}.{name}" for name in inputs], [output], f"{own}.{n}"))
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())

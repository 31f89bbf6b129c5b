"""From a fitted model and its figures to a bundle."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from labcue.clinical.inputs import INPUTS
from labcue.model_store.manifest import FORMAT_VERSION, QUANTILES, InputSpec, Manifest, Selection, TestVector
from labcue.model_store.sketch import sketch_of
from labcue.training.arrays import Floats
from labcue.training.export import to_onnx
from labcue.training.learner import Model
from labcue.training.metrics import rounded
from labcue.training.parity import check_parity


def spec(name: str, *, hours: float | None = None, **fields: Any) -> InputSpec:
    return InputSpec(name=name, unit=INPUTS[name].unit, max_age_hours=hours, **fields)


def package(
    model: Model,
    selection: Selection,
    rows: pd.DataFrame,
    *,
    release: str,
    seed: int,
    telling: list[list[str]],
    **description: Any,
) -> tuple[Manifest, bytes]:
    """The version is the recipe's release and the graph's hash, so that two models never share one.

    `telling` are sets of inputs by which a row can be told from nearly all others.
    """
    x = rows[selection.columns].to_numpy(np.float64)
    onnx = to_onnx(model, len(selection.columns))
    check_parity(onnx, model, x, np.random.default_rng(seed))
    inputs = [
        item if item.marker else item.model_copy(update={"quantiles": quantiles(rows[item.name])})
        for item in selection.inputs
    ]
    manifest = Manifest(
        **selection.model_dump(exclude={"inputs"}),
        inputs=inputs,
        format_version=FORMAT_VERSION,
        version=f"{release}+{hashlib.sha256(onnx).hexdigest()[:8]}",
        test_vectors=made_up_vectors(model.predict, inputs),
        sketches=[sketch_of(names, rows[names].to_numpy(np.float64).tolist()) for names in telling],
        **description,
    )
    return manifest, onnx


def quantiles(values: "pd.Series[float]") -> dict[float, float]:
    return {level: rounded(values.quantile(level, interpolation="nearest")) for level in QUANTILES}


def made_up_vectors(predict: Callable[[Floats], Floats], inputs: list[InputSpec]) -> list[TestVector]:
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

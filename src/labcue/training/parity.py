"""The check that an exported graph equals the model that was trained."""

import numpy as np

from labcue.errors import ExportError
from labcue.model_store.runtime import Graph
from labcue.training.arrays import Floats
from labcue.training.learner import Model

SAMPLE = 5000
# Relative, since a sepsis risk is far below any useful absolute tolerance.
TOLERANCE = 1e-4


def check_parity(onnx: bytes, model: Model, x: Floats, rng: np.random.Generator) -> None:
    graph = Graph(onnx)
    for kind, rows in _probes(model, x, rng).items():
        native = model.predict(rows)
        difference = np.max(np.abs(graph.predict(rows) - native) / native)
        if not difference <= TOLERANCE:
            raise ExportError(
                f"the ONNX graph differs from the trained model by up to {difference:.2%} on {kind}; "
                "no bundle was written"
            )


def _probes(model: Model, x: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    sample = x[rng.integers(len(x), size=SAMPLE)]
    blanked = np.where(rng.random(sample.shape) < 0.3, np.nan, sample)

    splits = model.trees.get_booster().trees_to_dataframe().dropna(subset="Split")
    on_splits = []
    for feature, split in sorted(set(zip(splits.Feature, splits.Split, strict=True))):
        if (column := int(feature.removeprefix("f"))) < x.shape[1]:
            point = np.float32(split)
            for value in (np.nextafter(point, np.float32(-np.inf)), point):
                rows = sample[rng.integers(SAMPLE, size=8)]
                rows[:, column] = value
                on_splits.append(rows)
    return {
        "training rows": sample,
        "missing inputs": np.vstack([blanked, np.full(x.shape[1], np.nan)]),
        "split points": np.vstack([sample[:1], *on_splits]),
    }

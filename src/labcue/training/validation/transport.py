"""Why a model ranks less well here than in its model card: the inputs that the site lacks, or its patients.

A bundle holds no rows, so patients like its own are simulated from its inputs' quantiles and correlations, and their
risks stand for the truth. What is lost when they lack what the site lacks is put down to the inputs.
"""

from operator import itemgetter

import numpy as np
import pandas as pd
from scipy import stats

from labcue.clinical.inputs import INPUTS
from labcue.json_object import Json
from labcue.model_store.bundle import Bundle
from labcue.model_store.manifest import InputSpec
from labcue.training.arrays import Floats, Mask
from labcue.training.blanking import ORDERED_TOGETHER
from labcue.training.validation.sample import Sample
from labcue.training.validation.statistics import Tally, auroc

SIMULATED, MOST_ROWS, FEWEST_PAIRS = 10_000, 50_000, 50
# An input is lacking if the share of rows that have it is lower by so much than in training.
LACKING = 0.05


def correlations(x: Floats) -> list[list[float]]:
    table = pd.DataFrame(x[:: len(x) // MOST_ROWS + 1])
    scores = pd.DataFrame(stats.norm.ppf(table.rank() / (table.count() + 1)))
    found = scores.corr(min_periods=FEWEST_PAIRS).fillna(0).round(2).to_numpy(copy=True)
    np.fill_diagonal(found, 1)
    return [list(row) for row in found.tolist()]


def split_loss(sample: Sample, bundle: Bundle) -> Json | None:
    """None for a bundle that does not say enough of its training rows, or whose AUROC is of a later recalibration."""
    manifest, rng = bundle.manifest, np.random.default_rng(0)
    specs = [manifest.by_name[name] for name in manifest.columns]
    if manifest.recalibration or not (
        manifest.correlations and manifest.auroc and all(spec.quantiles for spec in specs)
    ):
        return None
    usual, absent = np.array([spec.present or 0 for spec in specs]), np.isnan(sample.inputs(manifest.columns))
    is_lacking = usual - (1 - absent.mean(axis=0)) > LACKING
    x = np.where(rng.random((SIMULATED, 1)) < usual, _simulated(specs, np.array(manifest.correlations), rng), np.nan)
    truth, blank = bundle.graph.predict(x), absent[rng.integers(len(absent), size=SIMULATED)]

    def ranking(lacking: Mask) -> float:
        order = np.argsort(risk := bundle.graph.predict(np.where(blank & lacking, np.nan, x)))
        return float(auroc(Tally(risk[order], truth[order], 1 - truth[order])))

    as_here = ranking(is_lacking)
    from_inputs, here = max(0, ranking(np.zeros_like(is_lacking)) - as_here), sample.auroc()
    names = [name for name, lacks in zip(manifest.columns, is_lacking, strict=True) if lacks]
    orders = {title: [name for name in names if name in its] for title, its in ORDERED_TOGETHER.items()}
    orders |= {INPUTS[name].label: [name] for name in names if not any(name in its for its in orders.values())}
    gains = [
        {
            "name": title,
            "gain": max(0, ranking(is_lacking & ~np.isin(manifest.columns, its)) - as_here),
            "is_test": bool(INPUTS[its[0]].analytes),
        }
        for title, its in orders.items()
        if its
    ]
    rest = manifest.auroc.value - from_inputs
    return {
        "card": manifest.auroc.value,
        "loss": manifest.auroc.value - here.value,
        "from_inputs": from_inputs,
        **sample.stated(
            "from_patients", here._replace(value=rest - here.value, replicates=rest - here.replicates), -1, 1
        ),
        "lacking": sorted(gains, key=itemgetter("gain"), reverse=True),
    }


def _simulated(specs: list[InputSpec], matrix: Floats, rng: np.random.Generator) -> Floats:
    """By a Gaussian copula. Correlations of pairs with gaps need not fit together, so they are made to."""
    values, vectors = np.linalg.eigh(matrix)
    normal = rng.standard_normal((SIMULATED, len(specs))) @ (vectors * np.sqrt(np.maximum(values, 0))).T
    columns = []
    for spec, column in zip(specs, (normal / normal.std(axis=0)).T, strict=True):
        levels, known = zip(*sorted(spec.quantiles.items()), strict=True)
        drawn = np.interp(column, stats.norm.ppf(levels), known)
        columns.append(drawn.round() if INPUTS[spec.name].fact else drawn)
    return np.column_stack(columns)

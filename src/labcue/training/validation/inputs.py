"""The cohort's inputs against those that the bundle was trained on."""

import numpy as np

from labcue.clinical.inputs import INPUTS
from labcue.json_object import Json
from labcue.model_store import ranges, sketch
from labcue.model_store.manifest import Manifest, Selection, Sketch
from labcue.training.arrays import Floats, Mask
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import SMALLEST, is_small

OLDEST_SHOWN = 90
USUALLY_PRESENT, MOST_SHARED = 0.9, 0.005


def drift(sample: Sample, manifest: Manifest) -> list[Json]:
    found = []
    for spec in (spec for spec in manifest.inputs if INPUTS[spec.name].analytes or spec.name == "age"):
        values = sample.rows[f"input:{spec.name}"]
        present = values.notna().to_numpy()
        count = sample.patients(present)
        entry: Json = {"name": spec.name, "label": INPUTS[spec.name].label, "unit": spec.unit}
        entry["present"] = None if is_small(count, sample.patients(~present)) else float(present.mean())
        entry["training"] = (
            [float(f"{spec.quantiles[q]:.3g}") for q in (0.25, 0.5, 0.75)] if spec.typical is not None else None
        )
        if count >= 4 * SMALLEST:
            shown = values.dropna().clip(upper=OLDEST_SHOWN if spec.name == "age" else None)
            spread = ranges.spread(spec, ranges.rounded(shown.tolist()))
            beyond = spread.below + spread.above
            entry |= {"quartiles": spread.quartiles, "suspicion": spread.suspicion}
            entry["beyond"] = None if is_small(round(beyond * spread.count_)) or not spec.quantiles else beyond
        found.append(entry)
    return found


def training_sketches(sample: Sample, selection: Selection) -> list[Sketch]:
    """By which `training_overlap` knows these rows again: with their ids, and if they differ enough, without."""
    names = [spec.name for spec in selection.inputs if spec.required or spec.name in selection.any_of]
    # A later export has everyone's age anew.
    tests = [name for name in names if INPUTS[name].analytes]
    names = tests if len(tests) > 1 else names
    found = [sketch.sketch_of(names, sample.inputs(names).tolist(), sample.rows.patient)]
    usual = [name for name in selection.columns if sample.rows[f"input:{name}"].notna().mean() >= USUALLY_PRESENT]
    if usual and len(x := sample.inputs(usual)[np.unique(sample.rows.person, return_index=True)[1]]):
        # Rows that two patients share here would also be met by chance in another cohort.
        whole = x[~np.isnan(x).any(axis=1)].tolist()
        shared = 1 - len(sketch.keys(whole, None)) / max(1, len(whole))
        if shared * len(sample.rows) / len(x) < MOST_SHARED:
            found.append(sketch.sketch_of(usual, sample.inputs(usual).tolist()))
    return found


def by_outcome(sample: Sample, manifest: Manifest) -> list[Json]:
    """Each input's quartiles, or its share if it is a yes or a no, with and without the outcome."""
    parts = {"with": sample.is_event, "without": ~sample.is_event & (sample.known > 0)}
    columns = {"age": "age", "sex": "sex"} | {name: f"input:{name}" for name in manifest.by_name}
    found = []
    for name, column in columns.items():
        if np.isnan(values := sample.column(column)).all():
            continue
        is_flag = name == "sex" or name.startswith("condition:")
        values = np.minimum(values, OLDEST_SHOWN) if name == "age" else values
        cells = {key: _described(sample, values, among, is_flag=is_flag) for key, among in parts.items()}
        label = "Male" if name == "sex" else INPUTS[name].label
        found.append({"name": name, "label": label, "unit": "" if is_flag else INPUTS[name].unit, **cells})
    return found


def _described(sample: Sample, values: Floats, among: Mask, *, is_flag: bool) -> Json:
    present = among & ~np.isnan(values)
    cell: Json = {"missing": None, "share": None, "quartiles": None}
    if not is_small(sample.patients(present), sample.patients(among & ~present)):
        cell["missing"] = float(1 - present.sum() / among.sum())
    if is_flag and present.any() and not is_small(*(sample.patients(present & (values == n)) for n in (0, 1))):
        cell["share"] = float(values[present].mean())
    elif not is_flag and sample.patients(present) >= 2 * SMALLEST:
        cell["quartiles"] = [float(f"{value:.3g}") for value in np.quantile(values[present], [0.25, 0.5, 0.75])]
    return cell


def training_overlap(sample: Sample, manifest: Manifest) -> float | None:
    """The share of the rows that the bundle was fitted to. None if that cannot be told."""
    shares = []
    for one in manifest.sketches:
        rows = sample.inputs(one.inputs).tolist()
        shares.append(sketch.overlap(one, sketch.keys(rows, sample.rows.patient if one.with_id else None)))
    return max((share for share in shares if share is not None), default=None)

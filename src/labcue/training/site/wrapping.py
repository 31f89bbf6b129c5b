"""Someone else's ONNX model, inside a graph with a bundle's input and output."""

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.inputs import INPUTS
from labcue.errors import BundleError, InputError, SettingsError
from labcue.model_store.runtime import INPUT, Graph
from labcue.training.cuts import limits_of
from labcue.training.graph import Builder, fed_inputs
from labcue.training.site.bundling import Outcome, with_risks
from labcue.training.site.recipe import Recipe
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section

OLDEST_OPSET = 9
CAVEATS = [
    "It was trained elsewhere, and its risks are its own. If they are off, recalibrate it.",
    "labcue cannot tell whether it was fitted to the rows that measured it. If it was, its figures are too good.",
]


def wrapped(path: Path, recipe: Recipe) -> bytes:
    try:
        model = onnx.load_from_string(path.read_bytes())
    except (OSError, DecodeError) as error:
        raise InputError(f"{path} cannot be read as ONNX: {error}") from None
    if any(tensor.data_location == TensorProto.EXTERNAL for tensor in model.graph.initializer):
        raise InputError(f"{path} keeps its weights in other files; save it as one")
    _require_two_classes(model)
    output = _risk_output(model, recipe.output, path)
    g, columns = Builder(), recipe.selection.columns
    table = _as_it_takes_them(g, recipe)
    fed = fed_inputs(model.graph)
    dims = [[dim.dim_value for dim in entry.type.tensor_type.shape.dim] for entry in fed]
    if len(fed) == 1 and dims[0][1:] in ([len(columns)], [0]):
        parts = [table]
    elif len(fed) == len(columns) and all(its[1:] in ([], [1]) for its in dims):
        names = [entry.name for entry in fed]
        if set(names) != set(columns) and any(a != b and a in columns for a, b in zip(names, columns, strict=True)):
            raise InputError(f"{path} takes {', '.join(names)}; list the recipe's inputs in that order")
        places = map(columns.index, names) if set(names) == set(columns) else range(len(columns))
        parts = [g.columns(table, [n] if its[1:] else n) for n, its in zip(places, dims, strict=True)]
    else:
        raise InputError(f"{path} takes inputs of the shapes {dims}, and the recipe lists {len(columns)} inputs")
    for entry in fed:
        if entry.type.tensor_type.elem_type not in (TensorProto.FLOAT, TensorProto.DOUBLE):
            raise InputError(f"{path}: its input {entry.name} must be of floats")
    inputs = [g.op("Cast", part, to=entry.type.tensor_type.elem_type) for part, entry in zip(parts, fed, strict=True)]
    del model.graph.output[:]
    model.graph.output.add().name = output
    [given] = g.embedded(model, *inputs)
    # The last of one column or of two.
    matrix = g.op("Flatten", g.op("Cast", given, to=TensorProto.FLOAT), axis=1)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    opsets[""] = max(opsets.pop("ai.onnx", 0), opsets.get("", 0), OLDEST_OPSET)
    try:
        return g.giving(g.columns(matrix, [-1]), len(columns), opsets, max(model.ir_version, 4))
    except onnx.checker.ValidationError as error:
        raise InputError(f"{path} is no valid ONNX model: {error}") from None


def measured(onnx_graph: bytes, recipe: Recipe, sample: Sample) -> tuple[Outcome, list[Section]]:
    x = sample.inputs(recipe.selection.columns)
    try:
        risk = (graph := Graph(onnx_graph)).predict(x)
    except BundleError:
        raise InputError("the model gives values that are no probabilities; name the right `output`") from None
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise InputError(f"the model does not run on a batch of rows: {error}") from error
    if set(np.unique(risk)) <= {0, 1}:
        raise InputError("the model gives only 0 and 1, which are classes and no risks; name the right `output`")
    limits = limits_of(recipe.thresholds, risk, sample.y, sample.known, sample.shifts)
    how = "The model was not fitted here. Thresholds given as a share were set on the rows that measure them."
    judged = with_risks(sample, risk, limits.ranks(risk, sample.shifts))
    return Outcome(onnx_graph, graph.predict, limits, judged, "A wrapped ONNX model.", how, CAVEATS), []


def _as_it_takes_them(g: Builder, recipe: Recipe) -> str:
    """A unit or a missing value that the model does not expect would give a wrong risk, and no error."""
    selection, factors, offsets, fills = recipe.selection, [], [], []
    for name in selection.columns:
        own, factor, offset = recipe.inputs[name], 1.0, 0.0
        if name in ANALYTES:
            if not (conversion := own.unit and ANALYTES[name].conversion(own.unit)):
                raise SettingsError(
                    f"inputs.{name} needs the `unit` that the model takes, such as {ANALYTES[name].unit}"
                )
            factor, offset = conversion
        elif own.unit not in (None, INPUTS[name].unit):
            raise SettingsError(f"inputs.{name} comes in {INPUTS[name].unit!r}, and can be given in no other unit")
        if not selection.by_name[name].required and own.missing is None:
            raise SettingsError(
                f"inputs.{name} must be required, or say what the model takes if it is `missing` (nan, or a number)"
            )
        factors.append(1 / factor)
        offsets.append(-offset / factor)
        fills.append(np.nan if own.missing is None else own.missing)
    return g.op("Where", g.op("IsNaN", INPUT), g.constant(fills), g.line(INPUT, offsets, factors))


def _risk_output(model: onnx.ModelProto, named: str | None, path: Path) -> str:
    """A classifier's labels are passed over, and its map of probabilities is taken before it is zipped."""
    zipped = {node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "ZipMap"}
    floats = (TensorProto.FLOAT, TensorProto.DOUBLE)
    names = [out.name for out in model.graph.output if out.name in zipped or out.type.tensor_type.elem_type in floats]
    if (named and named not in names) or (not named and len(names) != 1):
        raise InputError(
            f"{path}: set `output` to the one that holds the risk: {', '.join(names) or 'it has none of floats'}"
        )
    shape = next(out for out in model.graph.output if out.name == (named or names[0])).type.tensor_type.shape
    if len(shape.dim) > 2 or any(dim.dim_value > 2 for dim in shape.dim[1:]):
        raise InputError(f"{path} gives more than two classes, so it is unclear which is the outcome")
    kept = [node for node in model.graph.node if node.op_type != "ZipMap"]
    del model.graph.node[:]
    model.graph.node.extend(kept)
    return str(zipped.get(named or names[0], named or names[0]))


def _require_two_classes(model: onnx.ModelProto) -> None:
    for attribute in (a for node in model.graph.node for a in node.attribute if a.name.startswith("classlabels")):
        if attribute.strings or list(attribute.ints) not in ([], [0, 1]):
            raise InputError("the model's classes must be 0 and 1, so that it is clear which is the outcome")

"""The learner's model as one ONNX graph."""

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy.special import logit
from xgboost import XGBRegressor

from labcue.model_store.runtime import INPUT, OUTPUT
from labcue.training.additive import Additive
from labcue.training.learner import Model

OPSETS = {"": 15, "ai.onnx.ml": 1}
IR_VERSION = 8


class _Builder:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype=dtype), name))
        return name

    def op(self, kind: str, *inputs: str, axis: int | None = None) -> str:
        name = f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, axis=axis))
        return name

    def columns(self, table: str, indices: ArrayLike) -> str:
        return self.op("Gather", table, self.constant(indices, np.int64), axis=1)


def to_onnx(model: Model, columns: int) -> bytes:
    g = _Builder()
    wide = INPUT
    for first, *others in model.ratios:
        ratio = g.columns(INPUT, [first])
        for other in others:
            ratio = g.op("Div", ratio, g.columns(INPUT, [other]))
        wide = g.op("Concat", wide, ratio, axis=1)

    both = g.op("Add", _additive(g, model.additive, wide), _trees(g, model.trees, wide))
    raw = g.op("Div", both, g.constant(2))
    line = model.calibration
    bend = g.op("Mul", g.op("Relu", g.op("Sub", raw, g.constant(line.knee))), g.constant(line.bend))
    final = g.op("Sum", g.constant(line.intercept), g.op("Mul", raw, g.constant(line.slope)), bend)
    # ONNX Runtime's Sigmoid is exact to 1e-7, which is coarse for risks of 1 in 100,000.
    risk = g.op("Reciprocal", g.op("Add", g.constant(1), g.op("Exp", g.op("Neg", final))))
    g.nodes.append(helper.make_node("Reshape", [risk, g.constant([-1], np.int64)], [OUTPUT], OUTPUT))

    graph = helper.make_graph(
        g.nodes,
        "labcue",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["rows", columns])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["rows"])],
        g.constants,
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
    document = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="labcue")
    onnx.checker.check_model(document)
    return bytes(document.SerializeToString())


def _additive(g: _Builder, additive: Additive, table: str) -> str:
    values = g.columns(table, additive.columns)
    steps = g.op("Div", g.op("Sub", values, g.constant(additive.starts)), g.constant(additive.widths))
    centred = g.op("Sub", g.op("Clip", steps, g.constant(0), g.constant(1)), g.constant(additive.means))
    design = g.op("Where", g.op("IsNaN", values), g.constant(0), centred)
    # Summed row by row: MatMul's kernel, and so its last digit, depends on the size of the batch.
    terms = g.op("Mul", design, g.constant(additive.weights))
    return g.op("Add", g.op("ReduceSum", terms, g.constant([1], np.int64)), g.constant(additive.intercept))


def _trees(g: _Builder, trees: XGBRegressor, table: str) -> str:
    """The trees' sum on the logit scale."""
    shape = FloatTensorType([None, trees.n_features_in_])
    converted = convert_xgboost(trees, initial_types=[(table, shape)], target_opset=OPSETS[""])
    ensemble = next(node for node in converted.graph.node if node.op_type == "TreeEnsembleRegressor")
    # The converter starts the sum from the base probability, where XGBoost starts from its logit.
    attributes = [attribute for attribute in ensemble.attribute if attribute.name != "base_values"]
    node = helper.make_node(ensemble.op_type, [table], ["trees"], "trees", domain=ensemble.domain)
    node.attribute.extend(attributes)
    g.nodes.append(node)
    return g.op("Add", "trees", g.constant(logit(trees.base_score)))

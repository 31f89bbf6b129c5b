"""The learner's model as one ONNX graph."""

from onnx import helper
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy.special import logit
from xgboost import XGBRegressor

from labcue.model_store.runtime import INPUT
from labcue.training.additive import Additive
from labcue.training.graph import OPSETS, Builder
from labcue.training.learner import Model


def to_onnx(model: Model, columns: int) -> bytes:
    g = Builder()
    raw, line = draw_logit(g, model), model.calibration
    bend = g.op("Mul", g.op("Relu", g.op("Sub", raw, g.constant(line.knee))), g.constant(line.bend))
    return g.finished(g.op("Sum", g.constant(line.intercept), g.op("Mul", raw, g.constant(line.slope)), bend), columns)


def draw_logit(g: Builder, model: Model) -> str:
    wide = INPUT
    for first, *others in model.ratios:
        ratio = g.columns(INPUT, [first])
        for other in others:
            ratio = g.op("Div", ratio, g.columns(INPUT, [other]))
        wide = g.op("Concat", wide, ratio, axis=1)
    return g.op("Div", g.op("Add", _additive(g, model.additive, wide), draw_trees(g, model.trees, wide)), g.constant(2))


def _additive(g: Builder, additive: Additive, table: str) -> str:
    values = g.columns(table, additive.columns)
    steps = g.op("Div", g.op("Sub", values, g.constant(additive.starts)), g.constant(additive.widths))
    centred = g.op("Sub", g.op("Clip", steps, g.constant(0), g.constant(1)), g.constant(additive.means))
    design = g.op("Where", g.op("IsNaN", values), g.constant(0), centred)
    terms = g.op("Mul", design, g.constant(additive.weights))
    return g.op("Add", g.row_sums(terms), g.constant(additive.intercept))


def draw_trees(g: Builder, trees: XGBRegressor, table: str) -> str:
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

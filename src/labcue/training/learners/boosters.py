"""XGBoost, LightGBM and CatBoost, which take missing values as they are. Each graph gives the trees' margin."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnxmltools import convert_lightgbm, convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from scipy.special import logit
from xgboost import XGBRegressor

from labcue.model_store.runtime import INPUT
from labcue.training.arrays import Floats
from labcue.training.graph import OPSETS, Builder
from labcue.training.learners.base import Rows, Settings


@dataclass(frozen=True)
class Xgboost:
    model: XGBRegressor

    def raw(self, x: Floats) -> Floats:
        return np.asarray(self.model.predict(x, output_margin=True), np.float64)

    def draw(self, g: Builder, table: str = INPUT) -> str:
        shape = FloatTensorType([None, self.model.n_features_in_])
        converted = convert_xgboost(self.model, initial_types=[(table, shape)], target_opset=OPSETS[""])
        ensemble = next(node for node in converted.graph.node if node.op_type == "TreeEnsembleRegressor")
        # The converter starts the sum from the base probability, where XGBoost starts from its logit.
        attributes = [attribute for attribute in ensemble.attribute if attribute.name != "base_values"]
        node = helper.make_node(ensemble.op_type, [table], ["trees"], "trees", domain=ensemble.domain)
        node.attribute.extend(attributes)
        g.nodes.append(node)
        base: Any = self.model.base_score
        return g.op("Add", "trees", g.constant(logit(base) if self.model.objective == "reg:logistic" else base))


def xgboost(rows: Rows, settings: Settings) -> Xgboost:
    options = {
        "n_estimators": 300,
        "learning_rate": 0.03,
        "subsample": 0.7,
        "colsample_bytree": 0.7,
        "min_child_weight": 3,
    }
    model = XGBRegressor(
        objective="reg:logistic",
        base_score=float(np.average(rows.y, weights=rows.weights)),
        monotone_constraints=rows.directions,
        random_state=rows.seed,
        n_jobs=1,
        **options | dict(settings),
    )
    return Xgboost(model.fit(rows.x, rows.y, sample_weight=rows.weights))


@dataclass(frozen=True)
class Lightgbm:
    booster: Any

    def raw(self, x: Floats) -> Floats:
        return np.asarray(self.booster.predict(x, raw_score=True, num_threads=1))

    def draw(self, g: Builder) -> str:
        import lightgbm

        text = re.sub(r"(objective=|objective: )binary( sigmoid:1)?", r"\1regression", self.booster.model_to_string())
        # The sizes would no longer fit the trees' text.
        text = re.sub(r"(?m)^tree_sizes=.*\n", "", re.sub(r"(?m)(?<=^threshold=).+$", _rounded_down, text))
        shape = [(INPUT, FloatTensorType([None, self.booster.num_feature()]))]
        return g.embedded(
            convert_lightgbm(lightgbm.Booster(model_str=text), "trees", shape, target_opset=OPSETS[""]), INPUT
        )[0]


def _rounded_down(line: re.Match[str]) -> str:
    """To float32. Rounded to the nearest, a lab value can land on the other side of a split."""
    exact = np.clip(np.array(line[0].split(), np.float64), -1e38, 1e38)
    narrow = exact.astype(np.float32)
    return " ".join(map(repr, np.where(narrow > exact, np.nextafter(narrow, np.float32(-np.inf)), narrow).tolist()))


def lightgbm(rows: Rows, settings: Settings) -> Lightgbm:
    import lightgbm

    options = {
        "num_iterations": 300,
        "learning_rate": 0.03,
        "feature_fraction": 0.7,
        "lambda_l2": 10,
        "min_sum_hessian_in_leaf": 1,
    }
    fixed = {"objective": "binary", "monotone_constraints": list(rows.directions), "seed": rows.seed, "num_threads": 1}
    quiet = {"verbose": -1, "deterministic": True, "force_col_wise": True}
    return Lightgbm(
        lightgbm.train(options | dict(settings) | fixed | quiet, lightgbm.Dataset(rows.x, rows.y, weight=rows.weights))
    )


@dataclass(frozen=True)
class Catboost:
    model: Any

    def raw(self, x: Floats) -> Floats:
        return np.asarray(self.model.predict(x, prediction_type="RawFormulaVal", thread_count=1))

    def draw(self, g: Builder) -> str:
        """Its own export is a classifier, whose probabilities are too coarse for a rare outcome."""
        with tempfile.TemporaryDirectory() as folder:
            self.model.save_model(str(path := Path(folder) / "model.onnx"), format="onnx")
            its = {a.name: helper.get_attribute_value(a) for a in onnx.load(path).graph.node[0].attribute}
        leaves = [n for n, label in enumerate(its["class_ids"]) if label == 1]
        targets = {
            f"target_{name}": [its[f"class_{name}"][n] for n in leaves] for name in ("nodeids", "treeids", "weights")
        }
        nodes = {name: value for name, value in its.items() if name.startswith("nodes_")}
        options = {"domain": "ai.onnx.ml", "n_targets": 1, "target_ids": [0] * len(leaves), **targets, **nodes}
        g.nodes.append(helper.make_node("TreeEnsembleRegressor", [INPUT], ["trees"], "trees", **options))
        scale, bias = self.model.get_scale_and_bias()
        return g.line("trees", bias, scale)


def catboost(rows: Rows, settings: Settings) -> Catboost:
    from catboost import CatBoostClassifier

    options = {
        "iterations": 400,
        "learning_rate": 0.03,
        "border_count": 64,
        "l2_leaf_reg": 10,
        "boost_from_average": True,
    }
    quiet = {"random_seed": rows.seed, "thread_count": 1, "verbose": False, "allow_writing_files": False}
    return Catboost(
        CatBoostClassifier(**options | dict(settings) | quiet).fit(
            rows.x, rows.y.astype(int), sample_weight=rows.weights
        )
    )

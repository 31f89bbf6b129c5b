from dataclasses import replace

import numpy as np
import pytest
from onnx import load_from_string
from scipy.special import expit
from xgboost import XGBRegressor

from labcue.errors import ExportError
from labcue.model_store.runtime import Graph
from labcue.training.learners.base import Calibrated, Rows
from labcue.training.learners.blend import blend, with_ratios
from labcue.training.learners.boosters import Xgboost
from labcue.training.parity import check_parity

RATIOS = ((1, 2),)


@pytest.fixture(scope="module")
def fitted():
    """On synthetic rows with gaps."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, (2000, 3))
    y = (rng.random(2000) < expit(x[:, 0] - x[:, 1] - 1)).astype(float)
    x[rng.random(x.shape) < 0.1] = np.nan
    scorer = blend(Rows(x, y, np.ones(2000), (1, 0, 0), 0, RATIOS), {"depth": 3, "penalty": 1})
    return Calibrated(scorer, 0.1, 1.2, bend=-0.4, knee=0.5), x, y


def check(onnx, model, x):
    check_parity(onnx, model, x, np.random.default_rng(0))


def with_trees_changed(onnx, name, change):
    document = load_from_string(onnx)
    ensemble = next(node for node in document.graph.node if node.op_type == "TreeEnsembleRegressor")
    change(next(attribute for attribute in ensemble.attribute if attribute.name == name))
    return document.SerializeToString()


def test_the_graph_equals_the_native_model_also_on_missing_inputs(fitted):
    model, x, _ = fitted
    onnx = model.to_onnx(3)
    check(onnx, model, x)
    assert Graph(onnx).predict(x) == pytest.approx(model.predict(x), rel=1e-4)


def test_a_graph_that_sends_missing_values_the_wrong_way_is_refused(fitted):
    def flip(attribute):
        attribute.ints[:] = [1 - side for side in attribute.ints]

    model, x, _ = fitted
    onnx = with_trees_changed(model.to_onnx(3), "nodes_missing_value_tracks_true", flip)
    with pytest.raises(ExportError, match="missing inputs"):
        check(onnx, model, x[~np.isnan(x).any(axis=1)])


def test_a_graph_that_differs_only_on_split_points_is_refused(fitted):
    def loosen(attribute):
        attribute.strings[:] = [mode.replace(b"BRANCH_LT", b"BRANCH_LEQ") for mode in attribute.strings]

    model, _, _ = fitted
    onnx = with_trees_changed(model.to_onnx(3), "nodes_modes", loosen)
    with pytest.raises(ExportError, match="split points"):
        check(onnx, model, np.random.default_rng(1).uniform(1, 9, (500, 3)))


def test_an_early_stopped_booster_is_exported_with_the_trees_that_it_uses(fitted):
    model, x, y = fitted
    wide = with_ratios(x, RATIOS)
    trees = XGBRegressor(objective="reg:logistic", base_score=0.3, learning_rate=0.8, early_stopping_rounds=8, n_jobs=1)
    trees.fit(wide[:1500], y[:1500], eval_set=[(wide[1500:], y[1500:])], verbose=False)
    assert trees.best_iteration + 1 < trees.get_booster().num_boosted_rounds()
    stopped = replace(model, scorer=replace(model.scorer, trees=Xgboost(trees)))
    assert Graph(stopped.to_onnx(3)).predict(x) == pytest.approx(stopped.predict(x), rel=1e-4)

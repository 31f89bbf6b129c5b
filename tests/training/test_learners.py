"""Every learner, on synthetic rows."""

import numpy as np
import pytest
from scipy.special import expit

from labcue.model_store.runtime import Graph
from labcue.training import fitting, metrics
from labcue.training.learners.registry import LEARNERS
from labcue.training.parity import check_parity

FEWER = {"n_estimators": 30, "trees": 30, "num_iterations": 60, "iterations": 60}
TAKES = {"lightgbm": "num_iterations", "catboost": "iterations", "rusboost": "trees", "blend": "trees"}
TAKES |= dict.fromkeys(["random-forest", "extra-trees", "gradient-boosting", "xgboost"], "n_estimators")


def small(name):
    fewer = {TAKES[name]: FEWER[TAKES[name]]} if name in TAKES else {}
    return LEARNERS[name]._replace(grid=[settings | fewer for settings in LEARNERS[name].grid])


def synthetic(seed, rows=600):
    """The first input raises the risk and the second lowers it. Values are rounded, as a lab's are."""
    rng = np.random.default_rng(seed)
    x = rng.normal(10, 2, (rows, 4)).round(1)
    y = (rng.random(rows) < expit(-1 + 0.6 * (x[:, 0] - x[:, 1]))).astype(float)
    x[rng.random(rows) < 0.2, 3] = np.nan
    return fitting.Data(list("abcd"), x, y, np.ones(rows), np.arange(rows), {}, {("c",): 0.3, ("d",): 0.3})


@pytest.mark.parametrize("name", LEARNERS)
def test_a_planted_signal_is_found_with_its_sign_and_exported_alike_each_time(name):
    data, unseen = synthetic(0), synthetic(1, 3000)
    model = fitting.fit(small(name), data, seed=0).model
    check_parity(onnx := model.to_onnx(4), model, data.x, np.random.default_rng(0))
    risk = Graph(onnx).predict(unseen.x)
    assert metrics.auroc(unseen.y, risk, unseen.weights) > 0.75
    assert risk.mean() == pytest.approx(unseen.y.mean(), abs=0.06)
    middle, first, second = Graph(onnx).predict(np.array([[10.0, 10, 10, 10], [13, 10, 10, 10], [10, 13, 10, 10]]))
    assert second < middle < first
    assert fitting.fit(small(name), data, seed=0).model.to_onnx(4) == onnx


@pytest.mark.parametrize("name", LEARNERS)
def test_with_shuffled_labels_a_learner_scores_at_chance(name):
    """Each patient has the same row twice, so a split that parted them would be seen."""
    once = synthetic(2, 700)
    y = np.tile(np.random.default_rng(0).permutation(once.y), 2)
    data = fitting.Data(once.columns, np.tile(once.x, (2, 1)), y, np.ones(len(y)), np.tile(once.patients, 2))
    splits = data.splits(0, folds=2)
    risk = fitting.held_out([fitting.fit(small(name), data.where(rows), 0) for rows, _ in splits], data.x, splits)
    assert metrics.auroc(y, risk, data.weights) == pytest.approx(0.5, abs=0.06)

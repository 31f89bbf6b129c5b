"""RUSBoost (Seiffert et al. 2010): AdaBoost.M2, with each tree fitted to the events and as many of the others.

imbalanced-learn's stops without a word at the first tree that errs on half of the weight, often the fifth.
"""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

from labcue.training.learners.base import Rows, Settings
from labcue.training.learners.scikit import Filling, Scikit


def rusboost(rows: Rows, settings: Settings) -> Scikit:
    rng, filling = np.random.default_rng(rows.seed), Filling.of(rows.x)
    x, y = filling(rows.x).astype(np.float32), rows.y
    rare, common = sorted((np.flatnonzero(y == 1), np.flatnonzero(y == 0)), key=len)
    weights, trees, votes = np.full(len(y), 1 / len(y)), [], []
    for _ in range(settings["trees"]):
        drawn = np.concatenate([rare, rng.choice(common, len(rare), replace=False)])
        tree = DecisionTreeRegressor(
            max_leaf_nodes=settings["splits"] + 1, min_samples_leaf=settings["leaf"], random_state=rows.seed
        )
        right = 1 - abs(
            y - tree.fit(x[drawn], y[drawn], weights[drawn] / weights[drawn].mean()).predict(x, check_input=False)
        )
        if (loss := float(np.clip(1 - weights @ right, 1e-6, None))) < 0.5:
            votes.append(settings["rate"] * np.log((1 - loss) / loss))
            trees.append(tree)
            weights *= np.exp(-votes[-1] * right)
            weights = np.maximum(weights / weights.sum(), 1e-200)
    if not trees:
        trees, votes = [tree], [1.0]
    # As a forest whose mean is the weighted vote, so that skl2onnx can export it.
    for tree, vote in zip(trees, votes, strict=True):
        tree.tree_.value[:] *= vote / np.mean(votes)
    forest = RandomForestRegressor(len(trees))
    forest.estimators_, forest.n_outputs_, forest.n_features_in_ = trees, 1, x.shape[1]
    return Scikit(filling, forest, "value")

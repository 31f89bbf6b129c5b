"""The AUROC by which inner folds choose, and the digits that a bundle states."""

import numpy as np
from sklearn.metrics import roc_auc_score

from labcue.training.arrays import Floats


def auroc(y: Floats, score: Floats, weights: Floats) -> float:
    return float(roc_auc_score(y, score, sample_weight=weights))


def rounded(value: float | np.floating) -> float:
    return float(f"{value:.4g}")

"""What each input does in a model, measured on rows that it had not seen."""

import numpy as np

from labcue.clinical.inputs import INPUTS
from labcue.training import metrics
from labcue.training.arrays import Floats
from labcue.training.studies.study import Trial

SHUFFLES = 3


def importance(trial: Trial, name: str, seed: int) -> dict[str, float]:
    """The AUROC that is lost when an input is shuffled, greatest first."""
    data, rng = trial.data, np.random.default_rng(seed)

    def auroc(column: int) -> float:
        shuffled = _with(data.x, column, rng.permutation(data.x[:, column]))
        return metrics.auroc(data.y, trial.risk(name, shuffled), data.weights)

    whole = metrics.auroc(data.y, trial.risks[name], data.weights)
    lost = {
        INPUTS[column].label: whole - float(np.mean([auroc(n) for _ in range(SHUFFLES)]))
        for n, column in enumerate(data.columns)
    }
    return dict(sorted(lost.items(), key=lambda item: -item[1]))


def marginal(trial: Trial, name: str, column: str) -> tuple[float, float]:
    """The mean change in risk, and that over the mean risk before: from no to yes, or for one more."""
    n, values = trial.data.columns.index(column), trial.data.column(column)
    steps = (0, 1) if np.nanmax(values) <= 1 else (values, values + 1)
    before, after = (trial.risk(name, _with(trial.data.x, n, step)).mean() for step in steps)
    return float(after - before), float(after / before - 1)


def _with(x: Floats, column: int, values: Floats | int) -> Floats:
    changed = x.copy()
    changed[:, column] = values
    return changed

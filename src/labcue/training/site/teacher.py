"""Learning from the scores of a model whose own training rows are out of reach."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from labcue.clinical.inputs import INPUTS
from labcue.errors import InputError
from labcue.training.datasets.files import read
from labcue.training.fitting import Data, Options
from labcue.training.learners import blend
from labcue.training.learners.base import Learner

LOG_ODDS = "log_odds"


def student_of(path: Path, data: Data, options: Options, seed: int) -> Learner:
    """The table is in Parquet, with a column for each input in labcue's unit."""
    table = read(path, pd.read_parquet)
    if absent := [name for name in (*data.columns, LOG_ODDS) if name not in table]:
        raise InputError(f"the teacher {path} lacks the columns {', '.join(absent)}")
    table = table[[*data.columns, LOG_ODDS]]
    if not (
        all(map(pd.api.types.is_numeric_dtype, table.dtypes)) and len(table) and np.isfinite(table[LOG_ODDS]).all()
    ):
        raise InputError(f"{path} must hold only numbers, and {LOG_ODDS} on every row")
    for name in data.columns:
        if not table[name].quantile(0.01) <= np.nanmedian(data.column(name)) <= table[name].quantile(0.99):
            raise InputError(f"the teacher {path} has no {name} like the cohort's; give it in {INPUTS[name].unit}")
    x, rng = table[data.columns].to_numpy(np.float64, copy=True), np.random.default_rng(seed)
    for panel, chance in data.panels.items():
        x[(rng.random((len(x), 1)) < chance) & np.isin(data.columns, panel)] = np.nan
    student = blend.imitate(x, table[LOG_ODDS].to_numpy(np.float64), data.ratios(options))
    title = "XGBoost fitted to a teacher's scores, with curves fitted to the outcomes on top"
    return Learner(title, partial(blend.on_top_of, student), [{"penalty": 30}, {"penalty": 100}])

"""A sample's figures, as a bundle's manifest states them."""

from collections.abc import Sequence
from math import inf

import numpy as np

from labcue.json_object import Json
from labcue.model_store.manifest import Estimate, Evaluation, Level, Threshold
from labcue.training.arrays import Mask
from labcue.training.metrics import rounded
from labcue.training.validation import statistics
from labcue.training.validation.sample import Sample
from labcue.training.validation.thresholds import beats_base_rate, flag_figures

RANKING, RISK = ("auroc",), ("auroc", "calibration_slope", "observed_expected")


@np.errstate(all="ignore")
def evaluation(name: str, title: str, sample: Sample, keys: Sequence[str] = RISK) -> Evaluation:
    """Of the rows that have a risk. With the keys RANKING, it may be any score."""
    sample = sample.where(sample.rows.risk.notna())
    figures = sample.stated("auroc", sample.figure(statistics.auroc, tallies := sample.tallies("risk")))
    if keys == RISK:
        slope = sample.figure(statistics.calibration_slope, tallies)
        figures |= sample.stated("calibration_slope", slope, -inf, inf) | sample.stated_ratio()
    return of_figures(name, title, sample, figures)


def of_figures(name: str, title: str, sample: Sample, figures: Json) -> Evaluation:
    metrics = {key: estimate(figures, key) for key in figures if f"{key}_ci" in figures and figures[key] is not None}
    return Evaluation(name=name, title=title, rows=len(sample.rows), events=int(sample.is_event.sum()), metrics=metrics)


@np.errstate(all="ignore")
def threshold(level: Level, risk: float, sample: Sample, flagged: Mask) -> Threshold:
    """A figure that the report withholds is 0 here, and has no interval."""
    figures = flag_figures(sample, flagged)
    stated = {
        key: Estimate(value=0) if figures.get(key) is None else estimate(figures, key)
        for key in ("flag_rate", "sensitivity", "ppv")
    }
    return Threshold(level=level, risk=risk, beats_base_rate=beats_base_rate(sample, flagged), **stated)


def estimate(figures: Json, key: str) -> Estimate:
    ends = figures[f"{key}_ci"]
    return Estimate(value=rounded(figures[key]), ci=ends and (rounded(ends[0]), rounded(ends[1])))

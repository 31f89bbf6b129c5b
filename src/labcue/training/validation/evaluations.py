"""A sample's figures, as a bundle's manifest states them."""

from collections.abc import Sequence
from math import inf

import numpy as np

from labcue.json_object import Json
from labcue.model_store.manifest import Estimate, Evaluation
from labcue.training.metrics import rounded
from labcue.training.validation import statistics
from labcue.training.validation.sample import Sample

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


def estimate(figures: Json, key: str) -> Estimate:
    ends = figures[f"{key}_ci"]
    return Estimate(value=rounded(figures[key]), ci=ends and (rounded(ends[0]), rounded(ends[1])))

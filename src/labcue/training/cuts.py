"""Setting thresholds, on the score that really sets each level: the risk with the markers' terms."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from labcue.model_store.levels import RANK, deciding_score
from labcue.model_store.manifest import Level
from labcue.training.arrays import Floats
from labcue.training.shares import Share


class Cut(BaseModel):
    """From a risk, or so as to flag a share of all assessments or of those without the outcome."""

    model_config = ConfigDict(extra="forbid")

    risk: Share | None = None
    top: Share | None = None
    controls: Share | None = None

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        if [self.risk, self.top, self.controls].count(None) != 2:
            raise ValueError("give one of risk, top and controls")
        return self


def limits_of(
    cuts: Mapping[Level, Cut], risk: Floats, y: Floats, weights: Floats, shifts: Floats | None = None
) -> dict[Level, float]:
    limits: dict[Level, float] = {}
    for level in sorted(cuts, key=RANK.__getitem__):
        cut, score = cuts[level], _deciding(level, risk, shifts, limits)
        share, among = (cut.top, weights) if cut.top else (cut.controls, weights * (1 - y))
        limits[level] = cut.risk or _limit_for(share or 0, score, among)
    if len(limits) == 2 and not cuts["high"].risk and limits["high"] <= limits["elevated"] and shifts is not None:
        # Capped markers fill all of `elevated`, so that fewer than the share can be `high`.
        limits["high"] = min(1, float(f"{limits['elevated'] * 1.0001:.6g}"))
    return limits


def ranks(limits: Mapping[Level, float], risk: Floats, shifts: Floats | None = None) -> Floats:
    reached = [RANK[level] * (_deciding(level, risk, shifts, limits) >= limit) for level, limit in limits.items()]
    return np.asarray(np.max([np.zeros(len(risk)), *reached], axis=0))


def _limit_for(share: float, score: Floats, weights: Floats) -> float:
    """Where many rows have the score at the edge, they are all flagged or none is, whichever is nearer the share."""
    edge = float(np.quantile(score, 1 - share, weights=weights, method="inverted_cdf"))
    with_edge, without = (np.average(flagged, weights=weights) for flagged in (score >= edge, score > edge))
    return min(1, float(f"{edge * (1 + 1e-5 if share - without < with_edge - share else 1 - 1e-5):.6g}"))


def _deciding(level: Level, risk: Floats, shifts: Floats | None, limits: Mapping[Level, float]) -> Floats:
    score = np.array(risk, np.float64)
    if shifts is not None:
        rows = shifts.any(axis=1)
        score[rows] = [
            deciding_score(level, *row, limits) for row in zip(score[rows].tolist(), shifts[rows].tolist(), strict=True)
        ]
    return score

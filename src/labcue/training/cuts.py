"""Setting thresholds, on the score that really sets each level: the risk with the markers' terms."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from labcue.model_store.levels import RANK, deciding_score
from labcue.model_store.manifest import InputSpec, Level
from labcue.training.arrays import Floats
from labcue.training.shares import Share

CAPPED_PARTS = (1, 0.75, 0.5, 0.25, 0)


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


class Limits(NamedTuple):
    by_level: dict[Level, float]
    # The part that is kept of the terms of markers that are capped at `elevated`.
    capped_part: float = 1

    def ranks(self, risk: Floats, shifts: Floats | None = None) -> Floats:
        reached = [RANK[level] * (self.scores(level, risk, shifts) >= limit) for level, limit in self.by_level.items()]
        return np.asarray(np.max([np.zeros(len(risk)), *reached], axis=0))

    def scores(self, level: Level, risk: Floats, shifts: Floats | None) -> Floats:
        score = np.array(risk, np.float64)
        if shifts is not None:
            rows = shifts.any(axis=1)
            pairs = zip(score[rows].tolist(), (shifts[rows] * [self.capped_part, 1]).tolist(), strict=True)
            score[rows] = [deciding_score(level, *pair, self.by_level) for pair in pairs]
        return score

    def applied_to(self, inputs: list[InputSpec]) -> list[InputSpec]:
        def weakened(spec: InputSpec) -> InputSpec:
            if not (spec.marker and spec.marker.highest_level == "elevated"):
                return spec
            return spec.model_copy(
                update={"marker": spec.marker.model_copy(update={"beta": spec.marker.beta * self.capped_part})}
            )

        return list(map(weakened, inputs))

    @property
    def caveats(self) -> list[str]:
        cut = (
            "For this site, the term of CRP or any marker that stops at `elevated` was cut to "
            f"{self.capped_part:.0%}, or it would fill that level."
        )
        return [cut] if self.capped_part < 1 else []


def limits_of(
    cuts: Mapping[Level, Cut], risk: Floats, y: Floats, weights: Floats, shifts: Floats | None = None
) -> Limits:
    """A capped marker that is often raised would push `elevated` above `high`. It is weakened until it does not."""
    for part in (1,) if shifts is None else CAPPED_PARTS:
        limits = Limits({}, part)
        for level in sorted(cuts, key=RANK.__getitem__):
            cut = cuts[level]
            share, among = (cut.top, weights) if cut.top else (cut.controls, weights * (1 - y))
            limits.by_level[level] = cut.risk or _limit_for(share or 0, limits.scores(level, risk, shifts), among)
        if limits.by_level.get("high", inf) > 1.001 * limits.by_level.get("elevated", 0):
            break
    return limits


def _limit_for(share: float, score: Floats, weights: Floats) -> float:
    """Where many rows have the score at the edge, they are all flagged or none is, whichever is nearer the share."""
    edge = float(np.quantile(score, 1 - share, weights=weights, method="inverted_cdf"))
    with_edge, without = (np.average(flagged, weights=weights) for flagged in (score >= edge, score > edge))
    return min(1, float(f"{edge * (1 + 1e-5 if share - without < with_edge - share else 1 - 1e-5):.6g}"))

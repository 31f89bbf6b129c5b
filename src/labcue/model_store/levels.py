"""From a risk and the markers beside it to a level."""

from dataclasses import dataclass
from math import exp, log

from labcue.model_store.manifest import Level, Manifest


@dataclass(frozen=True, slots=True)
class Score:
    risk: float
    # The risk with the markers' terms. It sets the level, and is not calibrated.
    adjusted: float
    raised_by: tuple[str, ...]
    level: Level | None
    unadjusted_level: Level | None


def marker_term(value: float, hinge: float) -> float:
    return log(value / hinge) if value > hinge else 0.0


def score(manifest: Manifest, risk: float, values: dict[str, float]) -> Score:
    markers = {
        spec.name: spec.marker
        for spec in manifest.inputs
        if spec.marker and spec.marker.beta and values.get(spec.name, 0) > spec.marker.hinge
    }
    shift = sum(marker.beta * marker_term(values[name], marker.hinge) for name, marker in markers.items())
    adjusted = risk / (risk + (1 - risk) * exp(-shift)) if markers else risk
    level, unadjusted = _level(manifest, adjusted), _level(manifest, risk)
    if level == "high" != unadjusted and all(m.highest_level == "elevated" for m in markers.values()):
        level = "elevated"
    return Score(risk, adjusted, tuple(markers), level, unadjusted)


def _level(manifest: Manifest, risk: float) -> Level | None:
    reached = [threshold for threshold in manifest.thresholds if risk >= threshold.risk]
    return max(reached, key=lambda threshold: threshold.risk).level if reached else None

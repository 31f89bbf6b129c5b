"""Turns a model's risk and the patient's marker results into a level."""

from collections.abc import Mapping, Sequence
from math import exp, log

from msgspec import Struct

from labcue.clinical.results import Result
from labcue.model_store.manifest import Level, Manifest

RANK: dict[str | None, int] = {None: 0, "elevated": 1, "high": 2}


class Score(Struct, frozen=True, gc=False):
    risk: float
    # The risk with the markers' terms. It sets the level, and is not calibrated.
    adjusted: float
    raised_by: tuple[str, ...]
    level: Level | None
    unadjusted_level: Level | None
    # What the markers add to the logit: those that are capped at `elevated`, and the others.
    shifts: tuple[float, float]


def marker_term(value: float, hinge: float) -> float:
    return log(value / hinge) if value > hinge else 0.0


def score(manifest: Manifest, risk: float, results: Mapping[str, Result]) -> Score:
    terms: dict[Level, dict[str, float]] = {"elevated": {}, "high": {}}
    for spec in manifest.inputs:
        # "Below 10" does not say that a marker is raised.
        if not (spec.marker and (result := results.get(spec.name))) or result.comparator in ("<", "<="):
            continue
        if term := spec.marker.beta * marker_term(result.value, spec.marker.hinge):
            terms[spec.marker.highest_level][spec.name] = term
    shifts, limits = (sum(terms["elevated"].values()), sum(terms["high"].values())), manifest.limits_by_level
    levels = level_of(risk, shifts, limits), level_of(risk, (0, 0), limits)
    return Score(risk, _shifted(risk, sum(shifts)), (*terms["elevated"], *terms["high"]), *levels, shifts)


def level_of(risk: float, shifts: Sequence[float], limits: Mapping[Level, float]) -> Level | None:
    reached = [level for level, limit in limits.items() if deciding_score(level, risk, shifts, limits) >= limit]
    return max(reached, key=limits.__getitem__, default=None)


def deciding_score(level: Level, risk: float, shifts: Sequence[float], limits: Mapping[Level, float]) -> float:
    """The score that is compared with the level's threshold. That of `high` depends on the lowest of `limits`."""
    capped, others = shifts
    if level == "elevated" or not capped:
        return _shifted(risk, capped + others)
    # A marker capped at `elevated` may lift the risk only to the lowest threshold. Other markers must do the rest.
    return _shifted(max(risk, min(_shifted(risk, capped), limits.get("elevated", 0))), others)


def _shifted(risk: float, shift: float) -> float:
    return risk / (risk + (1 - risk) * exp(-shift)) if shift else risk

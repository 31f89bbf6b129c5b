"""What each threshold would cost and catch, in a hospital's words."""

from typing import NamedTuple

import numpy as np

from labcue.clinical.kdigo import MODEL_TIER_LIMITS
from labcue.json_object import Json
from labcue.model_store.levels import RANK
from labcue.training.arrays import Mask
from labcue.training.validation.question import Question
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import SMALLEST, is_small, outcome_cells

TOP_SHARES = (0.2, 0.1, 0.05, 0.02, 0.01)
# KDIGO 2024: referral from 3 to 5% in five years; team care from 10% and planning from 40% in two.
KFRE_LIMITS = (0.03, 0.05, 0.1, 0.4)


class InUse(NamedTuple):
    name: str
    risk: float
    flagged: Mask


def levels_in_use(sample: Sample, question: Question) -> list[InUse]:
    risk, manifest = sample.column("risk"), question.bundle.manifest
    if question.is_kfre:
        return [InUse(f"{limit:.0%}", limit, risk >= limit) for limit in KFRE_LIMITS]
    if manifest.rules == "kidney":
        return [InUse(f"model tier {n}", limit, risk >= limit) for n, limit in enumerate(MODEL_TIER_LIMITS, 2)]
    return [InUse(t.level, t.risk, sample.column("level") >= RANK[t.level]) for t in manifest.thresholds]


def threshold_table(sample: Sample, question: Question) -> list[Json]:
    risk, own = sample.column("risk"), levels_in_use(sample, question)
    limits = np.quantile(risk, 1 - np.array(TOP_SHARES), weights=sample.column("weight"), method="inverted_cdf")
    tops = [(f"top {share:.0%}", limit, risk > limit) for share, limit in zip(TOP_SHARES, limits.tolist(), strict=True)]
    rows = [
        {"name": name, "in_use": n < len(own), "risk": float(f"{limit:.3g}"), **flag_figures(sample, flagged)}
        for n, (name, limit, flagged) in enumerate([*own, *tops])
        if n < len(own) or sample.patients(flagged) >= SMALLEST
    ]
    for row, (name, _, flagged) in zip(rows, own, strict=False):
        row["flags_too_few"] = sample.patients(flagged) < SMALLEST
        row["beats_base_rate"] = beats_base_rate(sample, flagged)
        if name in RANK and (with_rules := sample.column("level_with_rules") >= RANK[name])[~flagged].any():
            added = with_rules & ~flagged
            is_shown = not is_small(sample.patients(added), *outcome_cells(sample, added))
            row["with_rules"] = flag_figures(sample, with_rules) if is_shown else {"suppressed": True}
    return rows


def beats_base_rate(sample: Sample, flagged: Mask) -> bool | None:
    """Whether the PPV is above the outcome's rate. It is None if nobody whose outcome is known is flagged."""
    known = sample.known
    return (
        bool(np.average(sample.y, weights=known * flagged) > np.average(sample.y, weights=known))
        if known[flagged].any()
        else None
    )


def flag_figures(sample: Sample, flagged: Mask) -> Json:
    weight, known, events = sample.column("weight"), sample.known, sample.is_event
    if is_small(sample.patients(flagged)):
        return {"suppressed": True}
    people = sample.rows.person.to_numpy()
    # A patient's weight is spread over their rows.
    share = weight / np.bincount(people)[people]
    was_flagged = np.bincount(people, flagged)[people] > 0
    figures = {
        **sample.stated("flag_rate", sample.ratio(weight * flagged, weight)),
        "alerts_per_100_patients": float(100 * weight @ flagged / share.sum()),
        "patients_flagged_per_100": float(100 * share @ was_flagged / share.sum()),
    }
    if is_small(*outcome_cells(sample, flagged), sample.patients(events & ~flagged)):
        return figures | {"suppressed": True}
    ppv = sample.ratio(known * events * flagged, known * flagged)
    return figures | {
        "suppressed": False,
        **sample.stated_share(
            "sensitivity", sample.ratio(known * events * flagged, known * events), sample.patients(events)
        ),
        **sample.stated("specificity", sample.ratio(known * ~events * ~flagged, known * ~events)),
        **sample.stated_share("ppv", ppv, sample.patients(flagged)),
        "number_needed_to_evaluate": 1 / ppv.value if ppv.value > 0 else None,
        "lead_hours": _lead(sample, flagged),
    }


def _lead(sample: Sample, flagged: Mask) -> list[float] | None:
    """The quartiles of the time from the first flag within the horizon to its event."""
    caught = sample.rows[flagged & sample.is_event]
    if not sample.has_times or caught.empty:
        return None
    leads = caught.hours.groupby([caught.person, (caught["at"] / 3600 + caught.hours).round(1)]).max()
    return leads.quantile([0.25, 0.5, 0.75]).round(1).tolist()

"""How each subgroup fares at the thresholds in use, against a reference: the group with the most cases."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np

from labcue.json_object import Json
from labcue.training.arrays import Mask
from labcue.training.validation.sample import Figure, Sample
from labcue.training.validation.small_cells import has_small_sum, is_small, outcome_cells, too_small_to_judge
from labcue.training.validation.statistics import pooled_error
from labcue.training.validation.thresholds import InUse

# Our own limits. A gap is named if both groups have so many cases, and it is this large and beyond so many standard
# errors: more than usual, since many groups are compared.
FEWEST_CASES, AUROC_GAP, SENSITIVITY_RATIO, ERRORS = 20, 0.1, 0.5, 3


def fairness(
    parts: Mapping[str, Sample], masks: Mapping[str, Mask], levels: list[InUse], hidden: set[str]
) -> dict[str, Json]:
    cases = {name: outcome_cells(part)[0] for name, part in parts.items()}
    reference = max(parts, key=lambda name: (name not in hidden, cases[name]))
    comparable = [name for name in parts if name != reference and min(cases[name], cases[reference]) >= FEWEST_CASES]
    found: dict[str, Json] = {
        name: {"is_reference": name == reference, "levels": {}, "ranks_worse_than": None, "misses": []}
        for name in parts
    }

    aurocs = {name: parts[name].auroc() for name in (reference, *comparable) if comparable and parts[name].is_followed}
    for name in (name for name in comparable if {name, reference} <= aurocs.keys()):
        worse, better = sorted([name, reference], key=lambda one: aurocs[one].value)
        if (gap := aurocs[better] - aurocs[worse]).value >= AUROC_GAP and _is_clear(parts[name], gap):
            found[worse]["ranks_worse_than"] = better

    for level, _, flagged in levels:
        flags = {name: flagged[mask] for name, mask in masks.items()}
        figures = {name: _at_level(part, flags[name]) for name, part in parts.items()}
        withheld = _withheld(parts, flags, hidden)
        for name, part in parts.items():
            found[name]["levels"][level] = stated = dict[str, Any]()
            for key in (key for key in figures[name] if name not in withheld[key]):
                own, base = figures[name][key], figures[reference][key]
                of = {"sensitivity": part.is_event, "ppv": flags[name], "flag_rate": None}[key]
                stated |= part.stated_share(key, own, part.patients(of))
                if name != reference and reference not in withheld[key]:
                    stated |= part.stated(
                        f"{key}_ratio",
                        Figure(float(np.divide(own.value, base.value)), own.replicates / base.replicates),
                        0,
                        inf,
                    )
                    if own.value == 0 and base.value > 0:
                        stated[f"{key}_ratio_ci"] = [0, stated[f"{key}_ci"][1] / base.value]
        for name in comparable:
            worse, better = sorted([name, reference], key=lambda one: figures[one]["sensitivity"].value)
            low, high = (figures[one]["sensitivity"] for one in (worse, better))
            if low.value < SENSITIVITY_RATIO * high.value and _differ(
                low.value, cases[worse], high.value, cases[better]
            ):
                found[worse]["misses"].append({"level": level, "against": better})
    return found


def _at_level(part: Sample, flagged: Mask) -> dict[str, Figure]:
    caught, weight = part.known * part.is_event * flagged, part.column("weight")
    return {
        "sensitivity": part.ratio(caught, part.known * part.is_event),
        "ppv": part.ratio(caught, part.known * flagged),
        "flag_rate": part.ratio(weight * flagged, weight),
    }


def _withheld(parts: Mapping[str, Sample], flags: Mapping[str, Mask], hidden: set[str]) -> dict[str, set[str]]:
    """For each figure, the groups in which it would show a few patients."""
    # The cases that are caught and missed, and the others who are flagged and not.
    cells = {}
    for name, part in parts.items():
        (caught, false), (missed, spared) = (outcome_cells(part, among) for among in (flags[name], ~flags[name]))
        cells[name] = caught, missed, false, spared
    of_cases = too_small_to_judge({name: counts[:2] for name, counts in cells.items()}, hidden)
    of_all = too_small_to_judge(cells, of_cases)
    # With a sensitivity, a flag rate gives the false flags. Without one, it shows only the flags, if no sum gives more.
    needed = (of_all - of_cases) | {
        name for name in of_all if is_small(*map(sum, (cells[name][::2], cells[name][1::2])))
    }
    is_enough = not (has_small_sum(cells, needed) or has_small_sum(cells, of_all - needed)) or not needed
    return {"sensitivity": of_cases, "ppv": of_all, "flag_rate": needed if is_enough else of_all}


def _is_clear(sample: Sample, gap: Figure) -> bool:
    return sample.resampling.interval(*gap) is not None and gap.value > ERRORS * sample.resampling.error(gap.replicates)


def _differ(low: float, low_cases: int, high: float, high_cases: int) -> bool:
    """By the pooled share, since a group in which no case is found has no spread to resample."""
    return high - low > ERRORS * pooled_error(low, low_cases, high, high_cases)

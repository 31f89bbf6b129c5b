"""The same figures for parts of the cohort."""

from itertools import pairwise

import numpy as np
import pandas as pd

from labcue.json_object import Json
from labcue.training.validation.fairness import fairness
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import (
    POOLED,
    SMALLEST,
    outcome_cells,
    too_small_to_judge,
    too_small_to_name,
)
from labcue.training.validation.thresholds import InUse

AGES = {"18 to 39": 40, "40 to 64": 65, "65 to 79": 80, "80 and over": np.inf}
MAX_PERIODS, MAX_NUMBERS = 12, 8


def subgroups(sample: Sample, levels: list[InUse]) -> dict[str, list[Json]]:
    rows = sample.rows
    names = {
        "age": pd.cut(rows.age, [0, *AGES.values()], right=False, labels=list(AGES)),
        "sex": rows.sex.map({0: "female", 1: "male"}),
        "CKD": rows.ckd.map({0: "without CKD", 1: "with CKD"}),
        "unit": rows.unit,
        "period": _periods(rows.month),
        **{str(name)[3:]: _in_bands(rows[name]) for name in rows if str(name).startswith("by:")},
    }
    return {
        title: _groups(sample, values.astype(object).fillna("unknown"), levels)
        for title, values in names.items()
        if values.nunique(dropna=False) > 1 or f"by:{title}" in rows
    }


def _in_bands(values: "pd.Series[str]") -> "pd.Series[str]":
    """A column of many different numbers is cut at its quartiles."""
    by_text = pd.Series(texts := values.dropna().unique(), texts, dtype=str)
    numbers = values.map(pd.to_numeric(by_text.str.replace(",", ".").str.lstrip("<>= "), errors="coerce"))
    if numbers.nunique() <= MAX_NUMBERS or numbers.count() < 0.9 * values.count():
        return values
    quartiles = numbers.quantile([0.25, 0.5, 0.75])
    # Where many share the lowest number, such as 0, they are a band of their own.
    quartiles = quartiles.mask(quartiles == numbers.min(), numbers[numbers > numbers.min()].min())
    cuts = sorted({float(f"{cut:.3g}") for cut in quartiles})
    names = [
        f"below {cuts[0]:g}",
        *(f"{low:g} to below {high:g}" for low, high in pairwise(cuts)),
        f"{cuts[-1]:g} and over",
    ]
    return pd.cut(
        numbers, [-np.inf, *cuts, np.inf], right=False, labels=[f"{n}: {name}" for n, name in enumerate(names, 1)]
    ).astype(object)


def _periods(months: "pd.Series[float]") -> "pd.Series[str]":
    known = months.dropna().astype(int)
    length = next((n for n in (1, 3, 12, 60, 120) if (known // n).nunique() <= MAX_PERIODS), 600)

    def name(month: int) -> str:
        year, within = divmod(month // length * length, 12)
        short = {1: f"{year}-{within + 1:02}", 3: f"{year} Q{within // 3 + 1}", 12: str(year)}
        return short.get(length, f"{year} to {year + length // 12 - 1}")

    return months.map({month: name(month) for month in known.unique()})


def _groups(sample: Sample, names: "pd.Series[str]", levels: list[InUse]) -> list[Json]:
    sizes = {str(name): size for name, size in sample.rows.person.groupby(names).nunique().items()}
    names = names.mask(names.isin(too_small_to_name(sizes)), POOLED)
    parts = {name: sample.where(names == name) for name in sorted(names.unique(), key=lambda n: (n == POOLED, n))}
    hidden = too_small_to_judge({name: outcome_cells(part) for name, part in parts.items()})
    compared = fairness(parts, {name: (names == name).to_numpy() for name in parts}, levels, hidden)
    return [
        {"name": name[:80], "rows": len(part.rows), "patients": part.patients(), "suppressed": name in hidden}
        | ({} if name in hidden else _figures(part))
        | compared[name]
        for name, part in parts.items()
        if part.patients() >= SMALLEST
    ]


def _figures(part: Sample) -> Json:
    figures: Json = {"events": int(part.is_event.sum()), "expected": part.expected().value}
    if part.is_followed:
        figures |= part.stated("observed", part.observed())
        figures |= part.stated("auroc", part.auroc()) | part.stated_ratio() if part.is_event.any() else {}
    return figures


def tiers(sample: Sample) -> Json | None:
    """Among people with CKD: the model's tier against KDIGO's, and the card's tier, which comes of both."""
    staged = sample.where(sample.rows.model_tier.notna())
    if staged.patients() < SMALLEST:
        return None
    found: Json = {}
    for title, keys in (("grid", ["kdigo", "model_tier"]), ("card", ["tier"])):
        parts = {
            " ".join(f"{n:.0f}" for n in key): Sample(rows, sample.horizon, sample.resampling)
            for key, rows in staged.rows.groupby(keys)
        }
        hidden = too_small_to_judge({name: outcome_cells(part) for name, part in parts.items()})
        unnamed = too_small_to_name({name: part.patients() for name, part in parts.items()})
        found[title] = {
            name: {
                "rows": None if name in unnamed else len(part.rows),
                "observed": None if name in hidden | unnamed or not part.is_followed else part.observed().value,
            }
            for name, part in parts.items()
        }
    return found

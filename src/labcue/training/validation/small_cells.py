"""Keeping any patient from being picked out: no cell of 1 to 10, shown or left to be worked out."""

from collections.abc import Collection, Mapping

import numpy as np

from labcue.training.arrays import Mask
from labcue.training.validation.sample import Sample

SMALLEST = 11
MAX_GROUPS = 20
POOLED = "all others"


def is_small(*counts: int) -> bool:
    return any(0 < count < SMALLEST for count in counts)


def shown(count: int) -> int | None:
    return None if is_small(count) else count


def too_small_to_name(sizes: Mapping[str, int]) -> set[str]:
    """The groups to pool, so that the pool is large enough too. A name could be a patient's own."""
    ordered = sorted(sizes, key=lambda name: (sizes[name], name))
    count = max(sum(size < SMALLEST for size in sizes.values()), len(ordered) - MAX_GROUPS)
    while count < len(ordered) and is_small(sum(sizes[name] for name in ordered[:count])):
        count += 1
    return set(ordered[:count])


def too_small_to_judge(cells: Mapping[str, tuple[int, ...]], also: Collection[str] = ()) -> set[str]:
    """Of groups with their patients with and without an event: those to hide, so that the totals give none away."""
    hidden = {*also, *(name for name, counts in cells.items() if is_small(*counts))}
    for name in sorted(cells.keys() - hidden, key=lambda name: (not cells[name][0], cells[name], name)):
        if has_small_sum(cells, hidden):
            hidden.add(name)
    return hidden


def has_small_sum(cells: Mapping[str, tuple[int, ...]], names: Collection[str]) -> bool:
    return is_small(*map(sum, zip(*(cells[name] for name in names), strict=True)))


def outcome_cells(sample: Sample, mask: Mask | None = None) -> tuple[int, int]:
    within = np.ones(len(sample.rows), bool) if mask is None else mask
    return sample.patients(within & sample.is_event), sample.patients(within & ~sample.is_event & (sample.known > 0))


def bands(sample: Sample, most: int) -> list[Mask]:
    """By rising risk, in quantiles that are joined until none is a small cell."""
    risk = sample.column("risk")
    # Most events lie in the top tenth, so it is split further.
    levels = [*np.linspace(0, 1, most + 1)[1:-1], *([0.95, 0.98, 0.99] if most > 5 else [0.95])]
    found, low = [], -np.inf
    for high in np.unique(np.quantile(risk, levels)):
        band = (risk > low) & (risk <= high)
        if min(*outcome_cells(sample, band), *outcome_cells(sample, risk > high)) >= SMALLEST:
            found.append(band)
            low = high
    return [*found, risk > low]

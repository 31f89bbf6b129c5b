"""Copies of the rows with panels blanked, so that a missing test means "unknown" and nothing else."""

from collections.abc import Mapping

import numpy as np

from labcue.training.arrays import Floats

# Tests that are ordered as one.
ORDERED_TOGETHER = {
    "Blood count": ("hemoglobin", "hematocrit", "mcv", "rdw_cv", "platelets", "rbc", "wbc"),
    "Blood pressure": ("sbp", "dbp"),
}


def with_blanked_copies(
    x: Floats, columns: list[str], panels: Mapping[tuple[str, ...], float], copies: int, rng: np.random.Generator
) -> Floats:
    """The rows, then `copies` more of them. Each panel is blanked with its chance on average."""
    blanked = np.tile(x, (copies, 1))
    # Real charts are thin or thick as a whole, so each row draws its own thinness.
    thinness = rng.random(len(blanked))
    for panel, chance in panels.items():
        rows = rng.random(len(blanked)) < thinness ** (1 / chance - 1)
        for name in panel:
            blanked[rows, columns.index(name)] = np.nan
    return np.vstack([x, blanked])


def keeping(x: Floats, columns: list[str], kept: list[str]) -> Floats:
    return np.where([name in kept for name in columns], x, np.nan)

"""The rows that have both a risk and an outcome, with their weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, isfinite
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from labcue.clinical.outcomes import End
from labcue.json_object import Json
from labcue.training.arrays import Floats, Ints, Mask
from labcue.training.validation.resampling import Resampling
from labcue.training.validation.statistics import Tally, auroc
from labcue.training.validation.survival import censoring_weights

# A score with more values than this is put into so many bins for its intervals. The figure itself is exact.
MAX_BINS = 2000
# The columns of what the markers add to a row's logit.
SHIFTS = ["capped_shift", "other_shift"]
# The column of the risks that the model in use gives.
IN_USE = "risk_in_use"


class Figure(NamedTuple):
    value: float
    replicates: Floats

    def __sub__(self, other: "Figure") -> "Figure":
        return Figure(self.value - other.value, self.replicates - other.replicates)


@dataclass
class Sample:
    # With `person` (a patient's number), `part` (their unit of resampling) and `weight`.
    rows: pd.DataFrame
    horizon: float
    resampling: Resampling

    @classmethod
    def of(
        cls, y: Floats, patients: Ints, resampling: Resampling | None = None, weights: Floats | float = 1.0
    ) -> "Sample":
        """Of outcomes that are a plain yes or no."""
        resampling = resampling or Resampling.of_patients(patients)
        columns = {"kind": y, "hours": np.nan, "weight": weights, "person": patients, "part": resampling.units}
        return cls(pd.DataFrame(columns), inf, resampling)

    def scored(self, risk: Floats) -> "Sample":
        return Sample(self.rows.assign(risk=risk), self.horizon, self.resampling)

    def inputs(self, names: Sequence[str]) -> Floats:
        return np.column_stack([self.column(f"input:{name}") for name in names])

    @property
    def shifts(self) -> Floats | None:
        found = self.rows.reindex(columns=SHIFTS, fill_value=0).to_numpy(np.float64)
        return found if found.any() else None

    def where(self, mask: "Mask | pd.Series[bool]") -> "Sample":
        return Sample(self.rows[mask], self.horizon, self.resampling)

    def column(self, name: str) -> Floats:
        return self.rows[name].to_numpy(np.float64)

    @cached_property
    def has_times(self) -> bool:
        return bool(self.rows.hours.notna().any())

    @cached_property
    def is_event(self) -> Mask:
        return np.asarray((self.column("kind") == End.EVENT) & ~(self.column("hours") > self.horizon))

    @property
    def y(self) -> Floats:
        return self.is_event.astype(np.float64)

    @cached_property
    def is_followed(self) -> bool:
        """Whether the risk at the horizon can be told: someone was followed that long, or nobody was lost."""
        return bool((self.column("hours") >= self.horizon).any() or self.known.all())

    @cached_property
    def known(self) -> Floats:
        """Each row's weight, after those who were lost have passed theirs on."""
        weights = self.column("weight")
        return np.asarray(weights * censoring_weights(self.column("kind"), self.column("hours"), weights, self.horizon))

    def patients(self, mask: Mask | None = None) -> int:
        people = self.rows.person.to_numpy()
        return int(np.count_nonzero(np.bincount(people if mask is None else people[mask])))

    def ratio(self, above: Floats, below: Floats) -> Figure:
        """Of two sums over the rows."""
        parts, multipliers = self.rows.part.to_numpy(), self.resampling.multipliers
        top, bottom = (multipliers @ np.bincount(parts, values, multipliers.shape[1]) for values in (above, below))
        return Figure(float(top[0] / bottom[0]), top[1:] / bottom[1:])

    def observed(self) -> Figure:
        return self.ratio(self.known * self.is_event, self.known)

    def expected(self) -> Figure:
        return self.ratio(self.column("weight") * self.column("risk"), self.column("weight"))

    def observed_expected(self) -> Figure:
        observed, expected = self.observed(), self.expected()
        return Figure(float(np.divide(observed.value, expected.value)), observed.replicates / expected.replicates)

    def tally(self, name: str) -> Tally:
        return self._tally(*np.unique(self.column(name), return_inverse=True))

    def _tally(self, values: Floats, index: Ints) -> Tally:
        sums = (np.bincount(index, self.known * mask).astype(np.float64) for mask in (self.is_event, ~self.is_event))
        return Tally(values, *sums)

    def tallies(self, name: str) -> tuple[Tally, Tally]:
        """The exact one; and the binned one, with a row for the sample and for each replicate."""
        values, index = np.unique(self.column(name), return_inverse=True)
        events, others = self.known * self.is_event, self.known * ~self.is_event
        exact = self._tally(values, index)
        bins = np.arange(len(values)) * min(len(values), MAX_BINS) // len(values)
        means = np.bincount(bins[index], self.column(name)) / np.bincount(bins[index])
        places, multipliers = (bins[index], self.rows.part.to_numpy()), self.resampling.multipliers
        shape = (len(means), multipliers.shape[1])
        return exact, Tally(
            means, *((sparse.csr_array((w, places), shape) @ multipliers.T).T for w in (events, others))
        )

    def figure(self, statistic: Callable[[Tally], Floats], tallies: tuple[Tally, Tally]) -> Figure:
        value, binned = float(statistic(tallies[0])), statistic(tallies[1])
        return Figure(value, binned[1:] + (value - binned[0]))

    def auroc(self, name: str = "risk") -> Figure:
        return self.figure(auroc, self.tallies(name))

    def stated(self, name: str, figure: Figure, lowest: float = 0, highest: float = 1) -> Json:
        """As metrics.json has it. A figure that cannot be computed is null."""
        interval = self.resampling.interval(*figure)
        ends = interval and [min(max(end, lowest), highest) for end in interval]
        return {name: figure.value if isfinite(figure.value) else None, f"{name}_ci": ends}

    def stated_share(self, name: str, figure: Figure, patients: int) -> Json:
        """Resampling finds no spread in a share of none or all, so that gets the exact binomial interval."""
        if figure.value not in (0, 1) or not patients:
            return self.stated(name, figure)
        end = 0.025 ** (1 / patients)
        return {name: figure.value, f"{name}_ci": [end, 1] if figure.value else [0, 1 - end]}

    def stated_ratio(self) -> Json:
        return self.stated("observed_expected", self.observed_expected(), 0, inf)

"""The analyte table: codes, units and possible values."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from labcue.clinical import tables
from labcue.clinical.markers import Registry, own_marker
from labcue.clinical.units import size, spelling

LABORATORY, VITALS = "laboratory", "vital-signs"
# Exports write these for "missing". A site's own marker has no range that would keep them out.
MISSING_CODES = frozenset({-99, -99.9, -99.99, -999, -999.9, -999.99, -9999, -99999})
# The usual units of a cell count, as powers of ten in a litre.
COUNT_UNITS = {"/ul": 6, "10*9/l": 9, "10*12/l": 12}
# Powers of ten. A unit that is a thousand times off every listed one is more likely a garbled prefix. Our own limit.
MOST_STEPS = 2


class Conversion(NamedTuple):
    factor: float
    offset: float = 0.0

    def __call__(self, value: float) -> float:
        # Rounding makes 135 g/L the very same float as 13.5 g/dL, which matters on a tree's split point.
        return float(f"{value * self.factor + self.offset:.9g}")


@dataclass(frozen=True, slots=True, eq=False)
class Analyte:
    name: str
    label: str
    category: str
    unit: str
    lowest: float
    highest: float
    conversions: Mapping[str, Conversion]
    loinc: tuple[str, ...]
    panels: tuple[str, ...]
    look_alikes: frozenset[str]
    bound_units: Mapping[str, str]
    # The unit of a result that comes without one, if it needs none.
    implied_unit: str | None
    # By its factor, our spelling of each other unit in which a lab may report it.
    other_units: Mapping[float, str]
    counts_cells: bool

    @lru_cache(maxsize=1024)  # noqa: B019
    def conversion(self, unit: str) -> Conversion | None:
        """A unit that is not listed converts like the nearest listed one of its kind, times a power of ten."""
        if listed := self.conversions.get(spelled := spelling(unit)):
            return listed
        if (given := size(spelled, counts_cells=self.counts_cells)) is None:
            return None
        by_steps = {
            given.power - its.power: conversion
            for name, conversion in self.conversions.items()
            if (its := size(name, counts_cells=self.counts_cells)) and its.kind == given.kind
        }
        if (steps := min(by_steps, key=abs, default=None)) is None or abs(steps) > MOST_STEPS:
            return None
        return by_steps[steps]._replace(factor=by_steps[steps].factor * 10.0**steps)

    def conversion_by(self, factor: float) -> Conversion:
        """The conversion from the unit in which a result with this factor was reported."""
        return next((c for c in self.conversions.values() if c.factor == factor), Conversion(factor))

    def is_possible(self, value: float) -> bool:
        return self.lowest <= value <= self.highest and value not in MISSING_CODES


def _analyte(name: str, row: dict[str, Any]) -> Analyte:
    conversions = {spelling(row["unit"]): Conversion(1.0)}
    for unit, factor in row.get("units", {}).items():
        conversions[spelling(unit)] = Conversion(*factor) if isinstance(factor, list) else Conversion(factor)
    if power := row.get("per_litre"):
        conversions |= {unit: Conversion(10.0 ** (theirs - power)) for unit, theirs in COUNT_UNITS.items()}
    loinc = tuple(row.get("loinc", ()))
    bound_unit = row.get("bound_unit", {})
    return Analyte(
        name=name,
        label=row["label"],
        category=row.get("category", LABORATORY),
        unit=row["unit"],
        lowest=row["possible"][0],
        highest=row["possible"][1],
        conversions=conversions,
        loinc=loinc,
        panels=tuple(row.get("panels", ())),
        look_alikes=frozenset(row.get("look_alikes", ())),
        bound_units=dict.fromkeys(loinc, bound_unit) if isinstance(bound_unit, str) else bound_unit,
        implied_unit=row["unit"] if row.get("unitless") else None,
        other_units={
            f: unit for unit in reversed(row.get("units", {})) if (f := conversions[spelling(unit)].factor) != 1
        },
        counts_cells="per_litre" in row,
    )


def _site_marker(name: str) -> Analyte | None:
    own = own_marker(name)
    return own and _analyte(name, {"label": own.column.replace("_", " "), "unit": own.unit, "possible": [-1e30, 1e30]})


_TABLE = tables.load("analytes")
ANALYTES = Registry({name: _analyte(name, row) for name, row in _TABLE.items()}, _site_marker)
BY_LOINC = {code: analyte for analyte in ANALYTES.values() for code in analyte.loinc}

# The names by which a site may map its own codes.
MEASURED = {name: analyte for name, analyte in ANALYTES.items() if analyte.loinc} | {"hscrp": ANALYTES["crp"]}

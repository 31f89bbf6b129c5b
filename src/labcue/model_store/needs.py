"""What a model and its rules read, and so what has to be fetched for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from labcue.clinical import kidney, kidney_care, mortality, sepsis
from labcue.clinical.care import Kind
from labcue.clinical.inputs import INPUTS
from labcue.clinical.populations import EXCLUSIONS
from labcue.model_store.manifest import Manifest


class _Rules(NamedTuple):
    essential: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    history: timedelta = timedelta(0)
    care: tuple[Kind, ...] = ()


_RULES = {
    "sepsis": _Rules(sepsis.ANALYTES, (), sepsis.HISTORY, (Kind.ORDER,)),
    "kidney": _Rules(kidney.ANALYTES, kidney_care.ANALYTES, kidney.HISTORY, tuple(Kind)),
    "mortality": _Rules((), mortality.ANALYTES, mortality.HISTORY, (Kind.ORDER,)),
    None: _Rules(),
}


@dataclass(frozen=True, slots=True)
class Needs:
    # Measured analytes that decide whether there is a card, and those that only refine it.
    essential: tuple[str, ...]
    optional: tuple[str, ...]
    history: timedelta
    # How long a result counts as an input.
    max_age: timedelta
    # The sections of a chart that a required input comes from.
    sections: frozenset[str]
    care: tuple[Kind, ...]
    asks_pregnancy: bool

    @property
    def analytes(self) -> tuple[str, ...]:
        return self.essential + self.optional


def needs_of(manifest: Manifest) -> Needs:
    rules = _RULES[manifest.rules]
    decisive = [*manifest.needed_results, *(spec for spec in manifest.inputs if spec.marker)]
    essential = dict.fromkeys(
        [
            *(analyte for spec in decisive for analyte in INPUTS[spec.name].analytes),
            *(analyte for name in manifest.excluded for analyte in EXCLUSIONS[name].analytes),
            *rules.essential,
        ]
    )
    others = dict.fromkeys(
        [*(name for spec in manifest.inputs for name in INPUTS[spec.name].analytes), *rules.optional]
    )
    max_age = max(spec.max_age for spec in manifest.inputs)
    optional = tuple(analyte for analyte in others if analyte not in essential)
    sections = frozenset(filter(None, (INPUTS[spec.name].section for spec in manifest.inputs if spec.required)))
    history, asks_pregnancy = max(rules.history, max_age), "pregnant" in manifest.excluded or Kind.DRUG in rules.care
    return Needs(tuple(essential), optional, history, max_age, sections, rules.care, asks_pregnancy)


def merged(manifests: Iterable[Manifest], further: timedelta) -> Needs:
    """For one chart that serves them all, `further` back than each would ask. No section is then a must."""
    each = [needs_of(manifest) for manifest in manifests]
    essential = dict.fromkeys(name for needs in each for name in needs.essential)
    optional = dict.fromkeys(name for needs in each for name in needs.optional if name not in essential)
    history, max_age = (max(spans) + further for spans in zip(*((n.history, n.max_age) for n in each), strict=True))
    return Needs(
        tuple(essential), tuple(optional), history, max_age, frozenset(), (), any(n.asks_pregnancy for n in each)
    )


def analytes_of(manifests: Iterable[Manifest]) -> frozenset[str]:
    return frozenset(analyte for manifest in manifests for analyte in needs_of(manifest).analytes)

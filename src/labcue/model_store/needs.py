"""What a model and its rules read, and so what has to be fetched for it."""

from dataclasses import dataclass
from datetime import timedelta

from labcue.clinical import kidney, sepsis
from labcue.clinical.inputs import INPUTS
from labcue.clinical.populations import EXCLUSIONS
from labcue.model_store.manifest import Manifest

_RULES = {
    "sepsis": (sepsis.ANALYTES, sepsis.HISTORY),
    "kidney": (kidney.ANALYTES, kidney.HISTORY),
    None: ((), timedelta(0)),
}


@dataclass(frozen=True, slots=True)
class Needs:
    # Measured analytes that decide whether there is a card, and those that only refine it.
    essential: tuple[str, ...]
    optional: tuple[str, ...]
    history: timedelta
    # How long a result counts as an input.
    max_age: timedelta

    @property
    def analytes(self) -> tuple[str, ...]:
        return self.essential + self.optional


def needs_of(manifest: Manifest) -> Needs:
    for_rules, history = _RULES[manifest.rules]
    decisive = [*manifest.needed_results, *(spec for spec in manifest.inputs if spec.marker)]
    essential = dict.fromkeys(
        [
            *(analyte for spec in decisive for analyte in INPUTS[spec.name].analytes),
            *(analyte for name in manifest.excluded for analyte in EXCLUSIONS[name].analytes),
            *for_rules,
        ]
    )
    others = dict.fromkeys(analyte for spec in manifest.inputs for analyte in INPUTS[spec.name].analytes)
    max_age = max(spec.max_age for spec in manifest.inputs)
    optional = tuple(analyte for analyte in others if analyte not in essential)
    return Needs(tuple(essential), optional, max(history, max_age), max_age)

"""What a piece of code reads from a chart, and so what has to be fetched for it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import reduce
from operator import or_

from labcue.clinical.analytes import ANALYTES
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, MERGED, PROCEDURES, REPORTS, SERVER
from labcue.clinical.derived import history_of_sources


@dataclass(frozen=True)
class Needs:
    """Every input, exclusion and rule declares its needs beside its code, and `|` merges them."""

    # How far back each part is read. A part is a measured analyte, or a section of the chart such as the diagnoses.
    parts: Mapping[str, timedelta] = field(default_factory=dict)
    # The parts without which there is no answer. If another part cannot be fetched, it is unknown.
    essential: frozenset[str] = frozenset()

    @classmethod
    def results(cls, *analytes: str, within: timedelta) -> "Needs":
        """A computed analyte, such as eGFR, needs the measured ones that it comes from."""
        return merged(cls(history_of_sources(analyte, within)) for analyte in analytes)

    @classmethod
    def sections(cls, *names: str, within: timedelta = timedelta(0)) -> "Needs":
        """Most sections are read whole. Only the wards and the pregnancy status are read `within` a time."""
        return cls(dict.fromkeys(names, within))

    @property
    def analytes(self) -> tuple[str, ...]:
        return tuple(name for name in self.parts if name in ANALYTES)

    def __or__(self, other: "Needs") -> "Needs":
        longer = {name: max(span, self.parts.get(name, span)) for name, span in other.parts.items()}
        return Needs({**self.parts, **longer}, self.essential | other.essential)

    def as_essential(self) -> "Needs":
        return Needs(self.parts, frozenset(self.parts))

    def further_back(self, span: timedelta) -> "Needs":
        """Returns the needs of the same code when it is also run at times up to `span` earlier."""
        return Needs({name: within + span for name, within in self.parts.items()}, self.essential)

    def only(self, names: Collection[str]) -> "Needs":
        return Needs({n: within for n, within in self.parts.items() if n in names}, self.essential.intersection(names))

    def touches(self, parts: Iterable[str]) -> bool:
        """Whether any of these parts can hold something that is needed. Reports, and another record, always can."""
        read = {*self.parts, REPORTS, MERGED, SERVER, *([PROCEDURES] if DIAGNOSES in self.parts else [])}
        return not read.isdisjoint(parts)

    def covers(self, other: "Needs") -> bool:
        return all(name in self.parts and self.parts[name] >= within for name, within in other.parts.items())


def merged(each: Iterable[Needs]) -> Needs:
    return reduce(or_, each, Needs())


# An Encounter dates a diagnosis and can itself be one (hospice care), so the two are read together.
DIAGNOSES_AND_STAYS = Needs.sections(DIAGNOSES, ENCOUNTERS)

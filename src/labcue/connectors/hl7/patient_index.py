"""Which record numbers are one patient, and under which id."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from labcue.connectors.hl7.news import News, RecordNumber
from labcue.connectors.site import Site


@dataclass
class Holder:
    """One authority's record number, and its patient."""

    number: RecordNumber
    patient: str
    # Whether `patient` is the id that the FHIR server has for them.
    is_on_server: bool = False
    # Its record was merged into another.
    is_replaced: bool = False


class Merge(NamedTuple):
    old: str
    new: str
    was_on_server: bool


class PatientIndex:
    """The first authority to send a number gets the number itself as the id. Any other gets the full id."""

    def __init__(
        self, site: Site, known: Iterable[Holder] = (), taken: Iterable[str] = (), *, has_server: bool = False
    ) -> None:
        """`taken` are ids that others have. With a server, a new number's plain id may be one of its patients'."""
        self._site, self._taken, self._has_server = site, set(taken), has_server
        self.holders: dict[str, Holder] = {}
        self._by_patient: dict[str, list[Holder]] = defaultdict(list)
        self._by_value: dict[str, list[Holder]] = defaultdict(list)
        self.merges: list[Merge] = []
        for holder in known:
            self._add(holder)

    def note(self, news: News) -> None:
        holder = self._holder(news.number)
        for number in news.replaces:
            if number.full_id != news.number.full_id:
                old = (
                    self.holders.get(number.full_id) or self._twin(number) or self._add(Holder(number, holder.patient))
                )
                self._join(old, holder)
                for same in self._by_value[number.value]:
                    same.is_replaced |= same.patient == holder.patient
                holder.is_replaced = False

    def patient_of(self, number: RecordNumber) -> str:
        return self.holders[number.full_id].patient

    def _holder(self, number: RecordNumber) -> Holder:
        if (holder := self.holders.get(number.full_id)) is None:
            is_free = not (self._has_server or number.plain_id in self._taken)
            # Where the site names its own authorities, no other gets a plain id.
            is_plain = is_free and (not self._site.hl7_authorities or self._is_own(number))
            holder = self._add(Holder(number, number.plain_id if is_plain else number.full_id))
        if twin := self._twin(number):
            self._join(holder, twin)
        return holder

    def _twin(self, number: RecordNumber) -> Holder | None:
        """The first to have the same number under one of the site's own authorities, if this is of one too."""
        own = (holder for holder in self._by_value[number.value] if self._is_own(holder.number))
        return next(own, None) if self._is_own(number) else None

    def _is_own(self, number: RecordNumber) -> bool:
        return self._site.is_own_authority(number.authority, number.oid)

    def _add(self, holder: Holder) -> Holder:
        self.holders[holder.number.full_id] = holder
        self._by_patient[holder.patient].append(holder)
        self._taken.add(holder.patient)
        self._by_value[holder.number.value].append(holder)
        return holder

    def _join(self, old: Holder, new: Holder) -> None:
        if old.patient != new.patient:
            self.merges.append(Merge(old.patient, new.patient, old.is_on_server))
            for holder in self._by_patient.pop(old.patient):
                holder.patient, holder.is_on_server = new.patient, new.is_on_server
                self._by_patient[new.patient].append(holder)

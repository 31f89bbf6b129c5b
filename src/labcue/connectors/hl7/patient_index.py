"""Which record numbers are one patient, and under which id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product, starmap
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
    # The last date of birth that came with it.
    born: str = ""


class Merge(NamedTuple):
    old: str
    new: str
    # Then it is not carried out: the server says whether its own two records are one.
    is_left_to_server: bool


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
        holder = self._holder(news.number, news.person.get("birthDate", ""))
        for number in news.replaces:
            if number.full_id != news.number.full_id:
                old = self.holders.get(number.full_id) or next(self._twins(Holder(number, "")), None)
                old = old or self._add(Holder(number, holder.patient))
                if old.is_on_server and old.patient != holder.patient:
                    self.merges.append(Merge(old.patient, holder.patient, is_left_to_server=True))
                    continue
                self._join(old, holder)
                for same in self._by_value[number.value]:
                    same.is_replaced |= same.patient == holder.patient
                holder.is_replaced = False

    def patient_of(self, number: RecordNumber) -> str:
        return self.holders[number.full_id].patient

    def join_twins(self, holder: Holder) -> None:
        """The patient keeps the server's id, or else the plain number."""
        for twin in list(self._twins(holder)):
            kept, other = sorted(
                [twin, holder], key=lambda one: (not one.is_on_server, one.patient != one.number.plain_id)
            )
            if not other.is_on_server:
                self._join(other, kept)

    def _holder(self, number: RecordNumber, born: str) -> Holder:
        if (holder := self.holders.get(number.full_id)) is None:
            is_free = not (self._has_server or number.plain_id in self._taken)
            # Where the site names its own authorities, no other gets a plain id.
            is_plain = is_free and (not self._site.hl7_authorities or self._is_own(number))
            holder = self._add(Holder(number, number.plain_id if is_plain else number.full_id))
        holder.born = born or holder.born
        self.join_twins(holder)
        return holder

    def _twins(self, holder: Holder) -> Iterator[Holder]:
        """Yields those that have the same number from the same authority, and are not known to be someone else."""
        namesakes = self._by_value[holder.number.value]
        ours = [holder, *(one for one in namesakes if one.patient == holder.patient)]
        for other in (one for one in namesakes if one.patient != holder.patient):
            theirs = [one for one in namesakes if one.patient == other.patient]
            if self._is_one_authority(holder.number, other.number) and not any(
                starmap(self._differ, product(ours, theirs))
            ):
                ours += theirs
                yield other

    def _is_one_authority(self, one: RecordNumber, other: RecordNumber) -> bool:
        return (
            one.authority == other.authority
            or bool(one.oid and one.oid == other.oid)
            or (self._is_own(one) and self._is_own(other))
        )

    def _differ(self, one: Holder, other: Holder) -> bool:
        """Whether they have two dates of birth, or their authorities only share a name."""
        oids = {one.number.oid, other.number.oid} - {""}
        share_a_name = one.number.authority == other.number.authority and len(oids) > 1
        has_two_births = not (one.born.startswith(other.born) or other.born.startswith(one.born))
        return has_two_births or (share_a_name and not all(map(self._site.is_own_authority, oids)))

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
            self.merges.append(Merge(old.patient, new.patient, is_left_to_server=False))
            for holder in self._by_patient.pop(old.patient):
                holder.patient, holder.is_on_server = new.patient, new.is_on_server
                self._by_patient[new.patient].append(holder)

"""Which searches one round of a census makes."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from zlib import crc32

from labcue.connectors.fhir.habits import Habit, Habits
from labcue.connectors.fhir.vendors import Vendor

# Once in so many rounds, a patient's last days are read whole, in case the search for changes has missed a result.
WHOLE_EVERY = 12
# The most patients that share a search, and the most characters that their ids take in its URL.
MOST_SHARING, LONGEST_LIST = 50, 1500


@dataclass
class Rounds:
    count: int = 0
    # The patients whom the last round has read.
    known: set[str] = field(default_factory=set)
    # Two patients who have recent results, by whom to tell whether a search takes a list of patients.
    witnesses: list[str] = field(default_factory=list)

    def searches(self, patients: list[str], habits: Habits) -> list[tuple[list[str], bool]]:
        """Each search's patients, and whether it reads their last days whole."""
        size = sharing(patients) if Habit.SHARED_SEARCH in habits.shown else 1
        whole = {id for id in patients if id not in self.known or (crc32(id.encode()) + self.count) % WHOLE_EVERY == 0}
        groups = {is_whole: [id for id in patients if (id in whole) is is_whole] for is_whole in (False, True)}
        return [(ids[n : n + size], is_whole) for is_whole, ids in groups.items() for n in range(0, len(ids), size)]

    def finish(self, read: set[str]) -> None:
        self.count, self.known = self.count + 1, read


def sharing(patients: list[str]) -> int:
    return max(1, min(MOST_SHARING, LONGEST_LIST // (1 + max(map(len, patients)))))


def changed_since(since: datetime, dated: str, quirks: Vendor, habits: Habits) -> str | None:
    """The bound of a search for what was filed since then. A server that ignores it still heeds `dated`."""
    name = quirks.changed_since or (Habit.STAMPS in habits.shown and "_lastUpdated")
    if not name or Habit.NO_SEARCH_BY_STAMP in habits.shown:
        return None
    return f"{'' if quirks.changed_alone else dated}&{name}=ge{since.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

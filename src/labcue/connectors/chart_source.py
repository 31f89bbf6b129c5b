"""A chart source: what has changed since a cursor, and one patient's chart for some needs."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from labcue.clinical.chart import Chart
from labcue.clinical.needs import Needs
from labcue.clinical.results import Result, SetAside
from labcue.errors import FetchError
from labcue.json_object import Json

# The searches beside that for lab results. Each has a cursor of its own, so that it can fail alone and lose nothing.
SideFeed = Literal["vitals", "reports"]


class UnknownTest(NamedTuple):
    """A test that labcue does not read, in the source's words."""

    system: str
    code: str
    name: str
    unit: str


class Arrival(NamedTuple):
    """One result as the source's feed shows it."""

    # None if it names no patient that can be asked for.
    patient: str | None
    # The fingerprint differs for each version of each result.
    fingerprint: bytes
    # When the source stored it, if the source says.
    updated: datetime | None
    entries: list[Result | SetAside]
    # Set if labcue does not know its code.
    unknown: UnknownTest | None = None


class FetchedChart(NamedTuple):
    chart: Chart
    # The time up to which the chart is complete.
    now: datetime
    # The name, record number and ward by which a nurse finds the patient. A part that was not read is left out.
    label: Json
    # For each part of the chart that could not be fetched, why.
    failures: Mapping[str, FetchError]
    # The id under which the source now keeps the patient, and the ids that were merged into it.
    survivor: str
    replaced: frozenset[str] = frozenset()


class Inbox(Protocol):
    """Receives a source's new results. It keeps the cursor, so that a source needs no state of its own."""

    async def cursor(self) -> datetime:
        """Returns the time up to which the source has been read."""

    async def receive(self, arrivals: list[Arrival], cursor: datetime) -> set[bytes]:
        """Stores the arrivals, and says which of their fingerprints were new."""

    async def advance(self, cursor: datetime, unread_patients: Collection[str] = ()) -> None:
        """Moves the cursor. The charts of patients whose news could not be read are queued whole."""

    async def side_cursor(self, feed: SideFeed) -> datetime | None:
        """Returns the time up to which that feed has been read, if it ever was."""

    async def advance_side(self, feed: SideFeed, cursor: datetime) -> None: ...

    async def recent_census(self, patients: set[str]) -> list[str]:
        """Notes who is in the census, and adds those who left it lately: a result may come after a discharge."""

    def set_catching_up(self, is_catching_up: bool) -> None: ...


class ChartReader(Protocol):
    """Reads one patient's chart, in one step or in several."""

    async def read(self, needs: Needs) -> FetchedChart:
        """Adds the parts that it has not read yet. Raises FetchError if an essential one cannot be had whole."""

    async def lags(self, expected: Sequence[bytes], doubted: Collection[str]) -> bool:
        """Whether what was read lacks a result that the source has.

        `expected` are the fingerprints that the feed has shown, oldest first. `doubted` are the sources of results
        that seem to be gone.
        """


class ChartSource(Protocol):
    @property
    def unknown_patients(self) -> int:
        """How many ids of the census are no patient of the source."""

    @property
    def warnings(self) -> list[str]:
        """What the source could not give at the last try, though the feed of lab results goes on."""

    @property
    def own_time(self) -> datetime:
        """The source's clock, by which the cursor runs."""

    @property
    def now(self) -> datetime:
        """The later of the source's clock and ours, so that none of its results lies in the future."""

    async def poll(self, analytes: Collection[str], inbox: Inbox) -> None:
        """Hands over the results of these analytes since the cursor. Raises FetchError if it cannot get them all."""

    async def members(self, group: str | Path) -> set[str]:
        """The patients of a group that the settings name."""

    def reader(self, patient: str, related: Collection[str] = ()) -> ChartReader:
        """`related` are ids that were merged with this one when it was last read."""

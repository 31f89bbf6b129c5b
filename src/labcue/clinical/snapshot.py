"""A chart as it was known at one time."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, TypeVar

from labcue.clinical.care import Care
from labcue.clinical.chart import CLOCK_SKEW, DIAGNOSES, Chart, Diagnosis
from labcue.clinical.conditions import CONDITIONS
from labcue.clinical.derived import by_time, sources
from labcue.clinical.needs import Needs
from labcue.clinical.results import ALWAYS, GARBLED, ROUTINE, VOID, Result, SetAside
from labcue.clinical.stays import LONGEST_STAY, Setting, Stay
from labcue.clinical.timeline import Timeline

T = TypeVar("T")


def once_per_snapshot(find: Callable[["Snapshot"], T]) -> Callable[["Snapshot"], T]:
    """Remembers a finding that several rules ask for."""

    @wraps(find)
    def remembered(snapshot: "Snapshot") -> T:
        found: dict[object, T] = snapshot.remembered
        if find not in found:
            found[find] = find(snapshot)
        return found[find]

    return remembered


class Snapshot:
    """Models and rules read a chart only through this, so that none can see the future."""

    def __init__(
        self, chart: Chart, at: datetime, needs: Needs | None = None, *, up_to_draw: datetime | None = None
    ) -> None:
        """`needs` is what the reader has declared. The tests raise an error when it reads anything else.

        `up_to_draw` hides the later draws, so that a result which was filed after them can be judged too.
        """
        self.chart, self.at, self.needs = chart, at, needs
        self.person, self.age, self.sex = chart.person, chart.person.age(at), chart.person.sex
        self.unknown, self.stated = chart.unknown, chart.stated
        self.remembered: dict[object, Any] = {}
        self._newest = up_to_draw or at + CLOCK_SKEW

    @property
    def has_died(self) -> bool:
        return self.person.died is not None and self.person.died <= self.at

    def results(self, analyte: str, within: timedelta, *, at_home: bool = False) -> Iterator[Result]:
        """The results drawn no longer ago than `within`, newest first, one for each draw."""
        if analyte not in self.chart.results:
            return iter(())
        timeline, settled, unsettled = self.timeline_part(analyte, within, at_home=at_home)
        return reversed(timeline.final[settled] + unsettled if unsettled else timeline.final[settled])

    def timeline_part(
        self, analyte: str, within: timedelta, *, at_home: bool = False
    ) -> tuple[Timeline, slice, list[Result]]:
        """Returns `results` as a slice of the timeline's final ones and then the unsettled ones, oldest first."""
        timeline = self.chart.timeline(analyte, at_home=at_home)
        return timeline, *timeline.known_at(self.at, self.at - within, self._newest)

    def latest(self, analyte: str, within: timedelta, *, at_home: bool = False) -> Result | None:
        """Returns the first of `results`. It has its own loop because most of an assessment's time is spent here."""
        if drawn := self.chart.results.get(analyte):
            since, at = self.at - within, self.at
            for n in range(bisect_right(drawn, self._newest, key=by_time) - 1, -1, -1):
                if (result := drawn[n]).time < since:
                    break
                if result.known <= at < result.replaced and not (at_home and self.setting(result.time)):
                    return result
        return None

    def rivals(self, analyte: str, within: timedelta) -> list[Result]:
        """The results that were read, and then gave way to another value of their own draw."""
        since = self.at - within
        return [
            entry.result
            for entry in self.chart.rivals.get(analyte, ())
            if entry.result and entry.known <= self.at and since <= entry.result.time <= self._newest
        ]

    def complete_draws(
        self, analytes: Sequence[str], within: timedelta, *, at_home: bool = False
    ) -> Iterator[dict[str, Result]]:
        """The draws that hold every one of the analytes under one timestamp, newest first."""
        drawn = [{r.time: r for r in self.results(name, within, at_home=at_home)} for name in analytes]
        for time in drawn[0]:
            if all(time in results for results in drawn):
                yield {name: results[time] for name, results in zip(analytes, drawn, strict=True)}

    def has_older(self, analyte: str) -> bool:
        """Whether the source happened to give any result. Use it only to word a reason, never to decide anything."""
        return any(r.known <= self.at < r.replaced for r in self.chart.results.get(analyte, ()))

    @property
    def stays(self) -> Sequence[Stay]:
        return self.chart.stays

    @property
    def visits(self) -> Sequence[Stay]:
        return self.chart.visits

    def setting(self, time: datetime) -> Setting:
        return self.chart.whereabouts.at(time)

    def set_aside(self, analytes: Collection[str], within: timedelta) -> list[SetAside]:
        """What was set aside among these analytes, with the entries of no known analyte or time."""
        return [
            entry
            for entry in self.chart.set_aside
            if (entry.analyte is None or entry.analyte in analytes)
            and entry.known <= self.at
            and (entry.time is None or entry.time >= self.at - within)
        ]

    def has_unread(self, analyte: str, within: timedelta) -> bool:
        """Whether a result was set aside that may be the newest."""
        entries = self._unread(analyte, within)
        newest = self.latest(analyte, within) if entries else None
        return any(newest is None or entry.may_be_after(newest.time) for entry in entries)

    def has_garbled(self, analyte: str, within: timedelta) -> bool:
        """Whether any result of that time has a number which could not be placed."""
        return any(entry.fault in GARBLED for entry in self._unread(analyte, within))

    def _unread(self, analyte: str, within: timedelta) -> list[SetAside]:
        entries = self.set_aside(sources(analyte), within) if self.chart.set_aside else []
        return [entry for entry in entries if entry.analyte and entry.fault not in ROUTINE | VOID]

    def diagnoses(self, condition: str) -> list[Diagnosis]:
        return [entry for entry in self.chart.by_condition.get(condition, ()) if entry.known <= self.at]

    def ever_had(self, condition: str, lookback: timedelta | None = None) -> bool:
        """A diagnosis without a date is within any look-back. False is also the answer when diagnoses are unknown."""
        since = self.at - lookback if lookback else ALWAYS
        return any(e.confirmed and (e.known >= since or e.known == ALWAYS) for e in self.diagnoses(condition))

    def has(self, condition: str) -> bool:
        return any(entry.confirmed and entry.ended > self.at for entry in self.diagnoses(condition))

    def may_have(self, condition: str, *, ever: bool = False, within: timedelta | None = None) -> bool:
        """Also counts a suspected diagnosis or a hint. With `within`, the onset must be known and that recent."""
        return any(
            (ever or entry.ended > self.at) and (not within or bool(entry.onset and self.at - entry.onset <= within))
            for entry in self._diagnoses
            if condition in entry.conditions or condition in entry.hints
        )

    def hints(self, condition: str) -> list[Diagnosis]:
        """The open entries that hint at the condition."""
        return [entry for entry in self._diagnoses if condition in entry.hints and entry.ended > self.at]

    @property
    def has_unreadable_diagnosis(self) -> bool:
        return any(entry.is_unreadable and entry.ended > self.at for entry in self._diagnoses)

    def may_be_in_hospital(self, time: datetime) -> bool:
        """Also counts a visit of a class that we cannot place."""
        unplaced = (visit for visit in self.visits if visit.is_unplaced)
        return bool(self.setting(time)) or any(v.start <= time <= min(v.end, v.start + LONGEST_STAY) for v in unplaced)

    @property
    def knows_diagnoses(self) -> bool:
        return DIAGNOSES not in self.unknown and not self.unanswered(CONDITIONS)

    def unanswered(self, conditions: Iterable[str]) -> list[str]:
        return [name for name in conditions if name not in self.stated.conditions] if self.stated else []

    @property
    def unmapped_codes(self) -> int:
        return bisect_right(self.chart.unmapped_since, self.at)

    @property
    @once_per_snapshot
    def care(self) -> Care:
        return Care(self.chart.care, self.at)

    @property
    @once_per_snapshot
    def _diagnoses(self) -> list[Diagnosis]:
        return [entry for entry in self.chart.diagnoses if entry.known <= self.at]

"""When an alert is raised, comes back, and is withdrawn.

Alerts follow from a chart's whole timeline, and not from its newest result. So they do not depend on when the chart
was looked at, or on the order in which its results came.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from labcue.clinical.stays import Stay

# From the emergency department to a ward is one encounter, also with a gap between the two records.
HANDOVER = timedelta(hours=1)
DAY = timedelta(days=1)


# How bad things are, by name, as a card states it. Each is scaled so that a rise of 1 is more than noise.
Grades = Mapping[str, float]


def is_worse(grades: Grades, earlier: Grades) -> bool:
    """Whether a grade is new, or has risen by 1. That ends an override, and brings an answered alert back."""
    # In floating point, 7.3 / 0.3 is less than 7.0 / 0.3 + 1.
    return any(name not in earlier or grade >= earlier[name] + 1 - 1e-9 for name, grade in grades.items())


def highest(one: Grades, other: Grades) -> dict[str, float]:
    return {**one, **{name: max(grade, one.get(name, grade)) for name, grade in other.items()}}


class Timing(NamedTuple):
    """How a rule's signals are joined into episodes."""

    # A signal holds until the next draw, but no longer than this.
    stands_for: timedelta = timedelta(days=7)
    # After so long below the threshold an episode is over, and the next signal raises a new alert. With no time at
    # all, the return to a level is also news after any lower one.
    raised_again_after: timedelta = timedelta(hours=72)
    # Whether every new draw above the first level undoes a dismissal, also if it is no worse.
    every_result: bool = False
    # In hospital, a result that paged brings one reminder if it is not repeated within this time.
    repeat_within: timedelta | None = None


# The default timing is also the longest: no signal can extend an episode whose last draw is older than this.
LONGEST_EPISODE_GAP = Timing().stands_for + Timing().raised_again_after


class Status(StrEnum):
    RAISED = "raised"
    ESCALATED = "escalated"
    ACKNOWLEDGED = "acknowledged"
    DISMISSED = "dismissed"
    WITHDRAWN = "withdrawn"
    CLOSED = "closed"


UNSEEN = (Status.RAISED, Status.ESCALATED)
OPEN = (*UNSEEN, Status.ACKNOWLEDGED)
# In the body of an alert that a death has closed: the status that it had.
BEFORE_DEATH = "status_before_death"


class Signal(NamedTuple):
    """What one draw said when it became known. Rank 0 is below the threshold."""

    drawn: datetime
    known: datetime
    rank: int
    # The items of its Grades, so that a Signal can be a key.
    grades: tuple[tuple[str, float], ...] = ()
    # Whether its level pages, and nothing about the patient held the page back at that time.
    pages: bool = False


@dataclass
class Episode:
    """A stretch of time in which a rule's threshold was reached. It gives one alert."""

    # The signals above the threshold, in order of their draws.
    signals: list[Signal]
    # From this time on, a signal would begin a new episode.
    ends: datetime
    timing: Timing

    @property
    def first(self) -> datetime:
        return self.signals[0].drawn

    @property
    def last(self) -> datetime:
        return self.signals[-1].drawn

    @property
    def peak(self) -> Signal:
        """The last signal that was news. No other has a higher rank."""
        return list(self.news)[-1]

    @cached_property
    def news(self) -> dict[Signal, Grades]:
        """The signals that call for attention, in the order in which they came, each with the highest grades so far.

        They are the first, each that is worse than those before, and the first that can page after one that could
        not, or after one that was two levels lower.
        """
        news: dict[Signal, Grades] = {}
        told: Grades = {}
        rank, has_paged = 0, False
        for signal in sorted(self.signals, key=lambda signal: (signal.known, signal)):
            grades = dict(signal.grades)
            if signal.rank < rank:
                has_paged &= bool(self.timing.raised_again_after) and signal.rank == rank - 1
            elif signal.pages and not has_paged:
                news[signal] = told = grades
                rank, has_paged = signal.rank, True
            elif signal.rank > rank or is_worse(grades, told):
                news[signal] = told = highest(told, grades)
                rank, has_paged = signal.rank, signal.pages
            else:
                has_paged = signal.pages
        return news


class Alert(NamedTuple):
    """What is stored of an alert. `first` and `last` are its draws above the threshold."""

    id: object
    status: Status
    rank: int
    first: datetime
    last: datetime
    # The draw that it shows, and that draw's results.
    drawn: datetime
    sources: tuple[str, ...]
    # The highest grades that it has told of. None for an alert of a release that kept no grades.
    grades: Grades | None
    # That of the model or rule that it shows.
    version: str | None = None
    # The time of its last event.
    changed: datetime | None = None
    was_closed_by_death: bool = False


class Change(NamedTuple):
    """What must happen to an alert for it to match its episode."""

    # None if the alert has yet to be raised.
    alert: Alert | None
    episode: Episode | None
    # A status, "lowered", or None if only the episode's span has moved.
    event: str | None
    # The signal that the alert must now show. With None, it keeps what it shows.
    shown: Signal | None = None

    @property
    def takes_back(self) -> bool:
        return self.event in (Status.WITHDRAWN, "lowered")


def episodes(signals: Sequence[Signal], visits: Sequence[Stay], timing: Timing) -> list[Episode]:
    found: list[Episode] = []
    for signal in sorted(signals):
        current = found[-1] if found else None
        if not signal.rank:
            if current and signal.drawn > current.last:
                current.ends = min(current.ends, signal.drawn + timing.raised_again_after)
        elif (
            current and signal.drawn < current.ends and not _in_different_encounters(visits, current.last, signal.drawn)
        ):
            current.signals.append(signal)
            current.ends = signal.drawn + timing.stands_for + timing.raised_again_after
        else:
            found.append(Episode([signal], signal.drawn + timing.stands_for + timing.raised_again_after, timing))
    return found


def changes(
    found: Sequence[Episode], alerts: Sequence[Alert], *, news_from: datetime, seen_from: datetime, now: datetime
) -> Iterator[Change]:
    """Yields the changes that bring the alerts in line with the episodes.

    The timeline starts at `seen_from`. What became known before `news_from` is history, and raises nothing.
    """
    standing = [alert for alert in alerts if alert.status is not Status.WITHDRAWN and alert.last >= seen_from]
    its_episode = {a.id: next((e for e in found if e.first <= a.last and a.first <= e.last), None) for a in standing}
    yield from (
        Change(a, None, Status.WITHDRAWN) for a in standing if not its_episode[a.id] and a.status != Status.CLOSED
    )
    for episode in found:
        # A late result can join two episodes. The alert that went further carries on.
        if own := [alert for alert in standing if its_episode[alert.id] is episode]:
            main = max(own, key=lambda a: (a.rank, a.last, a.status in OPEN, a.status not in UNSEEN))
            yield _change(main, episode, seen_from, now)
            # Two records that each had an alert for one result have been joined.
            doubles = [a for a in own if a is not main and a.drawn == main.drawn and a.status in OPEN]
            yield from (Change(a, None, Status.CLOSED) for a in doubles if main.status in OPEN)
        elif episode.last >= seen_from and _is_current(episode, news_from):
            yield Change(None, episode, Status.RAISED, episode.peak)


def _is_current(episode: Episode, news_from: datetime) -> bool:
    """A result that was filed late is news for as long as its signal stands, unless its episode is over."""
    known = max(signal.known for signal in episode.signals)
    return known >= news_from or (episode.ends > news_from and known + episode.timing.stands_for >= news_from + DAY)


def _change(alert: Alert, episode: Episode, seen_from: datetime, now: datetime) -> Change:
    peak = episode.peak
    if worse := _worse_signal(alert, episode):
        return Change(alert, episode, Status.ESCALATED, worse)
    if peak.rank < alert.rank and alert.first >= seen_from:
        return Change(alert, episode, "lowered", peak)
    if alert.status is Status.ACKNOWLEDGED and now >= episode.ends:
        return Change(alert, episode, Status.CLOSED)
    # The peak of a long episode may have left the timeline.
    if peak.rank < alert.rank or alert.status is Status.DISMISSED:
        return Change(alert, episode, None)
    same_draw = [signal for signal in episode.signals if (signal.drawn, signal.rank) == (alert.drawn, alert.rank)]
    if not same_draw:
        return Change(alert, episode, None, peak)
    # An answered alert keeps the values that were seen.
    return Change(alert, episode, None, same_draw[-1] if alert.status in UNSEEN else None)


def _worse_signal(alert: Alert, episode: Episode) -> Signal | None:
    """The signal for which an alert calls for attention again, whether or not it was answered."""
    peak, seen = episode.peak, max(alert.last, alert.drawn)
    if peak.rank != alert.rank:
        return peak if peak.rank > alert.rank else None
    if peak.drawn > seen or (alert.grades is not None and is_worse(episode.news[peak], alert.grades)):
        return peak
    if alert.status is Status.DISMISSED and episode.timing.every_result and alert.rank > 1:
        return max(
            (signal for signal in episode.signals if signal.drawn > seen and signal.rank == alert.rank), default=None
        )
    return None


def _in_different_encounters(visits: Sequence[Stay], one: datetime, other: datetime) -> bool:
    """Whether two draws are known to be of different encounters."""
    starts = [_encounter_start(visits, time) for time in (one, other)]
    return None not in starts and starts[0] != starts[1]


def _encounter_start(visits: Sequence[Stay], time: datetime) -> datetime | None:
    start = end = None
    for stay in sorted((stay for stay in visits if stay.start <= time), key=lambda stay: stay.start):
        if end is None or stay.start - end > HANDOVER:
            start = stay.start
        end = max(end or stay.end, stay.end)
    return start if end and time <= end else None

"""How far an analyte has moved within a time."""

from datetime import timedelta
from statistics import linear_regression
from typing import Literal, NamedTuple

from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

DAY = timedelta(days=1)
# A slope needs results that span this part of its window. The limit is our own.
SHORTEST_SLOPE = 0.25


class Change(NamedTuple):
    """A change with the results behind it, so that a model can take the number and a card can show them."""

    amount: float
    newest: Result
    earlier: Result

    def reaches(self, least: float) -> bool:
        # In floating point, and after a change of unit, an exact difference can fall just short.
        return self.amount >= least * (1 - 1e-6)


def largest_change(
    snapshot: Snapshot, newest: Result, within: timedelta, direction: Literal[1, -1], *, at_home: bool = False
) -> Change | None:
    """The largest rise (1) or fall (-1) to this result from one drawn `within` a time before it.

    A bound counts only where its true value would make the change larger still.
    """
    up, down = (None, ">", ">="), (None, "<", "<=")
    may_end, may_start = (up, down) if direction > 0 else (down, up)
    if newest.comparator not in may_end:
        return None
    changes = [
        Change(direction * (newest.value - earlier.value), newest, earlier)
        for earlier in _earlier_results(snapshot, newest, within, direction, at_home=at_home)
        if earlier.comparator in may_start
    ]
    return max(changes, key=lambda change: change.amount, default=None)


def _earlier_results(
    snapshot: Snapshot, newest: Result, within: timedelta, direction: Literal[1, -1], *, at_home: bool
) -> list[Result]:
    span = snapshot.at - newest.time + within
    by_draw = {result.time: result for result in snapshot.results(newest.analyte, span, at_home=at_home)}
    # Of values that conflict, the one that gives the smallest change counts.
    for rival in sorted(snapshot.rivals(newest.analyte, span), key=lambda result: -direction * result.value):
        if not (at_home and snapshot.setting(rival.time)):
            by_draw.setdefault(rival.time, rival)
    return [result for result in by_draw.values() if result.time < newest.time]


class Trend(NamedTuple):
    """A model's input that says how an analyte came to its newest value."""

    kind: str
    analyte: str
    window: timedelta

    def of(self, snapshot: Snapshot, newest: Result, *, at_home: bool) -> float | None:
        """None without an earlier result. A bound enters at its limit, except in a rise or a fall."""
        if self.kind in ("rise", "fall"):
            change = largest_change(snapshot, newest, self.window, 1 if self.kind == "rise" else -1, at_home=at_home)
            return None if change is None else max(0, change.amount)
        if not (earlier := _earlier_results(snapshot, newest, self.window, 1, at_home=at_home)):
            return None
        baseline = min(earlier, key=lambda result: result.time)
        if self.kind == "change":
            return newest.value - baseline.value
        if self.kind == "ratio":
            return newest.value / baseline.value if baseline.value > 0 else None
        if newest.time - baseline.time < SHORTEST_SLOPE * self.window:
            return None
        days, values = zip(
            *(((result.time - newest.time) / DAY, result.value) for result in (newest, *earlier)), strict=True
        )
        return linear_regression(days, values).slope

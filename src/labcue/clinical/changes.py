"""How far an analyte has moved within a time."""

from datetime import timedelta
from statistics import linear_regression
from typing import Literal, NamedTuple

from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

DAY = timedelta(days=1)
# The limit is our own.
SHORTEST_SLOPE = timedelta(hours=1)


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
        """None without an earlier result. The baseline is the earlier result that is farthest from the newest."""
        if self.kind == "slope":
            return _slope([newest, *_earlier_results(snapshot, newest, self.window, 1, at_home=at_home)])
        both = (largest_change(snapshot, newest, self.window, way, at_home=at_home) for way in (1, -1))
        if (
            change := max(filter(None, both), key=lambda change: change.amount, default=None)
        ) is None or change.amount < 0:
            return None
        if self.kind == "change":
            return newest.value - change.earlier.value
        return newest.value / change.earlier.value if change.earlier.value > 0 else None


def _slope(results: list[Result]) -> float | None:
    """By least squares, for each day. A bound has no place on a line, and draws minutes apart give no direction."""
    exact = [result for result in results if not result.comparator]
    days = [(result.time - results[0].time) / DAY for result in exact]
    if results[0].comparator or -min(days) < SHORTEST_SLOPE / DAY:
        return None
    return linear_regression(days, [result.value for result in exact]).slope

"""One analyte's results, kept so that what was known at any time is found without reading them all."""

from bisect import bisect_left, bisect_right
from datetime import datetime
from itertools import accumulate
from typing import Any

from labcue.clinical.derived import by_time
from labcue.clinical.results import NEVER, Result


class Timeline:
    def __init__(self, drawn: list[Result]) -> None:
        """`drawn` is in order of time, and has every version of a result."""
        self._drawn, self._draw_times = drawn, list(map(by_time, drawn))
        # For each result, the time from which nothing more is learned of it or of an earlier one.
        self._settled = list(
            accumulate((r.known if r.replaced == NEVER else max(r.known, r.replaced) for r in drawn), max)
        )
        # What stands in the end, one result for each draw.
        standing = {result.time: result for result in drawn if result.replaced == NEVER}
        self.final, self._final_times = list(standing.values()), list(standing)
        # A cache for values that depend on `final` alone.
        self.remembered: dict[object, Any] = {}

    def known_at(self, at: datetime, first: datetime, last: datetime) -> tuple[slice, list[Result]]:
        """The draws from `first` to `last` as they stood at a time: a part of `final`, and then the unsettled ones."""
        start, settled = bisect_left(self._final_times, first), bisect_right(self._settled, at)
        if settled == len(self._drawn) or (boundary := self._draw_times[settled]) > last:
            return slice(start, bisect_right(self._final_times, last)), []
        times = self._draw_times
        unsettled = self._drawn[bisect_left(times, max(first, boundary)) : bisect_right(times, last)]
        standing = {result.time: result for result in unsettled if result.known <= at < result.replaced}
        return slice(start, bisect_left(self._final_times, boundary)), list(standing.values())

"""Years of one analyte as arrays, so that a rule on a long chart need not go through them at each new result."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_value = attrgetter("value")


class History:
    """The results that `Snapshot.results` gives, oldest first."""

    def __init__(self, snapshot: Snapshot, analyte: str, within: timedelta, *, at_home: bool = False) -> None:
        self._timeline, self._settled, self._unsettled = snapshot.timeline_part(analyte, within, at_home=at_home)

    def __getitem__(self, index: int) -> Result:
        settled = range(len(self._timeline.final))[self._settled]
        return self._timeline.final[settled[index]] if index < len(settled) else self._unsettled[index - len(settled)]

    @property
    def times(self) -> NDArray[np.datetime64]:
        return self._column(_microseconds, np.int64).view("datetime64[us]")

    @property
    def values(self) -> NDArray[np.float64]:
        return self._column(_value, np.float64)

    def where(self, holds: Callable[[Result], bool]) -> NDArray[np.bool_]:
        """The answers are kept with the chart, so `holds` must depend on the result alone, and be no new lambda."""
        return self._column(holds, np.bool_)

    def _column(self, of: Callable[[Result], Any], kind: type) -> NDArray[Any]:
        columns = self._timeline.remembered
        if of not in columns:
            columns[of] = np.fromiter(map(of, self._timeline.final), kind)
        settled: NDArray[Any] = columns[of][self._settled]
        return np.append(settled, np.fromiter(map(of, self._unsettled), kind)) if self._unsettled else settled


def is_exact(result: Result) -> bool:
    return result.comparator is None


def _microseconds(result: Result) -> int:
    return (result.time - _EPOCH) // _MICROSECOND

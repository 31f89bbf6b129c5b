"""Where the patient was at a time, which gives a result its setting."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import IntEnum

# A visit that runs past midnight is an overnight stay only from this length: an emergency visit
# from 23:00 to 01:00 is not one.
SHORTEST_NIGHT = timedelta(hours=8)


class Setting(IntEnum):
    """Where stays overlap, the highest counts."""

    HOME = 0
    EMERGENCY = 1
    INPATIENT = 2
    ICU = 3


@dataclass(frozen=True, slots=True)
class Stay:
    setting: Setting
    start: datetime
    end: datetime


def is_overnight(start: datetime, end: datetime) -> bool:
    return end - start >= SHORTEST_NIGHT and end.astimezone(start.tzinfo).date() > start.date()


def setting_at(stays: Sequence[Stay], time: datetime) -> Setting:
    return max((stay.setting for stay in stays if stay.start <= time <= stay.end), default=Setting.HOME)

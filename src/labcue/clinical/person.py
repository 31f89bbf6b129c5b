"""Who the patient is."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

Sex = Literal["female", "male"]

ADULT = 18
OLDEST = 125


class Person(Struct, frozen=True, gc=False):
    birth_date: date | None = None
    sex: Sex | None = None
    died: datetime | None = None

    def age(self, at: datetime) -> int | None:
        """Completed years. A birth date that cannot be true (a placeholder such as 1800-01-01) gives none."""
        if (born := self.birth_date) is None:
            return None
        years = at.year - born.year - ((at.month, at.day) < (born.month, born.day))
        return years if 0 <= years <= OLDEST else None

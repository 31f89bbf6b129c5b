"""HL7's times as FHIR's."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from labcue.connectors.fhir import times

_TIME = re.compile(r"(\d{4})(\d\d)?(\d\d)?(?:(\d\d)(\d\d)?(\d\d)?(?:\.\d+)?)?(?:([+-]\d\d):?(\d\d)|(Z))?", re.ASCII)

LONGEST = 40


class Times:
    """Reads the times of one message."""

    def __init__(self, sent: str, zone: tzinfo | None) -> None:
        """`sent` is MSH-7. Its offset holds for every time without one, unless it is that of the site's zone."""
        self._zone, self._offset, self._first = zone, "", dict[tuple[str, ...], str | None]()
        self.sent = fhir_time(sent[:LONGEST], "")
        if self.sent and has_offset(self.sent):
            stated = datetime.fromisoformat(self.sent)
            # The zone knows that a draw of last winter had another offset.
            if zone is None or stated.astimezone(zone).utcoffset() != stated.utcoffset():
                self._offset = self.sent[-6:]

    def first(self, *written: str) -> str | None:
        """The first of these that is a time of day, or else the first that is a date."""
        if written not in self._first:
            found = [time for text in written if text and (time := fhir_time(text[:LONGEST], self._offset))]
            self._first[written] = next((time for time in found if "T" in time), found[0] if found else None)
        return self._first[written]

    def seconds(self, time: str | None) -> float:
        return seconds(time, self._zone)


@lru_cache(maxsize=1024)
def fhir_time(text: str, offset: str) -> str | None:
    """A time without an offset gets `offset`. If that is empty too, the reader takes the site's zone."""
    if match := _TIME.fullmatch(written := text):
        year, month, day, hour, minute, second, hours, minutes, utc = match.groups()
        written = "-".join(filter(None, [year, month, day]))
        if hour:
            written += f"T{hour}:{minute or '00'}:{second or '00'}{f'{hours}:{minutes}' if hours else 'Z' * bool(utc)}"
    if (span := times.parse(written, UTC)) is None:
        return None
    if span.first != span.last:
        return written
    with suppress(ValueError):
        # Some interface engines write ISO 8601.
        time = datetime.fromisoformat(written).replace(microsecond=0)
        return time.isoformat() + ("" if time.tzinfo else offset)
    return None


def has_offset(time: str) -> bool:
    return len(time) > len("2000-01-01T00:00:00")


@lru_cache(maxsize=4096)
def seconds(time: str | None, zone: tzinfo | None) -> float:
    """A number by which to order times. No time at all comes first."""
    span = times.parse(time, zone or UTC)
    return span.first.timestamp() if span else 0

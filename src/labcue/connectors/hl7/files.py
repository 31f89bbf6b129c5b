"""Files of HL7 v2 messages."""

import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from io import TextIOWrapper
from pathlib import Path

from labcue.connectors.hl7.mapping import read_message
from labcue.connectors.hl7.messages import Refused, split
from labcue.connectors.hl7.news import News
from labcue.connectors.packed import opened
from labcue.connectors.site import Site
from labcue.errors import InputError

LONGEST_LINE = 64 * 2**20


def messages_in(path: Path) -> Iterator[bytes]:
    def lines() -> Iterator[bytes]:
        with opened(path) as stream:
            # Latin-1 gives every byte back, and the wrapper knows all three line ends.
            for line in iter(partial(TextIOWrapper(stream, "latin-1").readline, LONGEST_LINE), ""):
                if len(line) == LONGEST_LINE:
                    raise InputError(f"{path} has a line of more than {LONGEST_LINE >> 20} MB")
                yield line.rstrip("\n").encode("latin-1")

    try:
        yield from split(lines())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def read_messages(path: Path, site: Site, now: datetime, refused: Counter[str]) -> Iterator[tuple[bytes, list[News]]]:
    """Yields each message that can be read. The others, and the OBX in them, are counted in `refused`."""
    has_header = False
    for raw in messages_in(path):
        has_header |= b"MSH" in raw[:6]
        try:
            yield raw, read_message(raw, site, now)
        except Refused as error:
            refused[f"messages refused, as {error}"] += 1
            refused += {"OBX in refused messages": raw.upper().count(b"OBX|")}
    if not has_header:
        raise InputError(f"{path} holds no HL7 v2 message: no line begins with MSH. If it is UTF-16, save it as UTF-8")

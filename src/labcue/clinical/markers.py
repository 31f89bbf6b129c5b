"""A site's own test, which no table of ours lists. Its name carries its unit: `marker:il10 [pg/mL]`."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_NAME = re.compile(r"marker:([^\W_]\w{0,39})(?: \[([\w%/*^.,{}() -]{1,30})\])?")


class OwnMarker(NamedTuple):
    column: str
    unit: str


def own_marker(name: str) -> OwnMarker | None:
    return OwnMarker(match[1], match[2] or "1") if (match := _NAME.fullmatch(name)) else None


def marker_name(column: str, unit: str | None) -> str:
    return f"marker:{column} [{unit}]" if unit else f"marker:{column}"


class Registry(dict[str, T]):
    """A dict of labcue's own entries, which makes further ones from their names, such as a site's marker."""

    def __init__(self, entries: Mapping[str, T], make: Callable[[str], T | None]) -> None:
        super().__init__(entries)
        self._make, self._made = make, dict[str, T]()

    def __missing__(self, name: str) -> T:
        if name not in self._made:
            if (entry := self._make(name)) is None:
                raise KeyError(name)
            self._made[name] = entry
        return self._made[name]

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(name) or (
            isinstance(name, str) and (name in self._made or self._make(name) is not None)
        )

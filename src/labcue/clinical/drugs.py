"""Which of our classes a drug belongs to, by code or by name."""

import re
from functools import lru_cache

from labcue.clinical import tables

_TABLE: dict[str, dict[str, list[str]]] = tables.load("drugs")
CLASSES = frozenset(_TABLE)

_NAMES = {
    name: re.compile(r"\b(?:" + "|".join([*row["stems"], *(rf"{word}\b" for word in row["words"])]) + ")")
    for name, row in _TABLE.items()
}
_NO_NAME = re.compile(r"\b(unknown|unspecified|unidentified|not specified)\b", re.IGNORECASE)
# Ketoconazole is mostly a shampoo, which interacts with nothing.
_ON_THE_SKIN = re.compile(r"\b(topical|shampoo|cream|foam|gel)\b")


def by_rxnorm(code: str) -> frozenset[str]:
    return frozenset(name for name, row in _TABLE.items() if code in row.get("rxnorm", ()))


def is_name(text: str) -> bool:
    """A code repeated as its own display, or a word for "unknown", names no drug."""
    return bool(re.search(r"[^\W\d_]{3}", text)) and not _NO_NAME.search(text)


def by_atc(code: str) -> frozenset[str]:
    return frozenset(name for name, row in _TABLE.items() if code.upper().startswith(tuple(row.get("atc", ()))))


@lru_cache(maxsize=4096)
def by_name(text: str) -> frozenset[str]:
    """Never by a suffix: nystatin and cilastatin are no statins."""
    words = " ".join(re.findall(r"[^\W\d_]+|\d+", text.casefold()))
    found = frozenset(name for name, pattern in _NAMES.items() if pattern.search(words))
    return found - {"cyp3a4_inhibitor"} if _ON_THE_SKIN.search(words) else found

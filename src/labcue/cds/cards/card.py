"""A card before it goes on the wire."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Literal, NamedTuple

from labcue.clinical.plan import Advice

Indicator = Literal["info", "warning"]

LONGEST_SUMMARY = 139


class Course(StrEnum):
    """How long an override may quiet a card."""

    CHRONIC = "chronic"
    ACUTE = "acute"
    # Never: the next order may be another drug, by another prescriber.
    PER_ORDER = "per order"


class Card(NamedTuple):
    # Letters and digits only, and never changed: Epic remembers an override against it.
    topic: str
    indicator: Indicator
    summary: str
    # Markdown, made of our own words and numbers. No text from a chart goes in.
    detail: str
    # How bad things are. A rise of 1 in any, or a new key, ends an override.
    grades: Mapping[str, float]
    offers: tuple[Advice, ...] = ()
    course: Course = Course.ACUTE

    def is_worse_than(self, grades: Mapping[str, float]) -> bool:
        return any(name not in grades or grade >= grades[name] + 1 for name, grade in self.grades.items())


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def section(heading: str, *sentences: str | None) -> str | None:
    text = " ".join(sentence for sentence in sentences if sentence)
    return f"**{heading}.** {text}" if text else None

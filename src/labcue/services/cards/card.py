"""A card before it goes on the wire."""

import re
from collections.abc import Iterable
from enum import StrEnum
from typing import Literal, NamedTuple

from labcue.clinical.alerts import Grades
from labcue.clinical.plan import Advice
from labcue.clinical.results import Result

Indicator = Literal["info", "warning", "critical"]

URGENCY = {"info": 0, "warning": 1, "critical": 2}
LONGEST_SUMMARY = 139


class Course(StrEnum):
    """How long an override may quiet a card."""

    CHRONIC = "chronic"
    ACUTE = "acute"
    # An override never quiets such a card: the next order may be another drug, by another prescriber.
    PER_ORDER = "per order"
    # Nor one that says that a service failed, or the failure would look like good news.
    FAILURE = "failure"


class Card(NamedTuple):
    # Letters and digits only, and never changed: Epic remembers an override against it.
    topic: str
    indicator: Indicator
    summary: str
    # Markdown, made of our own words and numbers. No text from a chart goes in.
    detail: str
    # An overridden card shows again when its grades are worse than they were at the override.
    grades: Grades
    offers: tuple[Advice, ...] = ()
    course: Course = Course.ACUTE
    # Whether the orders that it offers are drafted with the priority `urgent`.
    orders_are_urgent: bool = False
    # Each finding with its result's source, if another service may report it too.
    reports: frozenset[str] = frozenset()


def most_urgent_first(cards: Iterable[Card]) -> list[Card]:
    """Joins several services' cards. One is left out if more urgent cards report all of its results."""
    kept, reported = [], set[str]()
    for card in sorted(cards, key=lambda card: (-URGENCY[card.indicator], not card.reports)):
        kept += [] if card.reports and card.reports <= reported else [card]
        reported |= card.reports
    return kept


def new_result(result: Result) -> Grades:
    """A grade that only this result has, so that any other ends an override of its card."""
    return {f"{result.analyte} {result.value:g} at {result.time.timestamp():.0f}": 1}


def topic_of(name: str) -> str:
    return re.sub("[^A-Za-z0-9]", "", name)


def shortened(summary: str) -> str:
    return summary if len(summary) <= LONGEST_SUMMARY else f"{summary[: LONGEST_SUMMARY - 1]}…"


def as_text(words: str) -> str:
    """Escapes a site's own words, so that Markdown shows them as they were written."""
    return re.sub(r"([\\`*_\[\]<>|#!&~])", r"\\\1", " ".join(words.split()))


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def section(heading: str, *sentences: str | None) -> str | None:
    text = " ".join(sentence for sentence in sentences if sentence)
    return f"**{heading}.** {text}" if text else None


def lead(*sentences: str | None) -> str | None:
    """The start of a card's detail: why, and how sure, in at most 60 words. A line parts it from the rest."""
    text = " ".join(sentence for sentence in sentences if sentence)
    return f"{text}\n\n---" if text else None

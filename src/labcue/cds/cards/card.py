"""A card before it goes on the wire."""

from typing import Literal, NamedTuple

Indicator = Literal["info", "warning"]


class Card(NamedTuple):
    # Letters only and never changed: Epic remembers an override against it.
    topic: str
    indicator: Indicator
    summary: str
    # Markdown, made of our own words and numbers. No text from a chart goes in.
    detail: str


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(part for part in parts if part)


def section(heading: str, *sentences: str | None) -> str | None:
    text = " ".join(sentence for sentence in sentences if sentence)
    return f"**{heading}.** {text}" if text else None

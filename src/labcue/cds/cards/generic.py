"""The card of a site's own model, from its manifest alone."""

import re
from datetime import tzinfo
from math import log2

from labcue.cds.cards import evidence
from labcue.cds.cards.card import LONGEST_SUMMARY, Card, Course, paragraphs, section
from labcue.cds.cards.wording import percent
from labcue.model_store.assessment import Assessment
from labcue.model_store.levels import RANK

MONTH_HOURS = 30 * 24
NEXT = "Review the patient with this in mind."


def generic_cards(assessment: Assessment, zone: tzinfo) -> list[Card]:
    manifest, score = assessment.manifest, assessment.score
    if score is None or assessment.level is None:
        return []
    threshold = manifest.threshold(assessment.level)
    how_sure = (
        f"The risk of {_as_text(manifest.outcome)} is {percent(score.risk)} (average {percent(manifest.event_rate)})."
    )
    track_record = f"This level flags {percent(threshold.flag_rate.value)} of assessments"
    if threshold.ppv.value:
        track_record += f", and {percent(threshold.ppv.value)} of those had the outcome"
    detail = paragraphs(
        section("Next", _as_text(manifest.advice or NEXT)),
        section("How sure", how_sure, f"{track_record}."),
        section("Why", evidence.reasons(assessment)),
        evidence.values_table(assessment.selected.results.values(), zone),
        section("Note", *evidence.caveats(assessment)),
        evidence.provenance(assessment),
    )
    summary = f"{manifest.title}: {assessment.level}. {percent(score.risk)} risk of {manifest.outcome}."
    return [
        Card(
            topic_of(manifest.name),
            "warning" if assessment.level == "high" else "info",
            summary if len(summary) <= LONGEST_SUMMARY else f"{summary[: LONGEST_SUMMARY - 1]}…",
            detail,
            # A risk that has doubled ends an override.
            {"level": RANK[assessment.level], "score": log2(max(score.adjusted, 1e-12))},
            course=Course.ACUTE if manifest.horizon_hours <= MONTH_HOURS else Course.CHRONIC,
        )
    ]


def topic_of(name: str) -> str:
    return name.replace("-", "")


def _as_text(words: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#!&~])", r"\\\1", " ".join(words.split()))

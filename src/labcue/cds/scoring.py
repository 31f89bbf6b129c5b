"""One shard's part of `labcue score`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from labcue.cds.output.scores import FORMATS
from labcue.cds.output.tally import outcome
from labcue.connectors.cohort.spill import Piece, spill_sorted
from labcue.connectors.cohort.subjects import Reading, Subject
from labcue.model_store.assess import When, assess_each
from labcue.model_store.bundle import Bundle


@dataclass(frozen=True)
class Scoring:
    bundles: list[Bundle]
    at: When
    format: str
    explain: bool
    reading: Reading
    scratch: Path

    def __call__(self, subjects: Iterator[Subject]) -> tuple[list[Piece], Counter[tuple[str, str]]]:
        site, render, lines = self.reading.site, FORMATS[self.format].render, []
        asked = [(subject, subject.chart, subject.at or self.at) for subject in subjects]
        counts: Counter[tuple[str, str]] = Counter()
        for n, bundle in enumerate(self.bundles):
            found = assess_each(asked, bundle, now=self.reading.now, region=site.kfre_region, explain=self.explain)
            for subject, assessment in found:
                counts[outcome(assessment)] += 1
                line = subject.rows[0].place[1] if subject.at else None
                lines.append(((subject.order, n), render(assessment, line, site.timezone)))
        return spill_sorted(self.scratch, lines), counts

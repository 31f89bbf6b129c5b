"""The counts that close a run of `labcue score`."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from labcue.cds.output import terminal
from labcue.clinical.results import SetAside
from labcue.model_store.assessment import Assessment


class Tally:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, assessment: Assessment) -> Assessment:
        refusal = assessment.selected.refusal
        status, detail = (refusal.status, refusal.code) if refusal else (assessment.status, assessment.level)
        self._counts[assessment.manifest.name, f"{status}: {detail}" if detail else status] += 1
        return assessment

    def add_set_aside(self, entries: Iterable[SetAside]) -> None:
        self._counts.update(("set aside", str(entry.fault)) for entry in entries)

    def add_unread(self, by_system: Counter[str]) -> None:
        for system, count in by_system.most_common(5):
            self._counts["not read", f"other Observation codes in {system[:100]}"] = count

    def add_skipped(self, file: Path) -> None:
        self._counts["not read", f"{file.name}, which is not FHIR"] += 1

    def show(self, console: Console) -> None:
        groups = dict.fromkeys(sorted((group for group, _ in self._counts), key=lambda group: " " in group))
        rows = [(g, what, f"{n:,}") for g in groups for (group, what), n in sorted(self._counts.items()) if group == g]
        console.print()
        console.print(terminal.table(["Totals", "", "Count"], rows))

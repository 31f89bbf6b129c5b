"""The alerts that the watcher would have raised over a cohort's history."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from typing import Any

import numpy as np

from labcue.clinical.alerts import NOTIFIED_FROM
from labcue.clinical.chart import Chart
from labcue.clinical.results import ALWAYS, NEVER
from labcue.clinical.snapshot import Snapshot
from labcue.model_store.bundle import Bundle
from labcue.model_store.manifest import Manifest
from labcue.model_store.timeline import Era, Timeline, levels

# The share of results at each end of the history that is left out of the daily figures, so that a stray date adds
# no quiet years.
STRAYS = 0.01


@dataclass
class Burden:
    service: str
    names: tuple[str, ...]
    # Each by day. A patient counts on a day on which a result of theirs was assessed.
    patient_days: Counter[date] = field(default_factory=Counter)
    alerts: Counter[date] = field(default_factory=Counter)
    notifications: Counter[date] = field(default_factory=Counter)
    # Alerts by the highest level that they reached.
    levels: Counter[str] = field(default_factory=Counter)
    patients: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, manifest: Manifest) -> "Burden":
        return cls(manifest.name, levels(manifest))

    def add(self, chart: Chart, bundle: Bundle, zone: tzinfo, *, all_levels: bool) -> None:
        def day(time: datetime) -> date:
            return time.astimezone(zone).date()

        timeline = Timeline(chart, [Era(ALWAYS, bundle)], ALWAYS, NEVER)
        episodes = timeline.episodes()
        self.patient_days.update({day(signal.known) for signal in timeline.signals})
        self.patients.update(assessed=bool(timeline.signals), alerted=bool(episodes))
        for episode in episodes:
            self.alerts[day(min(signal.known for signal in episode.signals))] += 1
            self.levels[self.names[episode.peak.rank - 1]] += 1
            rank = 0
            for signal in sorted(episode.signals, key=lambda signal: signal.known):
                is_loud = (all_levels or signal.rank >= NOTIFIED_FROM) and not Snapshot(chart, signal.known).has(
                    "hospice"
                )
                self.notifications[day(signal.known)] += signal.rank > rank and is_loud
                rank = max(rank, signal.rank)

    def absorb(self, other: "Burden") -> None:
        for name in ("patient_days", "alerts", "notifications", "levels", "patients"):
            getattr(self, name).update(getattr(other, name))

    def days(self) -> list[date]:
        if not self.patient_days:
            return []
        ordinals, weights = [day.toordinal() for day in self.patient_days], list(self.patient_days.values())
        first, last = np.quantile(ordinals, [STRAYS, 1 - STRAYS], weights=weights, method="inverted_cdf").tolist()
        return [date.fromordinal(int(first)) + timedelta(n) for n in range(int(last - first) + 1)]

    def summary(self) -> dict[str, Any] | None:
        if not (days := self.days()):
            return None
        summary: dict[str, Any] = {
            "days": len(days),
            "days_with_results": sum(day in self.patient_days for day in days),
            "patients": self.patients["assessed"],
            "patients_alerted": self.patients["alerted"],
            "patient_days": self.patient_days.total(),
            "levels": {level: self.levels[level] for level in self.names},
        }
        # As with a de-identified export, whose patients are each moved by years.
        summary["is_sparse"] = summary["days_with_results"] < len(days) / 10
        for name, counts in (("alerts", self.alerts), ("notifications", self.notifications)):
            daily = [counts[day] for day in days]
            summary[name] = {
                "total": counts.total(),
                "a_day": None if summary["is_sparse"] else float(np.mean(daily)),
                "busy_day": None if summary["is_sparse"] else int(np.quantile(daily, 0.95, method="inverted_cdf")),
                "per_100_patient_days": 100 * counts.total() / self.patient_days.total(),
                "days_by_count": np.bincount(daily).tolist(),
            }
        return summary

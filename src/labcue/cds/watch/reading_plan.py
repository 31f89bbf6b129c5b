"""How much of a chart the watcher reads. Most patients reach no level, and need only their results read."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

from labcue.cds.catalog import Era
from labcue.cds.watch.quiet_charts import QuietCharts
from labcue.clinical.analytes import ANALYTES, LABORATORY
from labcue.clinical.needs import Needs, merged
from labcue.clinical.results import Result, SetAside
from labcue.connectors.chart_source import Arrival
from labcue.services.alert_rule import PAGING_NEEDS

# How far back a patient's timeline goes.
HISTORY = timedelta(days=30)


class ReadingPlan:
    def __init__(self, eras: Mapping[str, Sequence[Era]]) -> None:
        """The plan also covers earlier models, because their alerts depend on the data that they read."""
        rules = {id: [rule for era in its for rule in era.service.rules] for id, its in eras.items()}
        self._by_service = {id: merged(rule.needs for rule in its) | PAGING_NEEDS for id, its in rules.items()}
        self.everything = merged(self._by_service.values()).further_back(HISTORY)
        # The parts of a chart that can raise an alert. They are read for every patient.
        self.triggers = self.everything.only({name for its in rules.values() for rule in its for name in rule.triggers})
        self._vital_signs = [pair for its in rules.values() for rule in its for pair in rule.vital_signs.items()]
        self._vitals = merged(rule.needs.only(rule.vital_signs) for its in rules.values() for rule in its)
        self.quiet_charts = QuietCharts()
        self.polled = [*(n for n in self.triggers.analytes if ANALYTES[n].category == LABORATORY), *self._vitals.parts]

    def matters(self, arrival: Arrival) -> bool:
        """An unknown test is counted, and is no reason to read a chart."""
        return bool(arrival.unknown) or any(map(self._is_news, arrival.entries))

    def _is_news(self, entry: Result | SetAside) -> bool:
        """Whether an entry of the feed is a reason to read its chart. Most vital signs are none."""
        if entry.analyte and ANALYTES[entry.analyte].category == LABORATORY:
            return entry.analyte in self.polled
        return isinstance(entry, Result) and any(n == entry.analyte and test(entry) for n, test in self._vital_signs)

    def vitals_since(self, news_from: datetime | None, now: datetime) -> Needs:
        """Vital signs are many, so at first they are read only as far back as they could raise an alert."""
        return self._vitals.further_back(min(now - news_from, HISTORY) if news_from else timedelta(days=1))

    def reads_any(self, id: str, parts: Iterable[str]) -> bool:
        return self._by_service[id].touches(parts)

    def needs_of(self, services: Iterable[str]) -> Needs:
        """Returns the triggers, together with all that these services' rules read."""
        return self.triggers | self.everything.only({name for id in services for name in self._by_service[id].parts})

    def is_enough_for(self, id: str, needs: Needs) -> bool:
        """Whether the service's rules read all that the service itself does, so that it can be assessed whole."""
        return self._by_service[id].covers(needs)

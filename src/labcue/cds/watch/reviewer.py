"""Reviewing one queued patient: reading the chart, and running each watched service over it."""

import asyncio
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

from labcue.cds import failures
from labcue.cds.catalog import Catalog, Era
from labcue.cds.database.feed_log import QueuedPatient
from labcue.cds.database.model_log import Comparison
from labcue.cds.database.monitoring_log import failed_score, score_of
from labcue.cds.database.review_log import Review
from labcue.cds.monitoring import metrics
from labcue.cds.settings import Settings
from labcue.cds.shadow import compare
from labcue.cds.watch.reading_plan import HISTORY, ReadingPlan
from labcue.cds.watch.service_review import AlertChange, ServiceReview
from labcue.clinical.alerts import UNSEEN, Change
from labcue.clinical.care import Kind
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, Chart
from labcue.clinical.needs import Needs
from labcue.clinical.results import ALWAYS
from labcue.clinical.snapshot import Snapshot
from labcue.connectors.chart_source import ChartReader, ChartSource, FetchedChart
from labcue.errors import TransientError
from labcue.json_object import Json
from labcue.services.alert_rule import PAGING_NEEDS
from labcue.services.record import record
from labcue.services.timeline import History

# The warning to show when the source permanently refuses a section of the chart.
REFUSALS: dict[str, str] = {
    **dict.fromkeys(
        (DIAGNOSES, ENCOUNTERS), "Diagnoses or stays cannot be read, so no ICU stay or pregnancy is ruled out"
    ),
    **dict.fromkeys(
        (Kind.DRUG, Kind.ALLERGY), "Drugs or allergies cannot be read, so an alert may miss a drug to review"
    ),
}


class Outcome(NamedTuple):
    """What one service made of a chart."""

    changes: list[AlertChange]
    review: Review
    comparisons: list[Comparison]
    # Whether the rest of the chart has to be read: a rule reached a level, or the patient could not be judged.
    has_news: bool
    # Why a part of the service did not run.
    failure: str | None
    # What its model said, for monitoring.
    score: Json | None


@dataclass
class PatientReview:
    label: Json
    # As of the review, for the notification policy.
    patient: Snapshot
    # By service. A service that failed completely has no entry.
    outcomes: dict[str, Outcome]
    # The id under which the source keeps the patient, and those that were merged into it.
    survivor: str
    replaced: frozenset[str]
    # Why the review must be repeated: a service failed, or a part of the chart could not be read.
    failed_services: dict[str, str] = field(default_factory=dict)
    unread: str | None = None
    # The chart lacks a result that the feed has shown.
    lags: bool = False
    # The services whose rules read the part that is unread.
    incomplete: frozenset[str] = frozenset()

    def is_whole(self, service: str) -> bool:
        return not (self.lags or service in self.incomplete or service in self.failed_services)

    def changes(self, service: str) -> list[AlertChange]:
        """A review with an incomplete chart or a partly failed service can raise an alert, but never end one."""
        found = self.outcomes[service].changes
        return found if self.is_whole(service) else [one for one in found if _has_new_signal(one.change)]


def _has_new_signal(change: Change) -> bool:
    """Whether it rests on a higher level or a new draw. Other grades may differ only because a part is unread."""
    alert, _, event, shown = change
    if not (shown and event in UNSEEN):
        return False
    return alert is None or shown.rank > alert.rank or shown.drawn > max(alert.last, alert.drawn)


class Reviewer:
    def __init__(self, settings: Settings, catalog: Catalog, source: ChartSource) -> None:
        self._catalog, self._source, self._watched = catalog, source, settings.watched
        self.silent = [id for id in self._watched if settings.is_silent(id)]
        self._turn = asyncio.Lock()
        self._plan: tuple[object, ReadingPlan] | None = None
        # For each section that the source refused when it was last asked for, the warning.
        self._refusals: dict[str, str] = {}

    @property
    def refusals(self) -> list[str]:
        warnings = list({REFUSALS[section]: warning for section, warning in self._refusals.items()}.values())
        return [*warnings, *self._source.warnings]

    @property
    def plan(self) -> ReadingPlan:
        eras = self._catalog.eras
        if self._plan is None or self._plan[0] is not eras:
            self._plan = eras, ReadingPlan({id: eras[id] for id in self._watched})
        return self._plan[1]

    def failed_scores(self, now: datetime) -> list[Json]:
        """What monitoring keeps of a chart that was not assessed, for each watched model."""
        services = [self._catalog.eras[id][-1].service for id in self._watched]
        return [failed_score(one, now, is_silent=one.id in self.silent) for one in services if one.bundle]

    async def review(self, queued: QueuedPatient, start: datetime) -> PatientReview:
        """`start` is when watching began. Raises FetchError or InputError if the results cannot be read."""
        plan, eras, reader = self.plan, self._catalog.eras, self._source.reader(queued.id, queued.related)
        needs = plan.needs_of(self._wanted_whole(queued)) | plan.vitals_since(queued.news_from, self._source.now)
        while True:
            fetched = await self._read(reader, read := needs, plan)
            review = await self._judge(fetched, eras, plan, queued, start)
            with_news = [id for id in self._watched if id not in review.outcomes or review.outcomes[id].has_news]
            if read.covers(needs := read | plan.needs_of(with_news)):
                break
        unread = {part: error for part, error in fetched.failures.items() if isinstance(error, TransientError)}
        review.unread = next(map(str, unread.values()), None)
        # Results that the server withholds or refuses have not been taken back.
        missing = unread.keys() | (fetched.failures.keys() & plan.triggers.parts.keys())
        review.incomplete = frozenset(id for id in self._watched if plan.reads_any(id, missing))
        changes = [found.change for outcome in review.outcomes.values() for found in outcome.changes]
        doubted = [source for c in changes if c.alert and c.takes_back for source in c.alert.sources]
        review.lags = await reader.lags(queued.expected, doubted)
        for id, outcome in review.outcomes.items():
            if line := outcome.review.body.get("assessment"):
                metrics.count_assessment(id, "poll", line["status"], line["reason_code"])
        return review

    async def _read(self, reader: ChartReader, needs: Needs, plan: ReadingPlan) -> FetchedChart:
        fetched = await reader.read(needs)
        for section in REFUSALS.keys() & needs.parts.keys():
            self._refusals.pop(section, None)
            if (error := fetched.failures.get(section)) and not isinstance(error, TransientError):
                self._refusals[section] = f"{REFUSALS[section]}: {error}."
        # A section that was not asked for is unknown, and not empty.
        unasked = plan.everything.parts.keys() - needs.parts.keys() - set(plan.everything.analytes)
        return fetched._replace(chart=replace(fetched.chart, unknown=fetched.chart.unknown | unasked))

    async def _judge(
        self,
        fetched: FetchedChart,
        eras: dict[str, list[Era]],
        plan: ReadingPlan,
        queued: QueuedPatient,
        start: datetime,
    ) -> PatientReview:
        # One chart per turn of the event loop, so that a backlog cannot starve the poll, the lease or the pages.
        async with self._turn:
            await asyncio.sleep(0)
            chart, now, history = fetched.chart, fetched.now, History(fetched.chart)
            review = PatientReview(
                fetched.label, Snapshot(chart, now, PAGING_NEEDS), {}, fetched.survivor, fetched.replaced
            )
            since, quiet_until = max(start, now - HISTORY), plan.quiet_charts.until(history.chart)
            plain = [id for id in self._watched if id not in self._wanted_whole(queued)]
            for id in self._watched:
                try:
                    recent = max(since, quiet_until.get(id, since)) if id in plain else since
                    rules = ServiceReview(eras[id], history, recent, now)
                    if recent > since and rules.has_signal:
                        rules = ServiceReview(eras[id], history, since, now)
                    review.outcomes[id] = outcome = self._outcome(rules, chart, now, plan, queued)
                    review.failed_services |= {id: outcome.failure} if outcome.failure else {}
                except Exception as error:  # noqa: BLE001
                    # One service's failure must not cost another's alert.
                    review.failed_services[id] = failures.log_unexpected(error)
            quiet = [id for id in plain if id not in review.failed_services and not review.outcomes[id].has_news]
            plan.quiet_charts.note(history.chart, now, quiet)
            return review

    def _wanted_whole(self, queued: QueuedPatient) -> set[str]:
        """A service with a standing alert, or a candidate in shadow, is always judged on the whole chart."""
        return ({id for id, _ in queued.alerts} | self._catalog.shadows.keys()).intersection(self._watched)

    def _outcome(
        self, rules: ServiceReview, chart: Chart, now: datetime, plan: ReadingPlan, queued: QueuedPatient
    ) -> Outcome:
        service, id = rules.service, rules.service.id
        # A death without a date rules out every result. It closes the alerts, and does not make them wrong.
        changes = [] if chart.person.died == ALWAYS else list(rules.changes(queued.alerts, queued.news_from))
        notice = service.notice(Snapshot(chart, now, plan.needs_of([id])))
        body: Json = {}
        comparisons, score = [], None
        if plan.is_enough_for(id, service.needs):
            body["assessment"] = record(
                service, assessment := service.assess(service.snapshot(chart, now), explain=False)
            )
            if service.bundle and queued.waiting:
                score = score_of(service, assessment, is_silent=id in self.silent)
            if shadow := self._catalog.shadows.get(id):
                times = {moment.at for timeline in rules.timelines for moment in timeline.signals.values()}
                snapshots = [service.snapshot(chart, at) for at in sorted(times) if at >= shadow.start]
                comparisons = compare(
                    service, list(service.assess_all(snapshots, explain=False)), shadow.service, "poll"
                )
        listed = None if id in self.silent or rules.failure else notice
        review = Review(id, "poll", 1 if listed else 0, listed, body)
        has_news = rules.has_signal or bool(notice) or rules.needs_whole_chart(queued.news_from)
        return Outcome(changes, review, comparisons, has_news, rules.failure, score)

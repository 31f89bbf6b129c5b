"""One look at one patient: the chart, its timeline, and what that means for the alerts."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from labcue.cds import metrics
from labcue.cds.cards.generic import topic_of
from labcue.cds.cards.select import cards_for
from labcue.cds.cards.wording import capitalised, label, listing
from labcue.cds.catalog import Catalog
from labcue.cds.charts.gather import Gathering
from labcue.cds.charts.queries import Query, observations, queries_for
from labcue.cds.database.feed_log import Due
from labcue.cds.database.review_log import Review
from labcue.cds.output.records import Json, instant, record
from labcue.cds.shadow import Comparison, compare
from labcue.cds.watch import snapshots
from labcue.cds.watch.lag import lags
from labcue.cds.watch.source import Source
from labcue.clinical import aki, alerts, sepsis
from labcue.clinical.alerts import Alert, Change, Signal
from labcue.clinical.chart import DIAGNOSES, ENCOUNTERS, Chart
from labcue.clinical.inputs import INPUTS
from labcue.clinical.populations import FRESH_COUNT
from labcue.clinical.results import ALWAYS
from labcue.clinical.snapshot import Snapshot
from labcue.connectors.site import Site
from labcue.errors import PassingError
from labcue.model_store import timeline
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment
from labcue.model_store.manifest import Manifest
from labcue.model_store.needs import merged
from labcue.model_store.selection import Status
from labcue.model_store.timeline import Timeline

HISTORY, DAY = sepsis.HISTORY, timedelta(days=1)


@dataclass
class Look:
    label: Json
    # By service: each change, with the alert's body if it has an episode.
    changes: dict[str, list[tuple[Change, Json | None]]]
    reviews: list[Review]
    has_died: bool
    in_hospice: bool
    # Why the look must be repeated: a part could not be read, or the chart lags behind the feed.
    failure: str | None
    lags: bool
    now: datetime
    comparisons: Sequence[Comparison] = ()

    @property
    def is_partial(self) -> bool:
        return bool(self.failure or self.lags)

    def allows(self, change: Change) -> bool:
        """Part of a chart can raise an alert, and never end one."""
        return not self.is_partial or change.event in alerts.UNSEEN


class Searches(NamedTuple):
    analytes: tuple[str, ...]
    results: list[Query]
    # Diagnoses, stays and pregnancy.
    context: list[Query]
    feeds_on_context: bool


def searches_for(manifests: list[Manifest], site: Site) -> Searches:
    # With a blood cancer, the oldest count of the timeline needs its own 30 days.
    wanted = queries_for(needs := merged(manifests, HISTORY), site)
    # A baseline may be a year old.
    search = observations("laboratory", ("creatinine",), site)
    creatinine = Query("creatinine", "Observation", search, (), HISTORY + aki.RECOVERY + aki.YEAR)
    results = [query for query in wanted if query.key in ("patient", "labs", "otherLabs", "vitals")]
    context = [query for query in wanted if query not in results]
    feeds = any(m.at_home_only or any(INPUTS[spec.name].section for spec in m.inputs) for m in manifests)
    return Searches((*needs.analytes, "creatinine"), [*results, creatinine], context, feeds)


class Looker:
    def __init__(self, catalog: Catalog, source: Source, watched: list[str], silent: list[str]) -> None:
        self._catalog, self._source, self._silent, self._turn = catalog, source, silent, asyncio.Lock()
        self._watched, self._scored = watched, [name for name in watched if name != "kidney"]
        self._by_bundle: dict[str, Searches] = {}
        # Why the last look that needed diagnoses and stays did not get them.
        self.refused: str | None = None

    @property
    def analytes(self) -> tuple[str, ...]:
        return self._searches().analytes

    def _searches(self) -> Searches:
        """Also for the models that were in use before, whose alerts stand on what they read."""
        manifests = [era.bundle.manifest for name in self._scored for era in self._catalog.eras[name]]
        if (key := " ".join(manifest.checksum for manifest in manifests)) not in self._by_bundle:
            self._by_bundle[key] = searches_for(manifests, self._source.site)
        return self._by_bundle[key]

    async def look(self, due: Due, start: datetime) -> Look:
        """`start` is when watching began. Raises FetchError or InputError if the results cannot be read."""
        gathering, searches = self._source.gathering(due.id), self._searches()
        chart = await self._chart(gathering, searches.results)
        shadows = {name: era for name, era in self._catalog.shadows.items() if name in self._scored}
        # For the built-in rules, diagnoses and stays only ever take a signal away, so most patients need no more
        # requests. That does not hold for a model that takes them as inputs, or for a candidate in shadow.
        needs_all = due.alerts or shadows or searches.feeds_on_context
        found = None if needs_all else await self._assess(chart, start, gathering.now)
        if found and self._is_quiet(*found):
            timelines = found[0]
            present = {name: structs.replace(a, unknown=[DIAGNOSES, ENCOUNTERS]) for name, a in found[1].items()}
        else:
            chart = await self._chart(gathering, searches.context, HISTORY + FRESH_COUNT)
            lasting = [str(error) for error in gathering.failures if not isinstance(error, PassingError)]
            self.refused = lasting[0] if lasting and chart.unknown & {DIAGNOSES, ENCOUNTERS} else None
            timelines, present = await self._assess(chart, start, gathering.now)

        now, patient = gathering.now, Snapshot(chart, gathering.now)
        for name, assessment in present.items():
            metrics.count_assessment(name, "poll", assessment)
        failure = next((str(error) for error in gathering.failures if isinstance(error, PassingError)), None)
        # A death without a date rules out every result. It closes the alerts, and does not make them wrong.
        is_void = chart.person.died == ALWAYS
        changes = {
            name: [] if is_void else self._changes(name, its, chart, due, now) for name, its in timelines.items()
        }
        taken_back = [c.alert for its in changes.values() for c in its if c.alert and c.takes_back]
        is_behind = await lags(gathering, self._source, due.expected, taken_back)
        look = Look(
            snapshots.label(gathering), {}, [], patient.has_died, patient.has("hospice"), failure, is_behind, now
        )
        for name, its in timelines.items():
            wanted = filter(look.allows, changes[name])
            look.changes[name] = [(c, self._body(name, c.episode.peak, its) if c.episode else None) for c in wanted]
            look.reviews.append(self._review(name, chart, its, present[name]))
        for name, shadow in shadows.items() if not look.is_partial else ():
            times = sorted({m.at for m in timelines[name].signals.values() if m.at >= shadow.start})
            live = assess([chart], self._catalog.bundles[name], times, now=now, explain=False)
            look.comparisons = [*look.comparisons, *compare(chart, list(live), shadow.bundle, "poll")]
        return look

    async def _chart(self, gathering: Gathering, queries: list[Query], wards: timedelta | None = None) -> Chart:
        await gathering.fetch(queries, wards=wards)
        gathering.now = self._source.now
        return gathering.built()

    async def _assess(
        self, chart: Chart, start: datetime, now: datetime
    ) -> tuple[dict[str, Timeline], dict[str, Assessment]]:
        # One chart for each turn of the event loop, so that a backlog cannot starve the poll, the lease or the pages.
        async with self._turn:
            await asyncio.sleep(0)
            since, bundles = max(start, now - HISTORY), [(name, self._catalog.bundles[name]) for name in self._watched]
            timelines = {str(name): Timeline(chart, self._catalog.eras[name], since, now) for name in self._watched}
            return timelines, {n: next(assess([chart], b, now, now=now, explain=n != "kidney")) for n, b in bundles}

    def _is_quiet(self, timelines: dict[str, Timeline], present: dict[str, Assessment]) -> bool:
        has_signal = any(signal.rank for its in timelines.values() for signal in its.signals)
        return not (has_signal or any(map(self._notice, present.values())))

    def _changes(self, service: str, its: Timeline, chart: Chart, due: Due, now: datetime) -> list[Change]:
        standing = [_following_its_draw(alert, chart) for alert in due.alerts.get(service, [])]
        # A result that is filed late is news for as long as its signal lasts.
        news_from = (due.news_from or now - DAY) + DAY - timeline.lasts(its.manifest)
        span = {"news_from": news_from, "seen_from": now - HISTORY, "now": now}
        changes = list(alerts.changes(its.episodes(), standing, **span))
        if doubted := [change.alert for change in changes if change.alert and change.takes_back]:
            its.uphold(doubted)
            return list(alerts.changes(its.episodes(), standing, **span))
        return changes

    def _body(self, service: str, signal: Signal, its: Timeline) -> Json:
        assessment = its.explained(signal)
        topics = ("sepsis", "aki", topic_of(assessment.manifest.name))
        card = next(card for card in cards_for(assessment, self._source.site.timezone) if card.topic in topics)
        line = record(assessment)
        return {
            "level": timeline.levels(assessment.manifest)[signal.rank - 1],
            "title": _title(assessment.manifest),
            "outcome": "Acute kidney injury" if service == "kidney" else capitalised(assessment.manifest.outcome),
            "summary": card.summary,
            "detail": card.detail,
            "values": snapshots.values(timeline.evidence(assessment)),
            "drawn": instant(signal.drawn),
            # The kidney model has no part in an acute injury, and has not been given its inputs.
            "risk": line["risk"] if service != "kidney" else None,
            "version": line["version"],
            "sources": [result.source for result in timeline.evidence(assessment)],
        }

    def _notice(self, assessment: Assessment) -> str | None:
        # A creatinine that was unreadable last year is no news.
        if assessment.manifest.rules == "kidney" and not any(
            e.may_be_after(assessment.at - aki.WEEK) for e in assessment.unusable
        ):
            return None
        # These raise no alert, and must not pass for a quiet patient either.
        cards = [card for card in cards_for(assessment, None) if card.topic != topic_of(assessment.manifest.name)]
        card = next((card for card in cards if card.topic.endswith(("notassessed", "neutropenia"))), None)
        draw, selected = assessment.manifest.same_draw, assessment.selected
        lacking = [label(name) for name in draw if name in selected.missing]
        # A hemoglobin alone is a test of its own. Most of a count is one whose rest is lost or has no mapped code.
        if not card and assessment.status is Status.ABSTAINED and 0 < len(lacking) < len(draw) / 2:
            return f"{_title(assessment.manifest)} not assessed: the draw lacks {listing(lacking)}."
        return card.summary if card else None

    def _review(self, service: str, chart: Chart, its: Timeline, present: Assessment) -> Review:
        body: Json = {"series": snapshots.series(chart, present.at, self.analytes)}
        if service != "kidney":
            risks = sorted([instant(moment.at), moment.risk] for moment in its.signals.values())
            body = snapshots.assessed(present, self._source.site) | {"risks": risks}
        notice = None if service in self._silent else self._notice(present)
        return Review(service, "poll", 1 if notice else 0, notice, body)


def _title(manifest: Manifest) -> str:
    return {"sepsis": "Sepsis", "kidney": "AKI"}.get(manifest.rules or "", manifest.title)


def _following_its_draw(alert: Alert, chart: Chart) -> Alert:
    """A lab may correct the time of a draw. It is still the same alert."""
    drawn = [result.time for its in chart.results.values() for result in its if result.source in alert.sources[:1]]
    return alert._replace(first=min([alert.first, *drawn]), last=max([alert.last, *drawn]))

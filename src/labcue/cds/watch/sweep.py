"""The nightly review of a group of patients. A sweep that was missed or cut short is taken up again."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from labcue.cds import failures
from labcue.cds.catalog import Catalog
from labcue.cds.database import feed_log, model_log, monitoring_log, review_log
from labcue.cds.database.review_log import Review
from labcue.cds.database.store import Store
from labcue.cds.monitoring import metrics
from labcue.cds.settings import Settings
from labcue.cds.shadow import compare
from labcue.connectors.chart_source import ChartSource, FetchedChart
from labcue.errors import FetchError, TransientError
from labcue.json_object import Json
from labcue.services.record import record
from labcue.services.service import Service, Viewer

log = logging.getLogger(__name__)

# Above every rank of a patient who was assessed.
FAILED = 100
# Kept low, so that the sweep leaves the server free for polls.
AT_ONCE = 2


class Sweep:
    def __init__(
        self, settings: Settings, catalog: Catalog, source: ChartSource, store: Store, clock: Callable[[], datetime]
    ) -> None:
        self._clock = clock
        self._settings, self._catalog, self._source, self._store = settings, catalog, source, store
        self.group = settings.sweep.patients or settings.sweep.patients_file
        self.done = self.total = 0

    async def run(self, *, anew: bool = False) -> int:
        """Returns the number of patients that failed. Unless `anew`, only the rest of last night's sweep is done."""
        began = self._clock()
        since = began if anew else self._last_night(began)
        state = await self._store.run(feed_log.state, reads=True)
        if not self.group or (state.swept and state.swept >= since and not state.sweep_error):
            return 0
        try:
            group = await self._source.members(self.group)
        except FetchError as error:
            await self._store.run(partial(feed_log.set_state, sweep_error=str(error)))
            raise
        left = sorted(group - await self._store.run(partial(review_log.swept, since=since, below=FAILED), reads=True))
        self.done, self.total = 0, len(left)

        async def sweep_some() -> int:
            failed = 0
            while left:
                failed += not await self._sweep_patient(left.pop())
                self.done += 1
            return failed

        failed = sum(await asyncio.gather(*(sweep_some() for _ in range(AT_ONCE))))

        def finish(connection: Connection) -> None:
            review_log.keep_swept(connection, group)
            feed_log.set_state(
                connection, swept=began, sweep_error=f"{failed} charts could not be read" if failed else None
            )

        await self._store.run(finish)
        log.info("swept %d patients, of whom %d could not be read", self.total, failed)
        return failed

    def seconds_to_next(self) -> float:
        """The seconds to the next night's sweep, or to the hourly check for one that was missed."""
        now = self._clock()
        # Two times of one named zone would subtract by the wall clock.
        return min((self._last_night(now) + timedelta(days=1)).timestamp() - now.timestamp() + 1, 3600)

    def _last_night(self, now: datetime) -> datetime:
        local = now.astimezone(self._settings.site.timezone or UTC)
        today = datetime.combine(local.date(), self._settings.sweep.at, local.tzinfo)
        return today if today <= local else today - timedelta(days=1)

    async def _sweep_patient(self, patient: str) -> bool:
        """Returns whether every service assessed the patient. Each reads what a hook call would, so the two agree."""
        label: Json = {}
        found = []
        for id in self._settings.swept:
            try:
                service = self._catalog.services[id]
                fetched = await self._source.reader(patient).read(service.needs)
                found.append(await self._review(service, fetched))
                label.update(fetched.label)
            except Exception as error:  # noqa: BLE001
                reason = str(error) if isinstance(error, FetchError) else failures.log_unexpected(error)
                found.append(Review(id, "sweep", FAILED, f"Not assessed: {reason}", {}))

        def save(connection: Connection) -> None:
            now = self._clock()
            feed_log.note_patients(connection, [patient], now)
            feed_log.update_label(connection, patient, label)
            review_log.save(connection, patient, found, now)

        await self._store.run(save)
        return all(review.rank < FAILED for review in found)

    async def _review(self, service: Service, fetched: FetchedChart) -> Review:
        if passing := [error for error in fetched.failures.values() if isinstance(error, TransientError)]:
            raise passing[0]
        chart, now = fetched.chart, fetched.now
        assessment = service.assess(service.snapshot(chart, now))
        if shadow := self._catalog.shadows.get(service.id):
            both = compare(service, [assessment], shadow.service, "sweep")
            await self._store.run(partial(model_log.add_comparisons, found=both, now=now))
        if service.bundle:
            score = monitoring_log.score_of(
                service, assessment, is_silent=self._settings.is_silent(service.id), is_sweep=True
            )
            await self._store.run(
                lambda db: monitoring_log.add_scores(
                    db, chart.patient, [score], fetched.label.get("unit"), self._clock()
                )
            )
        body: Json = {"assessment": record(service, assessment)}
        metrics.count_assessment(service.id, "sweep", assessment.status, body["assessment"]["reason_code"])
        summary = " ".join(card.summary for card in service.cards(assessment, Viewer()))
        is_listed = summary and not self._settings.is_silent(service.id)
        return Review(service.id, "sweep", service.urgency(assessment) if is_listed else 0, summary or None, body)

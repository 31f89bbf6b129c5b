"""The nightly look at a group's kidney care and mortality. One that was missed or cut short is taken up again."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlalchemy import Connection

from labcue.cds import failures, metrics
from labcue.cds.catalog import Catalog
from labcue.cds.charts.queries import queries_for
from labcue.cds.database import feed_log, model_log, review_log
from labcue.cds.database.review_log import Review
from labcue.cds.database.store import Store
from labcue.cds.output.records import Json
from labcue.cds.settings import Settings
from labcue.cds.shadow import compare
from labcue.cds.watch import snapshots
from labcue.cds.watch.source import Source
from labcue.clinical.kidney import KidneyFindings
from labcue.connectors.census import members
from labcue.errors import FetchError, PassingError
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment

log = logging.getLogger(__name__)

TRENDS = ("egfr", "uacr", "creatinine", "potassium", "hemoglobin")
# Above every rank of a patient who was assessed.
FAILED = 100
# Few, so that polls find the server free.
AT_ONCE = 2
MOST_RISKS = 400


class Sweep:
    def __init__(self, settings: Settings, catalog: Catalog, source: Source, store: Store) -> None:
        self._settings, self._catalog, self._source, self._store = settings, catalog, source, store
        self.group = settings.sweep.patients or settings.sweep.patients_file
        self.done = self.total = 0

    async def run(self, *, anew: bool = False) -> int:
        """Says for how many patients it failed. Unless `anew`, it does only what is left of the last night's."""
        began = self._source.clock()
        since = began if anew else self._last_night(began)
        state = await self._store.run(feed_log.state, reads=True)
        if not self.group or (state.swept and state.swept >= since and not state.sweep_error):
            return 0
        try:
            group = await members(self.group, self._source.client)
        except FetchError as error:
            await self._store.run(partial(feed_log.set_state, sweep_error=str(error)))
            raise
        left = sorted(group - await self._store.run(partial(review_log.swept, since=since, below=FAILED), reads=True))
        self.done, self.total = 0, len(left)

        async def sweep_some() -> int:
            failed = 0
            while left:
                failed += not await self._one(left.pop())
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

    def _last_night(self, now: datetime) -> datetime:
        local = now.astimezone(self._settings.site.timezone or UTC)
        today = datetime.combine(local.date(), self._settings.sweep.at, local.tzinfo)
        return today if today <= local else today - timedelta(days=1)

    async def _one(self, patient: str) -> bool:
        label: Json = {}
        try:
            label, found = await self._assess(patient)
        except Exception as error:  # noqa: BLE001
            reason = str(error) if isinstance(error, FetchError) else failures.logged(error)
            found = [
                Review(service, "sweep", FAILED, f"Not assessed: {reason}", {}) for service in self._settings.swept
            ]

        def save(connection: Connection) -> None:
            now = self._source.clock()
            feed_log.note_patients(connection, [patient], now, **({"label": label} if label else {}))
            for review in found:
                line, risks = review.body.get("assessment"), review_log.risks(connection, patient, review.service)
                risks += [[line["at"], line["risk"]]] if line and line["risk"] is not None else []
                review.body["risks"] = risks[-MOST_RISKS:]
            review_log.save(connection, patient, found, now)

        await self._store.run(save)
        return bool(label)

    async def _assess(self, patient: str) -> tuple[Json, list[Review]]:
        """Each service fetches what it would in a hook call, so that both say the same."""
        site, found = self._source.site, []
        for service in self._settings.swept:
            bundle, gathering = self._catalog.bundles[service], self._source.gathering(patient)
            await gathering.fetch(queries_for(bundle.needs, site))
            if passing := [error for error in gathering.failures if isinstance(error, PassingError)]:
                raise passing[0]
            chart, now = gathering.built(), gathering.now
            [assessment] = assess([chart], bundle, now, now=now, region=site.kfre_region)
            if shadow := self._catalog.shadows.get(service):
                both = compare(chart, [assessment], shadow.bundle, "sweep")
                await self._store.run(partial(model_log.add_comparisons, found=both, now=now))
            metrics.count_assessment(service, "sweep", assessment)
            body: Json = snapshots.assessed(assessment, site) | {"series": snapshots.series(chart, now, TRENDS)}
            summary = " ".join(card["summary"] for card in body["cards"])
            is_listed = summary and not self._settings.is_silent(service)
            found.append(Review(service, "sweep", _rank(assessment) if is_listed else 0, summary or None, body))
        return snapshots.label(gathering), found


def _rank(assessment: Assessment) -> float:
    """What is acute first, then by tier, then by risk."""
    risk = assessment.score.risk if assessment.score else 0.5
    if isinstance(findings := assessment.findings, KidneyFindings):
        return risk + (5 if findings.injury or findings.urgent else findings.tier.tier if findings.tier else 0)
    return risk

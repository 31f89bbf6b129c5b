"""Reads the chart of a hook call, and has one service, or all of them, assess it."""

import asyncio
import dataclasses
import logging
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import Raw, json
from msgspec.structs import replace

from labcue.cds import failures
from labcue.cds.catalog import Catalog
from labcue.cds.database.model_log import Comparison
from labcue.cds.hooks.wire import HookRequest
from labcue.cds.monitoring import metrics
from labcue.cds.settings import Settings
from labcue.cds.shadow import compare
from labcue.clinical.chart import LOCATIONS, Chart
from labcue.clinical.needs import Needs, merged
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.chart_fetcher import ChartFetcher
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.queries import PATIENT_QUERY, Query, queries_for, shared_lab_keys
from labcue.connectors.site import Site
from labcue.connectors.sizes import by_size
from labcue.errors import FetchError
from labcue.services.cards.card import Card
from labcue.services.cards.not_assessed import failure_card
from labcue.services.cards.wording import listing
from labcue.services.record import record, short_record
from labcue.services.service import Service, Viewer

log = logging.getLogger(__name__)

# The record of one call keeps at most this many set-aside entries, the newest ones.
MAX_SET_ASIDE = 200


class FetchPlan(NamedTuple):
    """The searches that give some services their chart."""

    services: list[Service]
    needs: Needs
    queries: list[Query]
    # Each lab test's prefetch key, if several services share the searches.
    lab_keys: dict[str, str] | None

    @classmethod
    def of(cls, services: list[Service], site: Site, lab_keys: dict[str, str] | None = None) -> "FetchPlan":
        needs = merged(service.needs for service in services)
        if len(services) > 1:
            # Nothing is essential, since what one service cannot do without must not cost the others their cards.
            needs, lab_keys = Needs(needs.parts), shared_lab_keys([service.needs for service in services])
        return cls(services, needs, [PATIENT_QUERY, *queries_for(needs, site, lab_keys)], lab_keys)

    def answering(self, hook: str) -> list[Service]:
        return [service for service in self.services if hook in service.hooks]


class Answer(NamedTuple):
    """What one service made of the chart."""

    service: str
    cards: list[Card]
    record: Raw
    comparisons: Sequence[Comparison] = ()
    # The error, if the service's chart could not be read.
    unread: FetchError | None = None


def failed(service: Service, reason: str, cards: list[Card]) -> Answer:
    return Answer(service.id, cards, Raw(json.encode({"model": service.id, "status": "failed", "reason": reason})))


@dataclasses.dataclass
class Answering:
    """The work on one call."""

    request: HookRequest
    drafts: Document | None
    # A client, or the reason why this call may not fetch.
    client: FhirClient | str
    now: datetime
    settings: Settings
    catalog: Catalog

    async def answers(self, plan: FetchPlan) -> tuple[list[Answer], str | None]:
        """Returns each service's answer, and the patient's ward. Raises FetchError if no service has a chart."""
        fetcher, services = await self._fetch(plan), plan.answering(self.request.hook)
        if len(plan.services) == 1:
            answer = await by_size(fetcher.weight, lambda: self._assess(services[0], fetcher.chart()))
            return [answer], fetcher.known_unit()
        chart = await by_size(fetcher.weight, fetcher.chart)
        # A shared search goes as far back as any service reads. One that reads less may still get its results.
        short = [service for service in services if not fetcher.failures.keys().isdisjoint(service.needs.analytes)]
        answers = await by_size(
            fetcher.weight, lambda: [self._assess_guarded(one, chart, plan) for one in services if one not in short]
        )
        if short:
            answers += await asyncio.gather(*(self._answer_alone(service, plan) for service in short))
            if (error := answers[0].unread) and all(answer.unread for answer in answers):
                raise error
        return sorted(answers, key=lambda one: [s.id for s in services].index(one.service)), fetcher.known_unit()

    async def _fetch(self, plan: FetchPlan) -> ChartFetcher:
        request, site, timeout = self.request, self.settings.site, self.settings.fhir.timeout_seconds
        fetcher = ChartFetcher(request.patient, request.prefetch or {}, self.client, site, self.now, timeout)
        if self.drafts:
            selections = request.context.selections if request.hook == "order-select" else None
            await fetcher.add_drafts(self.drafts, selections)
        await fetcher.fetch(plan.queries, wards=plan.needs.parts.get(LOCATIONS))
        return fetcher

    async def _answer_alone(self, service: Service, shared: FetchPlan) -> Answer:
        try:
            fetcher = await self._fetch(own := FetchPlan.of([service], self.settings.site, shared.lab_keys))
        except FetchError as error:
            log.warning("%s: %s", service.id, error)
            return self._not_assessed(service, "the chart could not be read whole")._replace(unread=error)
        return await by_size(fetcher.weight, lambda: self._assess_guarded(service, fetcher.chart(), own))

    def _assess_guarded(self, service: Service, chart: Chart, plan: FetchPlan) -> Answer:
        """Gives a "not assessed" card where a call to this service alone would end in an error."""
        if lacking := sorted(chart.unknown & (service.needs.essential - plan.needs.essential)):
            return self._not_assessed(service, f"the chart's {listing(lacking)} could not be read")
        if of_other_services := chart.unknown & (plan.needs.parts.keys() - service.needs.parts.keys()):
            chart = dataclasses.replace(chart, unknown=chart.unknown - of_other_services)
        try:
            return self._assess(service, chart)
        except Exception as error:  # noqa: BLE001
            failures.log_unexpected(error)
            return self._not_assessed(service, "labcue failed")

    def _not_assessed(self, service: Service, cause: str) -> Answer:
        log.warning("%s: not assessed, as %s", service.id, cause)
        metrics.count_assessment(service.id, "hook", "failed", None)
        return failed(service, cause, [failure_card(service.id, service.title, cause, self.request.by_clinician)])

    def _assess(self, service: Service, chart: Chart) -> Answer:
        assessment = service.assess(service.snapshot(chart, self.now))
        cards = service.cards(assessment, Viewer(self.request.by_clinician, self.request.hook))
        shadow, refusal = self.catalog.shadows.get(service.id), assessment.selected.refusal
        comparisons = compare(service, [assessment], shadow.service, "hook") if shadow else []
        metrics.count_assessment(service.id, "hook", assessment.status, refusal.code if refusal else None)
        outcome = f"{refusal.status} ({refusal.code})" if refusal else "scored"
        log.info("%s: %s, %d set aside, %d cards", service.id, outcome, len(assessment.set_aside), len(cards))
        kept = replace(assessment, set_aside=assessment.set_aside[-MAX_SET_ASIDE:])
        own_record = (record if cards else short_record)(service, kept)
        return Answer(service.id, cards, Raw(json.encode(own_record)), comparisons)

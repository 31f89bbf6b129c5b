"""One CDS service: its entries in discovery, and its answers to a call and to feedback."""

import logging
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

import httpx
from msgspec import Raw, json
from msgspec.structs import replace

from labcue.cds import metrics
from labcue.cds.cards.card import Card, Course
from labcue.cds.cards.select import ORDER_HOOKS, cards_for
from labcue.cds.catalog import Catalog
from labcue.cds.charts.gather import Gathering
from labcue.cds.charts.queries import Query, queries_for
from labcue.cds.database.card_log import Audience, Call, LoggedCard, Override, Reply
from labcue.cds.database.journal import Journal
from labcue.cds.hooks.wire import Feedback, HookRequest, Json, OverrideReason, wire_card
from labcue.cds.output.records import record
from labcue.cds.settings import Service, ServiceId, Settings
from labcue.cds.shadow import Comparison, compare
from labcue.clinical.chart import Chart
from labcue.clinical.populations import FRESH_COUNT
from labcue.connectors.client import FhirClient
from labcue.connectors.credentials import Bearer
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.sizes import by_size
from labcue.errors import FetchError
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle

log = logging.getLogger(__name__)

CHART_HOOKS = ("patient-view", "encounter-start", "encounter-discharge")
# Only kidney care has anything to say about an order.
HOOKS = {"sepsis": CHART_HOOKS, "kidney": CHART_HOOKS + ORDER_HOOKS, "mortality": CHART_HOOKS}
DESCRIPTIONS = {
    "sepsis": "Flags a blood count of the last 24 hours that suggests sepsis, in adults outside the ICU.",
    "kidney": "Stages chronic kidney disease, offers missing care, and flags acute injury and unsafe orders.",
    "mortality": "Prompts a practitioner to talk about goals of care when the risk of death within a year is high.",
}
# In the record of one call: the newest.
MOST_SET_ASIDE = 200
QUIET = timedelta(days=90)
LONGEST_QUIET: dict[str, timedelta] = {Course.ACUTE: timedelta(hours=24), Course.PER_ORDER: timedelta.min}


class HookService:
    def __init__(
        self,
        id: ServiceId,
        catalog: Catalog,
        settings: Settings,
        http: httpx.AsyncClient,
        journal: Journal,
        pages_url: str | None,
    ) -> None:
        self._pages_url = pages_url
        self._id, self._catalog, self._settings, self._http, self._journal = id, catalog, settings, http, journal
        self._own = settings.services.get(id, Service())
        self._queries: dict[str, list[Query]] = {}
        self.hooks = HOOKS.get(id, CHART_HOOKS)

    def discovery(self) -> list[Json]:
        bundle, queries = self._in_use()
        types = ", ".join(dict.fromkeys(kind for query in queries for kind in query.reads))
        entry = {
            "id": self._id,
            "title": bundle.manifest.title,
            "description": DESCRIPTIONS.get(self._id, f"Flags a raised risk of {bundle.manifest.outcome}."),
            "prefetch": {query.key: query.template for query in queries},
            "usageRequirements": f"Send the prefetch whole, or a fhirAuthorization that can read {types}.",
        }
        return [{"hook": hook, **entry} for hook in self.hooks]

    async def call(self, request: HookRequest, drafts: Document | None, client: str, now: datetime) -> Json:
        audience = Audience(self._id, client, request.server, request.patient, request.by_clinician)
        context = {"hookInstance": request.hookInstance, "user": request.user, "encounter": request.context.encounterId}
        call = partial(Call, uuid4(), now, request.hook, audience, context)
        try:
            bundle, gathering = await self._gather(request, drafts, now)
        except FetchError as error:
            self._journal.record(call(_encoded({"model": self._id, "status": "failed", "reason": str(error)}), []))
            raise
        assessment, cards, line, comparisons = await by_size(
            gathering.weight, lambda: self._judge(request, bundle, gathering.built(), now)
        )
        overrides = await self._journal.overrides(audience, now - self._quiet()) if cards else []
        has_page = self._pages_url and request.by_clinician and request.server in self._settings.home_servers
        link = f"{self._pages_url}/patients/{request.patient}" if has_page else None
        logged = []
        for card in cards:
            body = _encoded(wire_card(id := uuid4(), card, request, self._settings.site, now, link))
            logged.append(LoggedCard(id, card.topic, self._state(card, overrides, now), card.course, card.grades, body))
        self._journal.record(call(line, logged, comparisons))

        shown = [card.body for card in logged if card.state == "shown"]
        metrics.count_assessment(self._id, "hook", assessment)
        refusal = assessment.selected.refusal
        outcome = f"{refusal.status} ({refusal.code})" if refusal else "scored"
        log.info("%s: %s, %d set aside, %d cards", self._id, outcome, len(assessment.set_aside), len(shown))
        return {"cards": shown}

    async def feedback(self, items: list[Feedback], client: str, now: datetime) -> Json:
        replies = [Reply(item.card, item.outcome, item.outcomeTimestamp, _detail(item)) for item in items]
        recorded = await self._journal.feedback(self._id, client, replies, now)
        return {"recorded": recorded, "unknown": len(replies) - recorded}

    def _in_use(self) -> tuple[Bundle, list[Query]]:
        bundle = self._catalog.eras[self._id][-1].bundle
        if (key := bundle.manifest.checksum) not in self._queries:
            self._queries[key] = queries_for(bundle.needs, self._settings.site)
        return bundle, self._queries[key]

    async def _gather(self, request: HookRequest, drafts: Document | None, now: datetime) -> tuple[Bundle, Gathering]:
        (bundle, queries), site, timeout = self._in_use(), self._settings.site, self._settings.fhir.timeout_seconds
        gathering = Gathering(request.patient, request.prefetch or {}, self._client(request), site, now, timeout)
        if drafts:
            await gathering.add_drafts(drafts, request.context.selections if request.hook == "order-select" else None)
        await gathering.fetch(queries, wards=FRESH_COUNT if "icu" in bundle.manifest.excluded else None)
        return bundle, gathering

    def _judge(
        self, request: HookRequest, bundle: Bundle, chart: Chart, now: datetime
    ) -> tuple[Assessment, list[Card], Raw, list[Comparison]]:
        site, shadow = self._settings.site, self._catalog.shadows.get(self._id)
        [assessment] = assess([chart], bundle, now, now=now, region=site.kfre_region)
        cards = cards_for(assessment, site.timezone, clinician=request.by_clinician, hook=request.hook)
        comparisons = compare(chart, [assessment], shadow.bundle, "hook") if shadow else []
        line = record(replace(assessment, set_aside=assessment.set_aside[-MOST_SET_ASIDE:]))
        return assessment, cards, _encoded(line), comparisons

    def _state(self, card: Card, overrides: list[Override], now: datetime) -> str:
        if self._own.silent:
            return "silent"
        # From when the card was shown: a late reply says nothing about the patient since.
        recent = [o for o in overrides if o.topic == card.topic and now - o.shown < self._quiet(card.course, o.course)]
        return "quieted" if any(not card.is_worse_than(override.grades) for override in recent) else "shown"

    def _quiet(self, *courses: str) -> timedelta:
        quiet = QUIET if self._own.quiet_hours is None else timedelta(hours=self._own.quiet_hours)
        return min([quiet, *(LONGEST_QUIET[course] for course in courses if course in LONGEST_QUIET)])

    def _client(self, request: HookRequest) -> FhirClient | str:
        """A call fetches only with its own token, and only from a server that the settings name."""
        if not (request.fhirServer and request.fhirAuthorization):
            return "the call has no fhirServer and fhirAuthorization to fetch with"
        if not self._settings.fhir.allows(request.fhirServer):
            return "the call's fhirServer is not in the setting fhir.allowed"
        return FhirClient(self._http, request.fhirServer, Bearer(request.fhirAuthorization.access_token))


def _encoded(value: Json) -> Raw:
    return Raw(json.encode(value))


def _detail(item: Feedback) -> Json:
    override = item.overrideReason or item.overrideReasons or OverrideReason()
    return {
        "suggestions": [suggestion.id for suggestion in item.acceptedSuggestions],
        "reason": override.reason and {"system": override.reason.system, "code": override.reason.code},
        "comment": override.userComment,
    }

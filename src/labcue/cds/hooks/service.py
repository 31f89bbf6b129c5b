"""One CDS service: its entries in discovery, and its answers to a call and to feedback."""

import logging
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple
from uuid import uuid4

import httpx2
from msgspec import Raw, json
from msgspec.structs import replace

from labcue.cds.catalog import Catalog
from labcue.cds.database.card_log import Audience, Call, LoggedCard, Override, Reply
from labcue.cds.database.journal import Journal
from labcue.cds.database.model_log import Comparison
from labcue.cds.hooks.wire import Feedback, HookRequest, OverrideReason, wire_card
from labcue.cds.monitoring import metrics
from labcue.cds.settings import ServiceId, Settings
from labcue.cds.shadow import compare
from labcue.clinical.alerts import is_worse
from labcue.clinical.chart import LOCATIONS, Chart
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.chart_fetcher import ChartFetcher
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.credentials import Bearer
from labcue.connectors.fhir.queries import PATIENT_QUERY, Query, queries_for
from labcue.connectors.sizes import by_size
from labcue.errors import FetchError
from labcue.json_object import Json
from labcue.services.assessment import Assessment
from labcue.services.cards.card import Card, Course
from labcue.services.record import record, short_record
from labcue.services.service import Service, Viewer

log = logging.getLogger(__name__)

# The record of one call keeps at most this many set-aside entries, the newest ones.
MAX_SET_ASIDE = 200
QUIET = timedelta(days=90)
LONGEST_QUIET: dict[str, timedelta] = {Course.ACUTE: timedelta(hours=24), Course.PER_ORDER: timedelta.min}


class PageUrls(NamedTuple):
    """What a card may link to. Each is None if it is not served."""

    worklist: str | None
    launch: str | None


class HookService:
    def __init__(
        self,
        id: ServiceId,
        catalog: Catalog,
        settings: Settings,
        http: httpx2.AsyncClient,
        journal: Journal,
        pages: PageUrls,
    ) -> None:
        self._pages = pages
        self._id, self._catalog, self._settings, self._http, self._journal = id, catalog, settings, http, journal
        self._is_silent, self._quiet_hours = settings.is_silent(id), settings.options_of(id).quiet_hours
        self._queries: tuple[Service, list[Query]] | None = None
        self.hooks = catalog.services[id].hooks

    def discovery(self) -> list[Json]:
        service, queries = self._in_use()
        types = ", ".join(dict.fromkeys(kind for query in queries for kind in query.reads))
        entry = {
            "id": self._id,
            "title": service.title,
            "description": service.description,
            "prefetch": {query.key: query.template for query in queries},
            "usageRequirements": f"Send the prefetch whole, or a fhirAuthorization that can read {types}.",
        }
        # The CDS Hooks sandbox keeps only the last entry of an id, so patient-view comes last.
        return [{"hook": hook, **entry} for hook in reversed(self.hooks)]

    async def call(self, request: HookRequest, drafts: Document | None, client: str, now: datetime) -> Json:
        audience = Audience(self._id, client, request.server, request.patient, request.by_clinician)
        context: Json = {
            "hookInstance": request.hookInstance,
            "user": request.user,
            "encounter": request.context.encounterId,
        }
        context |= {"silent": True} if self._is_silent else {}
        call = partial(Call, uuid4(), now, request.hook, audience, context)
        try:
            service, fetcher = await self._fetch(request, drafts, now)
        except FetchError as error:
            self._record(call(_encoded({"model": self._id, "status": "failed", "reason": str(error)}), []))
            raise
        assessment, cards, line, comparisons = await by_size(
            fetcher.weight, lambda: self._assess(request, service, fetcher.chart(), now)
        )
        overrides = await self._journal.overrides(audience, now - self._quiet()) if cards else []
        links, logged = self._links(request) if cards and request.by_clinician else [], []
        for card in cards:
            body = _encoded(wire_card(id := uuid4(), card, request, self._settings.site, now, links))
            logged.append(LoggedCard(id, card.topic, self._state(card, overrides, now), card.course, card.grades, body))
        context["unit"] = fetcher.known_unit()
        if not cards:
            # It is random, and would be a third of such a call's record.
            del context["hookInstance"]
        self._record(call(line, logged, comparisons))

        shown = [card.body for card in logged if card.state == "shown"]
        refusal = assessment.selected.refusal
        metrics.count_assessment(self._id, "hook", assessment.status, refusal.code if refusal else None)
        outcome = f"{refusal.status} ({refusal.code})" if refusal else "scored"
        log.info("%s: %s, %d set aside, %d cards", self._id, outcome, len(assessment.set_aside), len(shown))
        return {"cards": shown}

    async def feedback(self, items: list[Feedback], client: str, now: datetime) -> Json:
        replies = [Reply(item.card, item.outcome, item.outcomeTimestamp, _detail(item)) for item in items]
        recorded = await self._journal.feedback(self._id, client, replies, now)
        return {"recorded": recorded, "unknown": len(replies) - recorded}

    def _links(self, request: HookRequest) -> list[Json]:
        links, (worklist, launch) = [], self._pages
        if launch:
            links.append({"label": "Trends and reasons", "url": launch, "type": "smart"})
        if worklist and request.server in self._settings.home_servers:
            label = "Open in labcue" if launch else "Trends and reasons"
            links.append({"label": label, "url": f"{worklist}/patients/{request.patient}", "type": "absolute"})
        return links

    def _in_use(self) -> tuple[Service, list[Query]]:
        service = self._catalog.eras[self._id][-1].service
        if self._queries is None or self._queries[0] is not service:
            self._queries = service, [PATIENT_QUERY, *queries_for(service.needs, self._settings.site)]
        return self._queries

    async def _fetch(
        self, request: HookRequest, drafts: Document | None, now: datetime
    ) -> tuple[Service, ChartFetcher]:
        (service, queries), site, timeout = self._in_use(), self._settings.site, self._settings.fhir.timeout_seconds
        fetcher = ChartFetcher(request.patient, request.prefetch or {}, self._client(request), site, now, timeout)
        if drafts:
            await fetcher.add_drafts(drafts, request.context.selections if request.hook == "order-select" else None)
        await fetcher.fetch(queries, wards=service.needs.parts.get(LOCATIONS))
        return service, fetcher

    def _assess(
        self, request: HookRequest, service: Service, chart: Chart, now: datetime
    ) -> tuple[Assessment, list[Card], Raw, list[Comparison]]:
        assessment, shadow = service.assess(service.snapshot(chart, now)), self._catalog.shadows.get(self._id)
        cards = service.cards(assessment, Viewer(request.by_clinician, request.hook))
        comparisons = compare(service, [assessment], shadow.service, "hook") if shadow else []
        kept = replace(assessment, set_aside=assessment.set_aside[-MAX_SET_ASIDE:])
        return assessment, cards, _encoded((record if cards else short_record)(service, kept)), comparisons

    def _record(self, call: Call) -> None:
        if not self._journal.record(call):
            metrics.UNRECORDED.inc()

    def _state(self, card: Card, overrides: list[Override], now: datetime) -> str:
        if self._is_silent:
            return "silent"
        # An override counts from when its card was shown: a late reply says nothing about the patient since.
        recent = [o for o in overrides if o.topic == card.topic and now - o.shown < self._quiet(card.course, o.course)]
        return "quieted" if any(not is_worse(card.grades, override.grades) for override in recent) else "shown"

    def _quiet(self, *courses: str) -> timedelta:
        quiet = QUIET if self._quiet_hours is None else timedelta(hours=self._quiet_hours)
        return min([quiet, *(LONGEST_QUIET[course] for course in courses if course in LONGEST_QUIET)])

    def _client(self, request: HookRequest) -> FhirClient | str:
        """A call fetches only with its own token or none, and only from a server that the settings name."""
        if not request.fhirServer:
            return "the call has no fhirServer to fetch from"
        if not self._settings.fhir.allows(request.fhirServer):
            return "the call's fhirServer is not in the setting fhir.allowed"
        given = request.fhirAuthorization
        return FhirClient(self._http, request.fhirServer, Bearer(given.access_token) if given else None)


def _encoded(value: Json) -> Raw:
    return Raw(json.encode(value))


def _detail(item: Feedback) -> Json:
    override = item.overrideReason or item.overrideReasons or OverrideReason()
    return {
        "suggestions": [suggestion.id for suggestion in item.acceptedSuggestions],
        "reason": override.reason and {"system": override.reason.system, "code": override.reason.code},
        "comment": override.userComment,
    }

"""One CDS service, or `all` of them on one chart: its entries in discovery, and its answers to calls and feedback."""

from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

import httpx2
from msgspec import Raw, json

from labcue.cds.catalog import Catalog
from labcue.cds.database.card_log import Audience, Call, LoggedCard, Override, Reply
from labcue.cds.database.journal import Journal
from labcue.cds.hooks.answers import Answer, Answering, FetchPlan, failed
from labcue.cds.hooks.wire import Feedback, HookRequest, OverrideReason, wire_card
from labcue.cds.monitoring import metrics
from labcue.cds.settings import ServiceId, Settings
from labcue.clinical.alerts import is_worse
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.credentials import Bearer
from labcue.errors import FetchError
from labcue.json_object import Json
from labcue.services.cards.card import Card, Course, most_urgent_first
from labcue.services.registry import ALL

QUIET = timedelta(days=90)
LONGEST_QUIET: dict[str, timedelta] = {
    Course.ACUTE: timedelta(hours=24),
    Course.PER_ORDER: timedelta.min,
    Course.FAILURE: timedelta.min,
}
ALL_DESCRIPTION = "Every card of labcue from one call, most urgent first. Call it in place of its other services."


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
        self._id, self._catalog, self._settings, self._http, self._journal = id, catalog, settings, http, journal
        self._pages = pages
        members = {name: one for name, one in catalog.services.items() if id in (ALL, name)}
        self._silent = {name for name in members if settings.is_silent(name)}
        self._quiet_hours = {name: settings.options_of(name).quiet_hours for name in members}
        self.hooks = tuple(dict.fromkeys(hook for one in members.values() for hook in one.hooks))
        self._last_plan = FetchPlan.of(list(members.values()), settings.site)

    def discovery(self) -> list[Json]:
        """Every hook has the same prefetch, since a client may keep only one entry of an id."""
        entry = self._entry(self._plan())
        # The CDS Hooks sandbox keeps the last, so patient-view comes last.
        return [{"hook": hook, **entry} for hook in reversed(self.hooks)]

    def _entry(self, plan: FetchPlan) -> Json:
        types = ", ".join(dict.fromkeys(kind for query in plan.queries for kind in query.reads))
        own = plan.services[0]
        return {
            "id": self._id,
            "title": "labcue" if self._id == ALL else own.title,
            "description": ALL_DESCRIPTION if self._id == ALL else own.description,
            "prefetch": {query.key: query.template for query in plan.queries},
            "usageRequirements": f"Send the prefetch whole, or a fhirAuthorization that can read {types}.",
        }

    async def call(self, request: HookRequest, drafts: Document | None, client: str, now: datetime) -> Json:
        """Each service's answer is recorded as a call of its own, so that an override holds however it is called."""
        plan, caller = self._plan(), (client, request.server, request.patient, request.by_clinician)
        answering = Answering(request, drafts, self._client(request), now, self._settings, self._catalog)
        try:
            answers, unit = await answering.answers(plan)
        except FetchError as error:
            for service in plan.answering(request.hook):
                context = {"hookInstance": request.hookInstance}
                self._record(request, Audience(service.id, *caller), failed(service, str(error), []), [], context, now)
            raise
        to_show = [card for answer in answers if answer.service not in self._silent for card in answer.cards]
        to_show = most_urgent_first(to_show) if self._id == ALL else to_show
        shown: dict[int, Raw] = {}
        for answer in answers:
            audience, is_silent = Audience(answer.service, *caller), answer.service in self._silent
            cards = [card for card in answer.cards if is_silent or any(card is other for other in to_show)]
            logged = await self._logged(cards, request, audience, now) if cards else []
            for card, entry in zip(cards, logged, strict=True):
                if entry.state == "shown":
                    shown[to_show.index(card)] = entry.body
            # The instance is random, and would be a third of the record of a call without a card.
            instance = {"hookInstance": request.hookInstance} if logged else {}
            self._record(request, audience, answer, logged, instance | {"unit": unit}, now)
        return {"cards": [shown[place] for place in sorted(shown)]}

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

    def _plan(self) -> FetchPlan:
        """It is made anew when a promotion has changed a service."""
        services = [self._catalog.eras[one.id][-1].service for one in self._last_plan.services]
        if self._last_plan.services != services:
            self._last_plan = FetchPlan.of(services, self._settings.site)
        return self._last_plan

    async def _logged(
        self, cards: list[Card], request: HookRequest, audience: Audience, now: datetime
    ) -> list[LoggedCard]:
        """Returns each card as it is sent, and whether it is shown, quieted or silent."""
        overrides = await self._journal.overrides(audience, now - self._quiet(audience.service))
        links, logged = self._links(request) if request.by_clinician else [], []
        for card in cards:
            body = Raw(json.encode(wire_card(uuid := uuid4(), card, request, self._settings.site, now, links)))
            state = self._state(audience.service, card, overrides, now)
            logged.append(LoggedCard(uuid, card.topic, state, card.course, card.grades, body))
        return logged

    def _record(
        self,
        request: HookRequest,
        audience: Audience,
        answer: Answer,
        cards: list[LoggedCard],
        extra: Json,
        now: datetime,
    ) -> None:
        context: Json = {"user": request.user, "encounter": request.context.encounterId}
        context |= extra | ({"silent": True} if audience.service in self._silent else {})
        call = Call(uuid4(), now, request.hook, audience, context, answer.record, cards, answer.comparisons)
        if not self._journal.record(call):
            metrics.UNRECORDED.inc()

    def _state(self, service: str, card: Card, overrides: list[Override], now: datetime) -> str:
        if service in self._silent:
            return "silent"
        # An override counts from when its card was shown: a late reply says nothing about the patient since.
        recent = [
            o
            for o in overrides
            if o.topic == card.topic and now - o.shown < self._quiet(service, card.course, o.course)
        ]
        return "quieted" if any(not is_worse(card.grades, override.grades) for override in recent) else "shown"

    def _quiet(self, service: str, *courses: str) -> timedelta:
        quiet = QUIET if (hours := self._quiet_hours[service]) is None else timedelta(hours=hours)
        return min([quiet, *(LONGEST_QUIET[course] for course in courses if course in LONGEST_QUIET)])

    def _client(self, request: HookRequest) -> FhirClient | str:
        """A call fetches only with its own token or none, and only from a server that the settings name."""
        if not request.fhirServer:
            return "the call has no fhirServer to fetch from"
        if not self._settings.fhir.allows(request.fhirServer):
            return "the call's fhirServer is not in the setting fhir.allowed"
        given = request.fhirAuthorization
        return FhirClient(self._http, request.fhirServer, Bearer(given.access_token) if given else None)


def _detail(item: Feedback) -> Json:
    override = item.overrideReason or item.overrideReasons or OverrideReason()
    return {
        "suggestions": [suggestion.id for suggestion in item.acceptedSuggestions],
        "reason": override.reason and {"system": override.reason.system, "code": override.reason.code},
        "comment": override.userComment,
    }

"""One CDS service, or `all` of them on one chart: its entries in discovery, and its answers to calls and feedback."""

import dataclasses
import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

import httpx2
from msgspec import Raw, json
from msgspec.structs import replace

from labcue.cds import failures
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
from labcue.clinical.needs import Needs, merged
from labcue.connectors.fhir.bundles import Document
from labcue.connectors.fhir.chart_fetcher import ChartFetcher
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.credentials import Bearer
from labcue.connectors.fhir.queries import PATIENT_QUERY, Query, queries_for
from labcue.connectors.sizes import by_size
from labcue.errors import FetchError
from labcue.json_object import Json
from labcue.services.cards.card import Card, Course, most_urgent_first
from labcue.services.cards.not_assessed import failure_card
from labcue.services.cards.wording import listing
from labcue.services.record import record, short_record
from labcue.services.registry import ALL
from labcue.services.service import Service, Viewer

log = logging.getLogger(__name__)

# The record of one call keeps at most this many set-aside entries, the newest ones.
MAX_SET_ASIDE = 200
QUIET = timedelta(days=90)
LONGEST_QUIET: dict[str, timedelta] = {Course.ACUTE: timedelta(hours=24), Course.PER_ORDER: timedelta.min}
ALL_DESCRIPTION = "Every card of labcue from one call, most urgent first. Call it in place of its other services."


class PageUrls(NamedTuple):
    """What a card may link to. Each is None if it is not served."""

    worklist: str | None
    launch: str | None


class _Reading(NamedTuple):
    """The services as they are now in use, and what is fetched for them."""

    services: list[Service]
    needs: Needs
    queries: list[Query]

    def answering(self, hook: str) -> list[Service]:
        return [service for service in self.services if hook in service.hooks]


class _Answer(NamedTuple):
    """What one service made of the chart."""

    id: str
    cards: list[Card]
    record: Raw
    comparisons: Sequence[Comparison] = ()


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
        self._pages, members = pages, {name: one for name, one in catalog.services.items() if id in (ALL, name)}
        self._silent = {name for name in members if settings.is_silent(name)}
        self._quiet_hours = {name: settings.options_of(name).quiet_hours for name in members}
        self.hooks = tuple(dict.fromkeys(hook for one in members.values() for hook in one.hooks))
        self._members, self._last_reading = list(members), _Reading([], Needs(), [])

    def discovery(self) -> list[Json]:
        """Every hook has the same prefetch, since a client may keep only one entry of an id."""
        entry = self._entry(self._reading())
        # The CDS Hooks sandbox keeps the last, so patient-view comes last.
        return [{"hook": hook, **entry} for hook in reversed(self.hooks)]

    def _entry(self, reading: _Reading) -> Json:
        types, own = (
            ", ".join(dict.fromkeys(kind for query in reading.queries for kind in query.reads)),
            reading.services[0],
        )
        return {
            "id": self._id,
            "title": "labcue" if self._id == ALL else own.title,
            "description": ALL_DESCRIPTION if self._id == ALL else own.description,
            "prefetch": {query.key: query.template for query in reading.queries},
            "usageRequirements": f"Send the prefetch whole, or a fhirAuthorization that can read {types}.",
        }

    async def call(self, request: HookRequest, drafts: Document | None, client: str, now: datetime) -> Json:
        """Each service's answer is recorded as a call of its own, so that an override holds however it is called."""
        reading, who = self._reading(), (client, request.server, request.patient, request.by_clinician)
        context: Json = {"user": request.user, "encounter": request.context.encounterId}

        def write(answer: _Answer, logged: list[LoggedCard]) -> None:
            # The instance is random, and would be a third of the record of a call without a card.
            own = ({"hookInstance": request.hookInstance} if logged or "unit" not in context else {}) | context
            own |= {"silent": True} if answer.id in self._silent else {}
            self._record(
                Call(
                    uuid4(),
                    now,
                    request.hook,
                    Audience(answer.id, *who),
                    own,
                    answer.record,
                    logged,
                    answer.comparisons,
                )
            )

        try:
            fetcher = await self._fetch(reading, request, drafts, now)
        except FetchError as error:
            for service in reading.answering(request.hook):
                write(_failed(service, str(error), []), [])
            raise
        answers = await by_size(fetcher.weight, lambda: self._answers(reading, request, fetcher.chart(), now))
        context["unit"] = fetcher.known_unit()
        heard = [card for answer in answers if answer.id not in self._silent for card in answer.cards]
        places = {id(card): n for n, card in enumerate(most_urgent_first(heard) if self._id == ALL else heard)}
        links, shown = (
            self._links(request) if request.by_clinician and any(a.cards for a in answers) else [],
            dict[int, Raw](),
        )
        for answer in answers:
            cards, logged = [card for card in answer.cards if id(card) in places or answer.id in self._silent], []
            overrides = (
                await self._journal.overrides(Audience(answer.id, *who), now - self._quiet(answer.id)) if cards else []
            )
            for card in cards:
                body = _encoded(wire_card(uuid := uuid4(), card, request, self._settings.site, now, links))
                state = self._state(answer.id, card, overrides, now)
                logged.append(LoggedCard(uuid, card.topic, state, card.course, card.grades, body))
                shown |= {places[id(card)]: body} if state == "shown" else {}
            write(answer, logged)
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

    def _reading(self) -> _Reading:
        services = [self._catalog.eras[name][-1].service for name in self._members]
        if self._last_reading.services != services:
            needs = merged(service.needs for service in services)
            if len(services) > 1:
                # A section that only one service cannot do without must not cost the others their cards.
                needs = Needs(needs.parts, needs.essential.intersection(needs.analytes))
            queries = queries_for(needs, self._settings.site, by_history=len(services) > 1)
            self._last_reading = _Reading(services, needs, [PATIENT_QUERY, *queries])
        return self._last_reading

    async def _fetch(
        self, reading: _Reading, request: HookRequest, drafts: Document | None, now: datetime
    ) -> ChartFetcher:
        site, timeout = self._settings.site, self._settings.fhir.timeout_seconds
        fetcher = ChartFetcher(request.patient, request.prefetch or {}, self._client(request), site, now, timeout)
        if drafts:
            await fetcher.add_drafts(drafts, request.context.selections if request.hook == "order-select" else None)
        await fetcher.fetch(reading.queries, wards=reading.needs.parts.get(LOCATIONS))
        return fetcher

    def _answers(self, reading: _Reading, request: HookRequest, chart: Chart, now: datetime) -> list[_Answer]:
        if len(reading.services) == 1:
            return [self._assess(request, reading.services[0], chart, now)]
        return [
            self._assess_beside_others(reading, request, service, chart, now)
            for service in reading.answering(request.hook)
        ]

    def _assess_beside_others(
        self, reading: _Reading, request: HookRequest, service: Service, chart: Chart, now: datetime
    ) -> _Answer:
        """What would be an error by itself is a card here. A part that only another service reads is not unknown."""
        if lacking := sorted(chart.unknown & (service.needs.essential - reading.needs.essential)):
            cause = f"the chart's {listing(lacking)} could not be read"
        else:
            own = frozenset(p for p in chart.unknown if p in service.needs.parts or p not in reading.needs.parts)
            try:
                return self._assess(
                    request, service, chart if own == chart.unknown else dataclasses.replace(chart, unknown=own), now
                )
            except Exception as error:  # noqa: BLE001
                failures.log_unexpected(error)
                cause = "labcue failed"
        log.warning("%s: not assessed, as %s", service.id, cause)
        # Some services are for practitioners alone, so nobody else is told their titles.
        title = service.title if request.by_clinician else "A part of the chart"
        return _failed(
            service, cause, [failure_card(service.id, title, cause)] if request.by_clinician or service.rules else []
        )

    def _assess(self, request: HookRequest, service: Service, chart: Chart, now: datetime) -> _Answer:
        assessment, shadow = service.assess(service.snapshot(chart, now)), self._catalog.shadows.get(service.id)
        cards, refusal = (
            service.cards(assessment, Viewer(request.by_clinician, request.hook)),
            assessment.selected.refusal,
        )
        comparisons = compare(service, [assessment], shadow.service, "hook") if shadow else []
        kept = replace(assessment, set_aside=assessment.set_aside[-MAX_SET_ASIDE:])
        metrics.count_assessment(service.id, "hook", assessment.status, refusal.code if refusal else None)
        outcome = f"{refusal.status} ({refusal.code})" if refusal else "scored"
        log.info("%s: %s, %d set aside, %d cards", service.id, outcome, len(assessment.set_aside), len(cards))
        return _Answer(service.id, cards, _encoded((record if cards else short_record)(service, kept)), comparisons)

    def _record(self, call: Call) -> None:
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


def _failed(service: Service, reason: str, cards: list[Card]) -> _Answer:
    return _Answer(service.id, cards, _encoded({"model": service.id, "status": "failed", "reason": reason}))


def _encoded(value: Json) -> Raw:
    return Raw(json.encode(value))


def _detail(item: Feedback) -> Json:
    override = item.overrideReason or item.overrideReasons or OverrideReason()
    return {
        "suggestions": [suggestion.id for suggestion in item.acceptedSuggestions],
        "reason": override.reason and {"system": override.reason.system, "code": override.reason.code},
        "comment": override.userComment,
    }

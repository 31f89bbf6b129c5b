"""The patient's page: what the database holds on them, and their chart as it is now."""

import asyncio
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

from fastapi import HTTPException, Request, Response
from sqlalchemy import Connection

from labcue.cds.database import alert_log, card_log, feed_log, list_log
from labcue.cds.database.schema import alerts
from labcue.cds.pages import chart_view
from labcue.cds.pages.sessions import Session, Visitor
from labcue.cds.pages.views import Views
from labcue.cds.source import chart_source, fhir_source
from labcue.connectors.chart_source import ChartSource
from labcue.connectors.fhir.client import FhirClient, Limits
from labcue.connectors.fhir.credentials import Bearer
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.connectors.fhir.source import FhirSource
from labcue.errors import FetchError, InputError
from labcue.json_object import Json

# Someone is waiting for the page.
ATTEMPTS, SECONDS = 2, 20
MOST_ALERTS = 100


class Stored(NamedTuple):
    # None for a patient whom the watcher never saw.
    label: Json | None
    alerts: list[Json]
    replies: list[Json]
    last_opening: list[Json]
    is_watched: bool


class PatientPage:
    def __init__(self, views: Views) -> None:
        self._views, self._settings = views, views.settings

    async def show(self, request: Request, visitor: Visitor, id: str) -> Response:
        session, settings = visitor.session, self._settings
        # Another server's patient may have the id of one of ours.
        is_ours = PATIENT_ID.fullmatch(id) and (session.server is None or session.server in settings.home_servers)
        stored = await self._views.read(lambda db: self._stored(db, id)) if is_ours else Stored(None, [], [], [], False)
        # With labcue's own credentials, the page must not be a way into every chart.
        if not (session.patient or stored.label is not None or stored.last_opening):
            raise HTTPException(404, "labcue has not assessed this patient. That rules nothing out.")
        services = [service for name, service in self._views.catalog.services.items() if not settings.is_silent(name)]
        view, label, error = None, stored.label or {}, None
        if source := self._source_for(session):
            try:
                async with asyncio.timeout(SECONDS):
                    fetched = await source.reader(id).read(chart_view.needs_of(services))
                view = await asyncio.to_thread(chart_view.of_chart, fetched, services, stored.alerts)
                label = label | fetched.label
                # So that the lists show a move as soon as this page does.
                if not session.patient and stored.label not in (None, label):
                    await self._views.store.run(lambda db: feed_log.update_label(db, id, fetched.label))
            except (FetchError, InputError, TimeoutError) as failure:
                if session.patient and isinstance(failure, FetchError) and failure.status in (401, 403):
                    await self._views.sessions.end(visitor)
                    raise HTTPException(401, f"The EHR does not let you read this chart: {failure}.") from None
                error = str(failure) or f"the server took more than {SECONDS} seconds"
        # Where a watcher runs, an earlier call may be older than the alerts beside it.
        if view is None and stored.last_opening and not (session.patient or (stored.is_watched and source)):
            view, error = chart_view.of_calls(stored.last_opening, services), None
        values = {"patient": id, "label": label, "alerts": stored.alerts, "replies": [*map(_in_words, stored.replies)]}
        return await self._views.show(request, visitor, "patient", [id], **values, view=view, error=error)

    def _stored(self, connection: Connection, id: str) -> Stored:
        row, servers = feed_log.find_patient(connection, id), self._settings.home_servers
        query = list_log.alerts_where(self._views.urgency, alerts.c.patient == id, by_urgency=False).limit(MOST_ALERTS)
        found = [alert._asdict() for alert in connection.execute(query)]
        return Stored(
            row and (row.label or {}),
            alert_log.with_history(connection, found, alerts.c.patient == id),
            card_log.newest_replies(connection, id, servers),
            card_log.last_opening(connection, id, servers),
            feed_log.state(connection).polled is not None,
        )

    def _source_for(self, session: Session) -> ChartSource | None:
        if not (session.server and session.token):
            return self._own_source
        client = FhirClient(self._views.http, session.server, Bearer(session.token), limits=Limits(ATTEMPTS))
        server = FhirSource(client, self._settings.site, self._views.clock, timedelta(0), None)
        if session.server != self._settings.fhir.url:
            return server
        return chart_source(self._settings, server, self._views.store, self._views.clock, role="launch")

    @cached_property
    def _own_source(self) -> ChartSource | None:
        views = self._views
        server = fhir_source(self._settings, views.http, views.clock, ATTEMPTS)
        return chart_source(self._settings, server, views.store, views.clock, role="page")


def _in_words(reply: Json) -> Json:
    card, detail = reply["body"], reply["detail"]
    code = (detail["reason"] or {}).get("code")
    reasons = [reason["display"] for reason in card.get("overrideReasons", []) if reason["code"] == code]
    orders = [offer["label"] for offer in card.get("suggestions", []) if offer["uuid"] in detail["suggestions"]]
    return {
        "summary": card["summary"],
        "event": reply["outcome"],
        "time": reply["time"],
        "name": reply["context"]["user"],
        "reason": ", ".join([*reasons, *orders]) or code,
        "comment": detail["comment"],
    }

"""What all routes share, and how a page is sent: never before it is in the audit trail."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy import ColumnElement, Connection

from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log, list_log, session_log
from labcue.cds.database.store import Store
from labcue.cds.monitoring.status import feed_status
from labcue.cds.pages.answers import DISMISSALS
from labcue.cds.pages.rendering import templates
from labcue.cds.pages.sessions import SECONDS, Sessions, Visitor, is_refresh
from labcue.cds.settings import Settings

T = TypeVar("T")

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors {}"
)
HEADERS = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}
# A session remembers so many of the patients that it was shown.
MARKS = 1000


class Elsewhere(Exception):
    """Ends a request with a redirect."""

    def __init__(self, response: Response) -> None:
        self.response = response


@dataclass
class Views:
    settings: Settings
    catalog: Catalog
    store: Store
    http: httpx2.AsyncClient
    clock: Callable[[], datetime]
    url: str

    def __post_init__(self) -> None:
        own = self.settings.pages
        # A session that the printed token opened must not outlive the change to a provider.
        secret = f"{own.secret and own.secret.get_secret_value()} {own.oidc and own.oidc.issuer}"
        self.sessions = Sessions(self.url, secret, timedelta(minutes=own.idle_minutes), self.store, self.clock)
        self._templates = templates("labcue.cds.pages", self.settings.site.timezone or UTC)
        self._templates.globals |= {"root": urlsplit(self.url).path, "dismissals": DISMISSALS}

    @property
    def urgency(self) -> ColumnElement[int]:
        return list_log.urgency({id: service.rules for id, service in self.catalog.services.items()})

    async def read(self, work: Callable[[Connection], T]) -> T:
        """A page reads in a transaction of its own, which holds up no writer."""
        return await self.store.run(work, reads=True, seconds=SECONDS)

    async def show(
        self, request: Request, visitor: Visitor, name: str, patients: Collection[str], **values: Any
    ) -> Response:
        """Of a refresh, only those patients are audited whom the session has not lately been shown."""
        now, session, earlier = self.clock(), visitor.session, (visitor.viewed or "").split()
        marks = {hashlib.sha256(f"{name} {id}".encode()).hexdigest()[:12]: id for id in patients}
        new = [marks[mark] for mark in marks.keys() - earlier] if is_refresh(request) else marks.values()

        def audit(connection: Connection) -> None:
            detail = session.who | session.scope | {"patients": sorted(new)}
            alert_log.add_audit(connection, now, f"view-{name}", **detail)
            session_log.change(
                connection, visitor.digest, viewed=" ".join([*dict.fromkeys([*marks, *earlier])][:MARKS])
            )

        if new or not is_refresh(request):
            await self.store.run(audit, seconds=SECONDS)
        feed = await self.read(lambda db: feed_status(db, self.catalog, now))
        here = f"{request.url.path}?{request.url.remove_query_params('stale').query}"
        shared = {"session": session, "feed": feed, "here": here, "is_stale": "stale" in request.query_params}
        return self.render(name, 200, may_be_framed=bool(session.patient), **shared, **values)

    def render(self, name: str, status: int = 200, *, may_be_framed: bool = False, **values: Any) -> Response:
        smart = self.settings.pages.smart
        framers = " ".join(smart.frame_ancestors if smart and may_be_framed else []) or "'none'"
        context = {"session": None, "feed": None, "now": self.clock(), "page": name} | values
        page = self._templates.get_template(f"{name}.html").render(context)
        return HTMLResponse(page, status, HEADERS | {"Content-Security-Policy": POLICY.format(framers)})

    def redirect(self, where: str) -> Response:
        """`where` is a path of the pages, or a provider's URL."""
        return RedirectResponse(self.url + where if where.startswith("/") else where, 303, HEADERS)

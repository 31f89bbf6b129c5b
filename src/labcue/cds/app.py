"""Building the HTTP app from its parts: the hooks, a watcher, the pages and the probes."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import datetime

import httpx2
from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware
from starlette.routing import Router
from starlette.types import ASGIApp

from labcue.cds.catalog import Catalog
from labcue.cds.database.journal import Journal
from labcue.cds.database.store import Store
from labcue.cds.health import health_routes
from labcue.cds.hooks.routes import hook_routes
from labcue.cds.hooks.service import PageUrls
from labcue.cds.pages.app import pages_app
from labcue.cds.settings import Settings
from labcue.cds.source import site_client
from labcue.connectors.drugs.dictionary import dictionary


def create_app(
    settings: Settings,
    catalog: Catalog,
    *,
    public_url: str,
    clock: Callable[[], datetime],
    transport: httpx2.AsyncBaseTransport | None = None,
    hooks: bool = True,
    watches: bool = False,
    token: str | None = None,
    hl7_socket: socket.socket | None = None,
) -> ASGIApp:
    """The app serves pages only if there is a way to sign in: a provider or an EHR in the settings, or a `token`."""
    http, store = site_client(settings, transport), Store(settings.database)
    url = settings.pages.url or public_url
    pages = PageUrls(url if settings.pages.oidc or token else None, f"{url}/launch" if settings.pages.smart else None)
    journal = Journal(settings.database, clock) if hooks else None
    watcher = None
    if watches:
        from labcue.cds.watch.watcher import Watcher

        watcher = Watcher(settings, catalog, http, clock, pages.worklist)

    writers = [part for part in (journal, watcher) if part]

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.callback(store.close, wait=False)
            # It takes half a second, which the first call with a drug would otherwise wait for.
            await asyncio.to_thread(dictionary)
            await stack.enter_async_context(http)
            await stack.enter_async_context(catalog.following(store))
            if journal:
                await stack.enter_async_context(journal.running())
            if watcher:
                await stack.enter_async_context(watcher.running(hl7_socket))
            yield

    rest = FastAPI(openapi_url=None, redirect_slashes=False)
    rest.include_router(
        health_routes(settings, store, catalog, clock, lambda: any(part.is_down for part in writers), watches=watches)
    )
    if any(pages):
        rest.mount("/", pages_app(settings, catalog, store, http, clock, url, token))
    # The hook routes sit in front of FastAPI, so that a call does not pay for its middleware.
    routes = hook_routes(settings, catalog, http, journal, clock, public_url, pages) if journal else []
    app = Router(routes, redirect_slashes=False, default=rest, lifespan=lifespan)
    if origins := settings.server.cors_origins:
        return CORSMiddleware(
            app, allow_origins=origins, allow_methods=["GET", "POST"], allow_headers=["Authorization"]
        )
    return app

"""The endpoints of CDS Hooks. No error body or log line quotes a request."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Any

import httpx2
import msgspec
from fastapi import HTTPException, Request, Response
from starlette.routing import Route

from labcue.cds import failures
from labcue.cds.catalog import Catalog
from labcue.cds.database.journal import Journal
from labcue.cds.hooks import bodies
from labcue.cds.hooks.service import HookService, PageUrls
from labcue.cds.hooks.trust import Trust, Untrusted
from labcue.cds.hooks.wire import FeedbackRequest
from labcue.cds.key_sets import KeysUnavailable
from labcue.cds.monitoring import metrics
from labcue.cds.settings import Settings
from labcue.connectors.sizes import by_size
from labcue.errors import DatabaseError, FetchError, InputError, TooLarge
from labcue.services.registry import ALL

log = logging.getLogger(__name__)

# The time allowed for a call once its body has arrived, in addition to its FHIR fetches.
WORK_SECONDS = 10


def hook_routes(
    settings: Settings,
    catalog: Catalog,
    http: httpx2.AsyncClient,
    journal: Journal,
    clock: Callable[[], datetime],
    public_url: str,
    pages: PageUrls,
) -> list[Route]:
    trust = Trust(settings.trust, http, journal.tokens, clock)
    services = {id: HookService(id, catalog, settings, http, journal, pages) for id in (*catalog.services, ALL)}
    listed = [service for id, service in services.items() if (id == ALL) is settings.server.lists_all]

    async def list_services(request: Request) -> dict[str, Any]:
        await trust.check(request.headers.get("Authorization", ""), f"{public_url}/cds-services")
        return {"services": [entry for service in listed for entry in service.discovery()]}

    async def admit(request: Request, path: str = "") -> tuple[HookService, str]:
        id = request.path_params["id"]
        client = await trust.check(request.headers.get("Authorization", ""), f"{public_url}/cds-services/{id}{path}")
        if id not in services:
            raise HTTPException(404, f"no such service; there are {', '.join(services)}")
        return services[id], client

    async def call_service(request: Request) -> dict[str, Any]:
        service, client = await admit(request)
        body = await bodies.read(request)
        async with asyncio.timeout(settings.fhir.timeout_seconds + WORK_SECONDS):
            call, drafts = await by_size(len(body), lambda: bodies.call(body, service.hooks))
            return await service.call(call, drafts, client, clock())

    async def take_feedback(request: Request) -> dict[str, Any]:
        service, client = await admit(request, "/feedback")
        body = await bodies.read(request)
        async with asyncio.timeout(WORK_SECONDS):
            feedback = (await by_size(len(body), lambda: bodies.parse(body, FeedbackRequest))).feedback
            return await service.feedback(feedback, client, clock())

    return [
        Route("/cds-services/{id}", partial(_respond, call_service), methods=["POST"]),
        Route("/cds-services/{id}/feedback", partial(_respond, take_feedback), methods=["POST"]),
        Route("/cds-services", partial(_respond, list_services), methods=["GET"]),
    ]


async def _respond(endpoint: Callable[[Request], Awaitable[dict[str, Any]]], request: Request) -> Response:
    start, response = time.perf_counter(), await _answer(endpoint(request))
    metrics.REQUESTS.labels(response.status_code).observe(time.perf_counter() - start)
    return response


async def _answer(work: Awaitable[dict[str, Any]]) -> Response:
    try:
        return _json(200, await work)
    except Untrusted as error:
        log.warning("401: %s", error)
        return Response(status_code=401, headers={"WWW-Authenticate": "Bearer"})
    except HTTPException as error:
        status, detail = error.status_code, error.detail
    except TooLarge as error:
        status, detail = 413, str(error)
    except (InputError, UnicodeDecodeError, RecursionError):
        status, detail = 400, "the prefetch is not UTF-8, is nested too deeply, or holds two versions of the patient"
    except FetchError as error:
        status, detail = 412, str(error)
    except KeysUnavailable as error:
        status, detail = 503, str(error)
    except TimeoutError:
        status, detail = 503, "the call took too long, and was given up"
    except DatabaseError:
        status, detail = 503, "the database is down, and the feedback was not recorded"
    except Exception as error:  # noqa: BLE001
        failures.log_unexpected(error)
        status, detail = 500, "labcue failed, and the patient was not assessed"
    log.warning("%d: %s", status, detail)
    return _json(status, {"detail": detail})


def _json(status: int, body: dict[str, Any]) -> Response:
    return Response(msgspec.json.encode(body), status, {"Cache-Control": "no-store"}, "application/json")

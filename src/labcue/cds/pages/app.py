"""The pages' app: its routes, and a page for each way to fail."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from uuid import UUID

import httpx2
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from labcue.cds import failures
from labcue.cds.catalog import Catalog
from labcue.cds.database import alert_log
from labcue.cds.database.schema import alerts
from labcue.cds.database.store import Store
from labcue.cds.pages import answers
from labcue.cds.pages.forms import read_form
from labcue.cds.pages.launch import launch_routes, launched
from labcue.cds.pages.lists import list_routes
from labcue.cds.pages.patient import PatientPage
from labcue.cds.pages.provider import SignInError
from labcue.cds.pages.sessions import SECONDS, Session
from labcue.cds.pages.sign_in import SignIn
from labcue.cds.pages.views import Elsewhere, Views
from labcue.cds.settings import Settings
from labcue.errors import DatabaseError


def pages_app(
    settings: Settings,
    catalog: Catalog,
    store: Store,
    http: httpx2.AsyncClient,
    clock: Callable[[], datetime],
    url: str,
    token: str | None,
) -> FastAPI:
    views = Views(settings, catalog, store, http, clock, url)
    sign_in, patient_page = SignIn(views, token), PatientPage(views)
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(sign_in.routes())
    app.include_router(list_routes(views, sign_in))
    if settings.pages.smart:
        app.include_router(launch_routes(views, settings.pages.smart))
    app.mount("/static", StaticFiles(packages=[("labcue.cds.pages", "static")]))

    async def answer(request: Request, session: Session, id: UUID) -> Response:
        form = await read_form(request, session)
        is_taken = await store.run(lambda db: answers.answer(db, id, form, session, clock()), seconds=SECONDS)
        back = form["back"] if form.get("back", "").startswith("/") else "/?"
        return views.redirect(f"{back}{'' if is_taken else '&stale=1'}#a-{id}")

    @app.get("/patients/{id}")
    async def patient(request: Request, id: str) -> Response:
        return await patient_page.show(request, await sign_in.visitor(request), id)

    @app.get("/launched/{key}")
    async def launched_patient(request: Request, key: str) -> Response:
        visitor = await launched(views, request, key)
        return await patient_page.show(request, visitor, visitor.session.patient or "")

    @app.get("/alerts/{id}")
    async def alert(request: Request, id: UUID) -> Response:
        """Notifications link here, because their URL must not name a patient."""
        await sign_in.visitor(request)
        if not (found := await views.read(lambda db: alert_log.listed(db, alerts.c.id == id))):
            raise HTTPException(404, "There is no such alert.")
        return views.redirect(f"/patients/{found[0]['patient']}")

    @app.post("/alerts/{id}")
    async def answer_of_staff(request: Request, id: UUID) -> Response:
        return await answer(request, (await sign_in.visitor(request)).session, id)

    @app.post("/launched/{key}/alerts/{id}")
    async def answer_in_launch(request: Request, key: str, id: UUID) -> Response:
        session = (await launched(views, request, key)).session
        if session.server not in settings.home_servers:
            raise HTTPException(404, "This patient has no such alert.")
        return await answer(request, session, id)

    _show_failures(app, views)
    return app


def _show_failures(app: FastAPI, views: Views) -> None:
    def message(request: Request, status: int, sentence: str) -> Response:
        is_launch = request.url.path.startswith("/launch")
        can_sign_in = status == 401 and views.settings.pages.oidc and not is_launch
        values = {
            "message": sentence,
            "can_sign_in": can_sign_in,
            "retries": status in (500, 503) and request.method == "GET",
        }
        return views.render("message", status, may_be_framed=is_launch, **values)

    @app.exception_handler(Elsewhere)
    def elsewhere(_: Request, error: Elsewhere) -> Response:
        return error.response

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return message(request, error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, _: RequestValidationError) -> Response:
        return message(request, 404, "There is no such page.")

    @app.exception_handler(SignInError)
    def provider_failed(request: Request, error: SignInError) -> Response:
        return message(request, 502, str(error))

    @app.exception_handler(DatabaseError)
    def down(request: Request, _: DatabaseError) -> Response:
        return message(request, 503, "The database is down. No alert can be shown, and none is being raised.")

    @app.middleware("http")
    async def unforeseen(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        try:
            return await call_next(request)
        except Exception as error:  # noqa: BLE001
            return message(request, 500, f"{failures.log_unexpected(error)}. There may be alerts that you cannot see.")

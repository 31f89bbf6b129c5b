"""The demo's chart page, on which a suggestion can be accepted and a card overridden."""

from collections.abc import Callable
from datetime import UTC
from typing import Any, Literal, NamedTuple

import httpx2
from fastapi import APIRouter, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from labcue.cds.pages.rendering import templates
from labcue.cli.demo.ehr import Ehr
from labcue.cli.demo.patients import DRAWS_TO_SEND, PATIENTS
from labcue.json_object import Json

_TEMPLATES = templates("labcue.cli.demo", UTC)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
}

NOTICES = {
    "accepted": "The order is now in the chart, so labcue no longer suggests it.",
    "overridden": "The card is quiet for this patient, unless things get worse. Restart the demo to see it again.",
    "send": "The lab has sent it. If it calls for an alert, that is on the worklist in a few seconds.",
    "hl7": "The lab has sent it as HL7 v2. The EHR does not have it, and yet it is on the worklist.",
    "retract": "The lab has retracted what it sent. labcue now judges the chart without it.",
    "failed": "The service did not take your answer. Nothing has changed.",
}
DRAFTS = ("Ibuprofen 400 mg", "Gabapentin 300 mg")


def _no_such_page(_: Request, error: Exception) -> HTMLResponse:
    text = '<!doctype html><title>labcue demo</title><p>That page or card is not here. <a href="/">Open a chart</a>.'
    return HTMLResponse(text, getattr(error, "status_code", 404), _HEADERS)


ERROR_PAGES: dict[Any, Any] = dict.fromkeys([HTTPException, RequestValidationError], _no_such_page)


class ShownCard(NamedTuple):
    patient: str
    service: str
    card: Json


def page_routes(ehr: Ehr) -> APIRouter:
    router = APIRouter()
    # Cards are keyed by uuid, which another website cannot guess, and so cannot forge an answer to.
    shown: dict[str, ShownCard] = {}

    @router.get("/")
    def chart(patient: str = PATIENTS[0].id, done: str = "", draft: str = "") -> HTMLResponse:
        if (sample := next((sample for sample in PATIENTS if sample.id == patient), None)) is None:
            raise HTTPException(404, "no such sample patient")
        draft = draft if draft in DRAFTS else ""
        try:
            answers = ehr.open_chart(sample.id, draft)
            shown.update(
                {c["uuid"]: ShownCard(sample.id, service, c) for service, cards in answers.items() for c in cards}
            )
        except httpx2.HTTPError:
            answers = None
        own = [r for r in ehr.resources() if r.get("subject", {}).get("reference") == f"Patient/{sample.id}"]
        results = [r for r in own if r["resourceType"] == "Observation" and r["status"] == "final"]
        page = _TEMPLATES.get_template("chart.html").render(
            patients=PATIENTS,
            patient=sample,
            results=sorted(results, key=lambda result: result["effectiveDateTime"], reverse=True),
            orders=[resource for resource in own if resource in ehr.orders],
            draws=DRAWS_TO_SEND,
            messages=ehr.messages.get(sample.id, ()),
            has_sent=any(result in ehr.sent for result in results),
            worklist=f"{ehr.service_url}/",
            token=ehr.pages_token,
            answers=answers,
            overridden={key[1:]: value for key, value in ehr.overridden.items() if key[0] == sample.id and not draft},
            drafts=DRAFTS,
            draft=draft,
            notice=NOTICES.get(done),
        )
        return HTMLResponse(page, 502 if answers is None else 200, _HEADERS)

    def answer(
        uuid: str, key: str, n: int, act: Callable[[str, str, Json, Json], None], outcome: str
    ) -> RedirectResponse:
        if uuid not in shown or not 0 <= n < len(shown[uuid].card.get(key, [])):
            raise HTTPException(404, "no such card; open the chart again")
        patient, service, card = shown[uuid]
        try:
            act(patient, service, card, card[key][n])
        except httpx2.HTTPError:
            outcome = "failed"
        return RedirectResponse(f"/?patient={patient}&done={outcome}", 303)

    @router.post("/cards/{uuid}/accept/{n}")
    def accept(uuid: str, n: int) -> RedirectResponse:
        return answer(uuid, "suggestions", n, ehr.accept, "accepted")

    @router.post("/cards/{uuid}/override/{n}")
    def override(uuid: str, n: int) -> RedirectResponse:
        return answer(uuid, "overrideReasons", n, ehr.override, "overridden")

    @router.post("/patients/{id}/{act}")
    def lab(id: str, act: Literal["send", "retract", "hl7"], draw: str = "count") -> RedirectResponse:
        if (
            sample := next((sample for sample in PATIENTS if sample.id == id), None)
        ) is None or draw not in DRAWS_TO_SEND:
            raise HTTPException(404, "no such sample patient or draw")
        if act == "send":
            ehr.send(id, draw)
        elif act == "hl7":
            ehr.send_message(sample)
        else:
            ehr.retract(id)
        return RedirectResponse(f"/?patient={id}&done={act}", 303)

    return router

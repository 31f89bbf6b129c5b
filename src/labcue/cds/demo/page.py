"""The demo's chart page, on which a suggestion can be accepted and a card overridden."""

from collections.abc import Callable
from typing import NamedTuple

import httpx
from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from labcue.cds.demo.ehr import Ehr
from labcue.cds.demo.patients import PATIENTS, Json

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_TEMPLATES = Environment(loader=PackageLoader("labcue.cds.demo"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["markdown"] = lambda text: Markup(_MARKDOWN.render(text))
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'"
}

NOTICES = {
    "accepted": "The order is now in the chart, so labcue no longer suggests it.",
    "overridden": "The card is quiet for this patient, unless things get worse. Restart the demo to see it again.",
    "failed": "The service did not take your answer. Nothing has changed.",
}


class Shown(NamedTuple):
    patient: str
    service: str
    card: Json


def page_routes(ehr: Ehr) -> APIRouter:
    router = APIRouter()
    # By uuid, which no other site can guess.
    shown: dict[str, Shown] = {}

    @router.get("/")
    def chart(patient: str = PATIENTS[0].id, done: str = "") -> HTMLResponse:
        if (sample := next((sample for sample in PATIENTS if sample.id == patient), None)) is None:
            raise HTTPException(404, "no such sample patient")
        try:
            answers = ehr.open_chart(sample.id)
            shown.update({c["uuid"]: Shown(sample.id, service, c) for service, cards in answers.items() for c in cards})
        except httpx.HTTPError:
            answers = None
        page = _TEMPLATES.get_template("chart.html").render(
            patients=PATIENTS,
            patient=sample,
            results=[
                resource for resource in sample.resources(ehr.clock()) if resource["resourceType"] == "Observation"
            ],
            orders=[order for order in ehr.orders if order["subject"]["reference"] == f"Patient/{sample.id}"],
            answers=answers,
            notice=NOTICES.get(done),
        )
        return HTMLResponse(page, 502 if answers is None else 200, _HEADERS)

    def answer(uuid: str, key: str, n: int, act: Callable[[str, Json, Json], None], outcome: str) -> RedirectResponse:
        if uuid not in shown or not 0 <= n < len(shown[uuid].card.get(key, [])):
            raise HTTPException(404, "no such card; open the chart again")
        patient, service, card = shown[uuid]
        try:
            act(service, card, card[key][n])
        except httpx.HTTPError:
            outcome = "failed"
        return RedirectResponse(f"/?patient={patient}&done={outcome}", 303)

    @router.post("/cards/{uuid}/accept/{n}")
    def accept(uuid: str, n: int) -> RedirectResponse:
        return answer(uuid, "suggestions", n, ehr.accept, "accepted")

    @router.post("/cards/{uuid}/override/{n}")
    def override(uuid: str, n: int) -> RedirectResponse:
        return answer(uuid, "overrideReasons", n, ehr.override, "overridden")

    return router

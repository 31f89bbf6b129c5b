"""The demo's chart page."""

from collections.abc import Callable
from datetime import datetime

import httpx
from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from labcue.cds.demo.ehr import Ehr
from labcue.cds.demo.patients import PATIENTS

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")
_TEMPLATES = Environment(loader=PackageLoader("labcue.cds.demo"), autoescape=True, undefined=StrictUndefined)
_TEMPLATES.filters["markdown"] = lambda text: Markup(_MARKDOWN.render(text))
_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}


def page_routes(ehr: Ehr, clock: Callable[[], datetime]) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    def chart(patient: str = PATIENTS[0].id) -> HTMLResponse:
        if (sample := next((sample for sample in PATIENTS if sample.id == patient), None)) is None:
            raise HTTPException(404, "no such sample patient")
        try:
            answers = ehr.open_chart(sample.id)
        except httpx.HTTPError:
            answers = None
        results = [resource for resource in sample.resources(clock()) if resource["resourceType"] == "Observation"]
        page = _TEMPLATES.get_template("chart.html").render(
            patients=PATIENTS, patient=sample, results=results, answers=answers
        )
        return HTMLResponse(page, 502 if answers is None else 200, _HEADERS)

    return router

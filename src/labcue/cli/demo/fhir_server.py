"""A minimal FHIR server for labcue. Like Epic, it refuses an Observation search without a category or code."""

from collections.abc import Callable
from datetime import datetime

from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import QueryParams

from labcue.json_object import Json


def fhir_routes(resources: Callable[[], list[Json]], token: str, largest_page: int = 200) -> APIRouter:
    router = APIRouter()

    @router.get("/{kind}")
    @router.get("/{kind}/{id}")
    def get(request: Request, kind: str) -> JSONResponse:
        if request.headers.get("Authorization") != f"Bearer {token}":
            return _outcome(401, "login")
        candidates = [resource for resource in resources() if resource["resourceType"] == kind]
        if id := request.path_params.get("id"):
            found = next((resource for resource in candidates if resource.get("id") == id), None)
            return _fhir(found) if found else _outcome(404, "not-found")
        query = request.query_params
        if kind == "Patient" and "identifier" in query:
            candidates = [one for one in candidates if {"value": query["identifier"]} in one.get("identifier", [])]
            return _fhir(
                {"resourceType": "Bundle", "type": "searchset", "entry": [{"resource": r} for r in candidates]}
            )
        if not {"patient", "_lastUpdated"} & query.keys() or (
            kind == "Observation" and not {"category", "code"} & query.keys()
        ):
            return _outcome(400, "required")
        matches = [resource for resource in candidates if _matches(resource, query)]
        if query.get("_sort") == "-date":
            matches.sort(key=lambda resource: resource.get("effectiveDateTime", ""), reverse=True)
        start = int(query.get("_offset", 0))
        end = start + min(int(query.get("_count", largest_page)), largest_page)
        links = [{"relation": "self", "url": str(request.url)}]
        if end < len(matches):
            links.append({"relation": "next", "url": str(request.url.include_query_params(_offset=end))})
        entries = {"entry": [{"resource": resource} for resource in matches[start:end]]} if matches else {}
        return _fhir({"resourceType": "Bundle", "type": "searchset", "link": links, **entries})

    return router


def _matches(resource: Json, query: QueryParams) -> bool:
    def has(name: str, concepts: list[Json]) -> bool:
        if name not in query:
            return True
        codings = [coding for concept in concepts for coding in concept["coding"]]
        tokens = {token for c in codings for token in (c["code"], f"{c['system']}|{c['code']}")}
        return not tokens.isdisjoint(query[name].split(","))

    return bool(
        (resource.get("subject") or resource["patient"])["reference"].removeprefix("Patient/") == query.get("patient")
        or "patient" not in query
    ) and bool(
        all(_is_within(resource["meta"]["lastUpdated"], bound) for bound in query.getlist("_lastUpdated"))
        and ("status" not in query or resource["status"] in query["status"].split(","))
        and has("category", resource.get("category", []))
        and has("code", [resource["code"]] if "code" in resource else [])
        and resource.get("effectiveDateTime", "") >= query.get("date", "").removeprefix("ge")
    )


def _is_within(time: str, bound: str) -> bool:
    return (datetime.fromisoformat(time) >= datetime.fromisoformat(bound[2:])) == bound.startswith("ge")


def _outcome(status: int, code: str) -> JSONResponse:
    return _fhir({"resourceType": "OperationOutcome", "issue": [{"severity": "error", "code": code}]}, status)


def _fhir(body: Json, status: int = 200) -> JSONResponse:
    return JSONResponse(body, status, media_type="application/fhir+json")

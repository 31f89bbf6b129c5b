"""What the patient page shows, from what was stored: opening it asks no FHIR server."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, tzinfo

from sqlalchemy import Connection

from labcue.cds.cards import wording
from labcue.cds.database import alert_log, review_log
from labcue.cds.database.schema import alerts
from labcue.cds.output.records import Json
from labcue.cds.pages.plots import Plot, Point, plot
from labcue.cds.settings import ServiceId
from labcue.clinical.analytes import ANALYTES
from labcue.model_store.manifest import Manifest

TRENDS = (
    "wbc",
    "platelets",
    "hemoglobin",
    "crp",
    "procalcitonin",
    "lactate",
    "creatinine",
    "egfr",
    "uacr",
    "potassium",
)


def patient_page(
    connection: Connection, id: str, servers: Collection[str], manifests: dict[ServiceId, Manifest], zone: tzinfo
) -> Json | None:
    """`manifests` are those of the services that may be shown."""
    row, looks = review_log.of_patient(connection, id, servers)
    looks = [look for look in looks if look["service"] in manifests]
    if row is None and not looks:
        return None
    assessed = [look for look in looks if "assessment" in look["body"]]
    newest = {look["service"]: look for look in assessed}
    services = [
        newest[name]
        | {"manifest": manifest, "plot": _risks([a for a in assessed if a["service"] == name], manifest, zone)}
        for name, manifest in manifests.items()
        if name in newest
    ]
    series = _series(looks)
    return {
        "patient": id,
        "label": row and row["label"],
        "error": row and row["error"],
        "alerts": alert_log.listed(connection, alerts.c.patient == id, ~alerts.c.silent),
        "services": services,
        "trends": [_trend(name, series[name], zone) for name in TRENDS if series.get(name)],
    }


def _series(looks: list[Json]) -> dict[str, list[Point]]:
    """The watcher's newest copy of a test, which has no retracted value in it; else the inputs of hook calls."""
    inputs: dict[str, dict[str, Point]] = defaultdict(dict)
    whole: dict[str, list[Point]] = {}
    for look in looks:
        for name, points in look["body"].get("series", {}).items():
            whole[name] = [Point(datetime.fromisoformat(time), value, bound) for time, value, bound in points]
        for name, item in look["body"].get("assessment", {}).get("inputs", {}).items():
            if "time" in item and "series" not in look["body"]:
                inputs[name][item["time"]] = Point(
                    datetime.fromisoformat(item["time"]), item["value"], item.get("comparator")
                )
    return {name: sorted(points.values(), key=lambda point: point.time) for name, points in inputs.items()} | whole


def _trend(name: str, points: list[Point], zone: tzinfo) -> Plot:
    title = f"{wording.label(name, capital=True)}, {wording.unit(ANALYTES[name].unit)}"
    return plot(title, points, zone, (lambda value: f"{value:.0f}") if name == "egfr" else wording.number)


def _risks(looks: list[Json], manifest: Manifest, zone: tzinfo) -> Plot | None:
    replayed = [pair for look in looks for pair in look["body"].get("risks", [])]
    lines = [look["body"]["assessment"] for look in looks if "risks" not in look["body"]]
    pairs = [*replayed, *((line["at"], line["risk"]) for line in lines if line["risk"] is not None)]
    points = sorted((Point(datetime.fromisoformat(time), risk, None) for time, risk in pairs), key=lambda p: p.time)
    limits = {threshold.level: threshold.risk for threshold in manifest.thresholds}
    return (
        plot("Risk over time", points, zone, wording.percent, {str(k): v for k, v in limits.items()})
        if points
        else None
    )

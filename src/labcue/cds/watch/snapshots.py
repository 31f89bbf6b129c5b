"""What the pages keep of a chart, so that showing it needs no FHIR server."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from labcue.cds.cards import wording
from labcue.cds.cards.select import cards_for
from labcue.cds.charts.gather import Gathering
from labcue.cds.output.records import Json, instant, record
from labcue.clinical.chart import Chart
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot
from labcue.connectors.fhir import views
from labcue.connectors.fhir.patients import read_label
from labcue.connectors.site import Site
from labcue.model_store.assessment import Assessment

MOST_POINTS = 60


def label(gathering: Gathering) -> Json:
    people = [item for page in gathering.pages for item in page.items if item.id == gathering.patient]
    patient = next((item.resource for item in people if isinstance(item.resource, views.Patient)), views.Patient())
    unit = gathering.collector.unit(gathering.patient, gathering.now)
    return read_label(patient) | {"unit": unit and unit[:100]}


def series(chart: Chart, now: datetime, analytes: Iterable[str]) -> Json:
    snapshot = Snapshot(chart, now)
    found = {name: list(snapshot.results(name, timedelta(days=5 * 365)))[:MOST_POINTS] for name in analytes}
    return {
        name: [[instant(r.time), r.value, r.comparator] for r in reversed(its)] for name, its in found.items() if its
    }


def assessed(assessment: Assessment, site: Site) -> Json:
    cards = [
        {"indicator": c.indicator, "summary": c.summary, "detail": c.detail}
        for c in cards_for(assessment, site.timezone)
    ]
    return {"assessment": record(assessment), "cards": cards}


def values(results: Iterable[Result]) -> str:
    return ", ".join(f"{wording.label(result.analyte, capital=True)} {wording.with_unit(result)}" for result in results)

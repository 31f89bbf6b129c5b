"""From resources to a chart, a JSON line and cards, by the path that `labcue score` takes."""

import json
from functools import cache

from labcue.cds.cards.select import cards_for
from labcue.cds.catalog import service_bundles
from labcue.cds.output.records import record
from labcue.cds.settings import Settings
from labcue.clinical.snapshot import Snapshot
from labcue.connectors.fhir.bundles import read_document
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.site import Site
from labcue.model_store.assess import assess
from labcue.model_store.selection import LIFETIME
from tests.support.resources import NOW, bundle, flat, patient


@cache
def bundles():
    return service_bundles(Settings())


def charts_of(*documents, site=None):
    collector = Collector(Site(**site or {}))
    for document in documents:
        collector.add(read_document(json.dumps(document).encode()))
    return list(collector.charts(NOW))


def chart(*resources, site=None):
    """Of a woman of 60, unless the resources hold a Patient."""
    has_patient = any(resource.get("resourceType") == "Patient" for resource in flat(resources))
    [one] = charts_of(bundle([] if has_patient else patient(), *resources), site=site)
    return one


def latest(analyte, *resources, site=None):
    return Snapshot(chart(*resources, site=site), NOW).latest(analyte, LIFETIME)


def faults(*resources, site=None):
    return [entry.fault.name.lower() for entry in chart(*resources, site=site).set_aside]


def assessments(model, *resources, at=NOW, site=None):
    region = Site(**site or {}).kfre_region
    return list(assess([chart(*resources, site=site)], bundles()[model], at, now=NOW, region=region))


def score(model, *resources, **options):
    [assessment] = assessments(model, *resources, **options)
    return json.loads(json.dumps(record(assessment)))


def findings(model, *resources, **options):
    return score(model, *resources, **options)["findings"]


def cards(model, *resources, clinician=True, **options):
    [assessment] = assessments(model, *resources, **options)
    return cards_for(assessment, None, clinician=clinician)

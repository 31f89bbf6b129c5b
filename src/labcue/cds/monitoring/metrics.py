"""What Prometheus reads. No label holds anything of a patient."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from labcue.cds.catalog import Catalog
from labcue.cds.monitoring.drift import totals
from labcue.cds.monitoring.status import FeedStatus
from labcue.clinical.results import SetAside

# Where the workers of one server keep their counts. The library reads it as it is imported.
SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"

_PROCESS = CollectorRegistry()
_ASSESSMENTS = Counter(
    "labcue_assessments", "By outcome.", ["service", "source", "status", "reason"], registry=_PROCESS
)
_SET_ASIDE = Counter(
    "labcue_set_aside", "Results of the feed that could not be used.", ["analyte", "reason"], registry=_PROCESS
)
REQUESTS = Histogram(
    "labcue_request_seconds", "To /cds-services.", ["status"], buckets=(0.01, 0.1, 0.5, 1, 5), registry=_PROCESS
)
UNRECORDED = Counter("labcue_unrecorded_calls", "Lost while the database was down.", registry=_PROCESS)


def count_assessment(service: str, source: str, status: str, reason: str | None) -> None:
    _ASSESSMENTS.labels(service, source, status, reason or "").inc()


def count_set_aside(entries: Iterable[SetAside]) -> None:
    for entry in entries:
        _SET_ASIDE.labels(entry.analyte or "", entry.fault.name.lower()).inc()


def exposition(status: FeedStatus | None, catalog: Catalog) -> bytes:
    """`status` is None when the database is down."""
    counts = _PROCESS
    if SHARED_FOLDER in os.environ:
        MultiProcessCollector(counts := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(counts) + generate_latest(_Stored(status, catalog))


class _Stored(Collector):
    def __init__(self, status: FeedStatus | None, catalog: Catalog) -> None:
        self._status, self._catalog = status, catalog

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status
        yield _gauge("database_up", "1 if it answers.", {(): status is not None})
        yield _gauge("feed_ok", "1 if an empty worklist can be trusted.", {(): bool(status and not status.problems)})
        loaded = {(id,): not bundle.failure for id, bundle in self._catalog.bundles.items()}
        yield _gauge("model_ok", "0 if the promoted bundle cannot be loaded.", loaded, "service")
        if status is None:
            return
        lag = status.lag.total_seconds() if status.lag is not None else float("inf")
        drifting = {finding.analyte for finding in status.drift}
        yield _gauge("feed_lag_seconds", "Since the last whole poll, or the oldest result that waits.", {(): lag})
        yield _gauge("charts_waiting", "With results that have yet to be assessed.", {(): status.waiting})
        yield _gauge("charts_unreadable", "That failed, and are being retried.", {(): status.unreadable})
        yield _gauge("outbox_waiting", "Notifications that have yet to be delivered.", {(): status.undelivered})
        yield _gauge("alerts_open", "On the worklist.", status.open_alerts, "service", "status")
        yield _gauge(
            "alerts_last_day", "Raised in 24 hours.", {(s,): n for s, n in status.raised_today.items()}, "service"
        )
        yield _gauge("alerts_ended_unanswered", "In the last 7 days.", {(): status.expired})
        yield _gauge("results_last_day", "Against the training range.", status.tallies, "analyte", "kind")
        yield _gauge(
            "results_unread_last_day", "Seen, and not read.", {(k,): n for k, n in status.unread.items()}, "reason"
        )
        quiet = {(name,): time.total_seconds() for name, time in status.hl7.quiet.items()}
        yield _gauge("hl7_quiet_seconds", "Since the last message that could be read.", quiet, "sender")
        yield _gauge("hl7_refused_last_day", "Messages that could not be read.", {(): status.hl7.refused})
        spots = {(spot.analyte, spot.kind): 1 for spot in status.blind_spots}
        yield _gauge("blind_spot", "1 if it has stopped, or may come under an unknown code.", spots, "analyte", "kind")
        yield _gauge(
            "input_drift", "1 if it has drifted.", {(a,): a in drifting for a in totals(status.tallies)}, "analyte"
        )


def _gauge(name: str, meaning: str, values: Mapping[Any, float], *labels: str) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"labcue_{name}", meaning, labels=labels)
    for key, value in values.items():
        gauge.add_metric(key, value)
    return gauge

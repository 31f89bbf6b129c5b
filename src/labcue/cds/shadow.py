"""A candidate bundle scored beside the one in use. Nobody is shown what it says."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from labcue.cds import failures
from labcue.cds.output.records import Json
from labcue.clinical.chart import Chart
from labcue.clinical.kidney import KidneyFindings
from labcue.model_store.assess import assess
from labcue.model_store.assessment import Assessment
from labcue.model_store.bundle import Bundle


class Comparison(NamedTuple):
    checksum: str
    patient: str
    at: datetime
    source: str
    live: Json
    shadow: Json


def compare(chart: Chart, live: Sequence[Assessment], candidate: Bundle, source: str) -> list[Comparison]:
    """A candidate that fails is recorded as that, and costs no card and no alert."""
    if not live:
        return []
    try:
        times = [assessment.at for assessment in live]
        said = list(map(_said, assess([chart], candidate, times, now=max(times), explain=False)))
    except Exception as error:  # noqa: BLE001
        failures.logged(error)
        said = [{"version": candidate.manifest.version, "status": "failed", "risk": None, "level": None}] * len(live)
    checksum = candidate.manifest.checksum
    return [Comparison(checksum, a.patient, a.at, source, _said(a), own) for a, own in zip(live, said, strict=True)]


def _said(assessment: Assessment) -> Json:
    tier = assessment.findings.tier if isinstance(assessment.findings, KidneyFindings) else None
    return {
        "version": assessment.manifest.version,
        "status": assessment.status.value,
        "risk": assessment.score.risk if assessment.score else None,
        "level": f"tier {tier.tier}" if tier else assessment.level,
    }

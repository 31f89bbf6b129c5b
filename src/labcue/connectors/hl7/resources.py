"""All the news of one patient as FHIR resources."""

from collections.abc import Collection, Iterable
from datetime import UTC, timedelta

from labcue.connectors.fhir import times
from labcue.connectors.hl7.news import News, RecordNumber, short_hash
from labcue.connectors.hl7.standing import observations
from labcue.connectors.hl7.times import seconds
from labcue.connectors.hl7.visits import visit_resources
from labcue.connectors.site import Site
from labcue.json_object import Json

DIED = "deceasedDateTime"
# A draw so long after a death is of a living patient. The limit is our own.
AFTER_DEATH = timedelta(minutes=30)


def resources(patient: str, news: Iterable[News], replaced: Collection[str], site: Site) -> list[Json]:
    """`news` is in order of arrival. `replaced` are the full ids of the records that were merged into this one."""
    in_order = sorted(news, key=lambda one: one.sent)
    results = observations((report for one in in_order for report in one.reports), site.timezone)
    found = [
        *({"resourceType": "Observation"} | one for one in (*results, *(p for one in in_order for p in one.past))),
        *visit_resources([one.movement for one in in_order if one.movement], site),
        *_conditions(in_order),
    ]
    subject = {"subject": {"reference": f"Patient/{patient}"}}
    return [
        _patient(patient, in_order, replaced, site),
        *(one if one["resourceType"] == "Location" else one | subject for one in found),
    ]


def _patient(id: str, news: list[News], replaced: Collection[str], site: Site) -> Json:
    """The surviving record counts more than a merged one, and the registration desk more than the laboratory."""
    fields: Json = {}
    number: RecordNumber | None = None
    for one in sorted(news, key=lambda one: (one.number.full_id not in replaced, one.is_adt)):
        fields, number = fields | one.person, one.number
        if one.number.full_id in replaced:
            fields.pop(DIED, None)
        elif one.died_by and not fields.get(DIED):
            fields[DIED] = one.died_by
    if fields.get(DIED) and _has_outlived(fields[DIED], news, site):
        del fields[DIED]
    kind = {"type": {"coding": [{"code": "MR"}]}, "system": site.mrn_system}
    return {"resourceType": "Patient", "id": id, **fields, "identifier": [kind | {"value": number and number.value}]}


def _has_outlived(death: str, news: list[News], site: Site) -> bool:
    """A death that was entered in error would silence every result."""
    draws = [report.observation.get("effectiveDateTime") for one in news for report in one.reports]
    span = times.parse(death, site.timezone or UTC)
    return span is not None and any(
        seconds(draw, site.timezone) > (span.last + AFTER_DEATH).timestamp() for draw in draws
    )


def _conditions(news: list[News]) -> list[Json]:
    """A message with diagnoses lists all that its visit still has."""
    by_visit: dict[str, dict[str, Json]] = {}
    for one in (one for one in news if one.diagnoses):
        before = by_visit.get(visit := one.movement.visit if one.movement else "", {})
        listed = {short_hash(visit, found["code"], "verificationStatus" in found): found for found in one.diagnoses}
        by_visit[visit] = {id: before.get(id, found) for id, found in listed.items()}
    return [{"resourceType": "Condition", "id": id, **found} for its in by_visit.values() for id, found in its.items()]

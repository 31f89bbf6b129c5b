"""A set of patients: a Group, a List, the open Encounters, or a file."""

from pathlib import Path

from labcue.connectors.fhir import references, views
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.references import PATIENT_ID
from labcue.errors import FetchError

OPEN_ENCOUNTERS = "Encounter?status=arrived,triaged,in-progress,onleave&_count=200"


async def members(source: str | Path, client: FhirClient) -> set[str]:
    """An empty set is an error: it would pass for a quiet night."""
    found = from_file(source) if isinstance(source, Path) else await _from_server(source, client)
    if not found:
        raise FetchError("the set of patients is empty")
    return found


async def _from_server(source: str, client: FhirClient) -> set[str]:
    subjects: list[str | None] = []
    if source.startswith(("Group/", "List/")):
        page = await client.read(source)
        lists = [(i.resource, i.problem) for i in page.others if isinstance(i.resource, views.Group | views.List)]
        if len(lists) != 1 or lists[0][1]:
            raise FetchError(f"the server's answer is no readable {source.partition('/')[0]}")
        subjects = [references.target(reference, "Patient", {}) for reference in lists[0][0].current]
    else:
        async for page in client.pages(OPEN_ENCOUNTERS if source == "encounters" else source):
            encounters = [item.resource for item in page.items if isinstance(item.resource, views.Encounter)]
            wanted = [e for e in encounters if e.status not in ("planned", "finished", "cancelled", "entered-in-error")]
            subjects += [references.target(e.subject, "Patient", page.full_urls) for e in wanted]
    return {subject for subject in subjects if subject and PATIENT_ID.fullmatch(subject)}


def from_file(path: Path) -> set[str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise FetchError(f"{path} cannot be read as text in UTF-8 ({type(error).__name__}); save it as UTF-8") from None
    ids = {
        n: line.strip().removeprefix("Patient/") for n, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")
    }
    if wrong := [n for n, id in ids.items() if not PATIENT_ID.fullmatch(id)]:
        raise FetchError(f"{path}, line {wrong[0]}, is not one Patient id")
    return set(ids.values())

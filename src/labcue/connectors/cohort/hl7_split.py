"""Turns HL7 v2 files into NDJSON in two passes, since a result's versions and a stay's events may lie in any file."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.cohort.spill import Piece, shard_of, spill
from labcue.connectors.cohort.subjects import Reading, shard_count
from labcue.connectors.cohort.workers import Workers
from labcue.connectors.files import unpacked_size
from labcue.connectors.hl7.files import read_messages
from labcue.connectors.hl7.news import News
from labcue.connectors.hl7.patient_index import Holder, PatientIndex
from labcue.connectors.hl7.resources import resources
from labcue.connectors.site import Site
from labcue.errors import InputError
from labcue.json_object import Json

# The bytes of messages in one shard, and the messages that are held before they are written out.
STRETCH, HELD = 8 * 2**20, 20_000
# A feed's diagnoses are only some of the patient's.
_SOME_PROBLEMS = {
    "resourceType": "List",
    "code": {"coding": [{"code": "problems"}]},
    "emptyReason": {"coding": [{"code": "unavailable"}]},
}


class _Job(NamedTuple):
    path: Path
    # By full id.
    holders: dict[str, Holder]
    pieces: list[Piece]


def as_ndjson(
    files: list[Path], reading: Reading, workers: Workers, scratch: Path, ledger: Ledger, *, is_alone: bool
) -> list[Path]:
    """`is_alone` says that no FHIR file is read with them, which would have the diagnoses."""
    count, index = shard_count(sum(map(unpacked_size, files)), STRETCH), PatientIndex(reading.site)
    pieces: dict[int, list[Piece]] = defaultdict(list)
    held: dict[int, list[tuple[int, str, bytes]]] = defaultdict(list)

    def flush() -> None:
        for shard, piece in spill(scratch, held).items():
            pieces[shard].append(piece)
        held.clear()

    for n, news in enumerate(_news_in(files, reading, workers, ledger.passed_over), 1):
        index.note(news)
        held[shard_of(news.number.value, count)].append((n, news.number.full_id, msgspec.json.encode(news)))
        if n % HELD == 0:
            flush()
    flush()
    if is_alone and not index.holders:
        counts = "; ".join(f"{what}: {n}" for what, n in ledger.passed_over.items())
        raise InputError(f"no HL7 v2 message can be read. {counts}")

    # A patient goes to the shard of their first number. Only after a merge does a shard need another's pieces.
    homes: dict[str, int] = {}
    wanted: dict[int, dict[str, Holder]] = defaultdict(dict)
    for id, holder in index.holders.items():
        wanted[homes.setdefault(holder.patient, shard_of(holder.number.value, count))][id] = holder
    jobs = [
        _Job(
            scratch / f"hl7-{n}.ndjson",
            holders,
            [p for s in {shard_of(one.number.value, count) for one in holders.values()} for p in pieces[s]],
        )
        for n, holders in sorted(wanted.items())
    ]
    return list(workers.map(partial(_write, site=reading.site, is_alone=is_alone), jobs, "Joining messages"))


def _news_in(files: list[Path], reading: Reading, workers: Workers, refused: Counter[str]) -> Iterator[News]:
    for path in workers.progress(files, "Reading messages", len(files)):
        for _, found in read_messages(path, reading.site, reading.now, refused):
            yield from found


def _write(job: _Job, site: Site, *, is_alone: bool) -> Path:
    news_of: dict[str, list[News]] = defaultdict(list)
    for _, id, encoded in sorted(one for piece in job.pieces for one in piece.load() if one[1] in job.holders):
        news_of[job.holders[id].patient].append(msgspec.json.decode(encoded, type=News))
    replaced = {id for id, holder in job.holders.items() if holder.is_replaced}
    with job.path.open("wb") as stream:
        for patient, news in news_of.items():
            found: list[Json] = resources(patient, news, replaced, site)
            if is_alone:
                found.append(_SOME_PROBLEMS | {"subject": {"reference": f"Patient/{patient}"}})
            kept = [one for one in found if is_alone or one["resourceType"] != "Condition"]
            stream.write(msgspec.json.Encoder().encode_lines(kept))
    return job.path

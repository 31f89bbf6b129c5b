"""Reads FHIR files in two passes: the first sorts resources into shards by patient, and the second builds charts."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.cohort.spill import Piece, shard_of, spill
from labcue.connectors.cohort.subjects import Reading, Shard, Subject, shard_count
from labcue.connectors.cohort.workers import Workers
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.fhir.record import Record
from labcue.connectors.files import NotFhir, can_be_split, read_file, unpacked_size

# Bytes of JSON that one worker reads at a time, and that go into one shard.
STRETCH = 32 * 2**20
# Resources that a worker holds before it writes them out.
HELD = 100_000


class FileRange(NamedTuple):
    path: Path
    start: int
    end: int | None
    # True if the user named the file. A file that was only found in a folder is skipped if it is not FHIR.
    must_be_fhir: bool


@dataclass
class FhirShard:
    reading: Reading
    # What belongs to no one patient, such as Locations.
    shared: Piece
    own: list[Piece]
    # The pieces of other shards that this one needs, each with the ids to take from it: those that appear in its
    # patients' Bundles, and its patients' other ids and identifiers.
    others: dict[Piece, set[str]]
    is_own: Callable[[str], bool]

    def subjects(self, ledger: Ledger) -> Iterator[Subject]:
        collector: Collector = self.shared.load()
        for piece in self.own:
            collector.absorb_records(piece.load())
        for piece, wanted in self.others.items():
            collector.absorb_records({id: record for id, record in piece.load().items() if id in wanted})
        for chart in collector.charts(max(self.reading.now, self.reading.at or self.reading.now)):
            if self.is_own(chart.patient):
                ledger.add_set_aside(chart.set_aside)
                number = collector.records[chart.patient].record_number
                yield Subject(chart, unit=partial(collector.unit, chart.patient), record_number=number)


def split_fhir(
    files: list[Path], named: list[Path], reading: Reading, workers: Workers, scratch: Path, ledger: Ledger
) -> list[Shard]:
    count = shard_count(sum(map(unpacked_size, files)), STRETCH)
    shared, pieces = Collector(reading.site), defaultdict(list)
    read = partial(_read, reading=reading, shards=count, scratch=scratch)
    for collector, spilt in workers.map(read, list(_jobs(files, set(named))), "Reading"):
        ledger.absorb(collector.ledger)
        shared.absorb_context(collector)
        for shard, piece in spilt:
            pieces[shard].append(piece)

    # By the shard that needs them, and then by the one that has them.
    wanted: dict[int, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    if shared.identities.uses_identifiers:
        for piece in chain.from_iterable(pieces.values()):
            shared.match_identifiers(piece.load())
    aliases = shared.identities.aliases
    for subject in {*shared.hosts, *aliases}:
        needed_by = {aliases.get(id, id) for id in (subject, *shared.hosts.get(subject, ()))}
        for shard in {shard_of(id, count) for id in needed_by} - {shard_of(subject, count)}:
            wanted[shard][shard_of(subject, count)].add(subject)
    others = [{piece: ids for shard, ids in wanted[n].items() for piece in pieces[shard]} for n in range(count)]
    [context] = spill(scratch, {0: shared}).values()
    return [
        FhirShard(reading, context, pieces[n], others[n], partial(_is_in_shard, n, count))
        for n in range(count)
        if pieces[n] or others[n]
    ]


def _is_in_shard(shard: int, count: int, patient: str) -> bool:
    return shard_of(patient, count) == shard


def _jobs(files: list[Path], named: set[Path]) -> Iterator[list[FileRange]]:
    """Divides the files into jobs of about STRETCH bytes, grouping small files and splitting large ones."""
    job: list[FileRange] = []
    held = 0
    for path in files:
        size = unpacked_size(path)
        starts = range(0, size, STRETCH) if size and can_be_split(path) else range(1)
        for start in starts:
            is_last = start == starts[-1]
            job.append(FileRange(path.absolute(), start, None if is_last else start + STRETCH, path in named))
            if (held := held + (size - start if is_last else STRETCH)) >= STRETCH:
                yield job
                job, held = [], 0
    yield from [job] if job else []


def _read(
    job: list[FileRange], reading: Reading, shards: int, scratch: Path
) -> tuple[Collector, list[tuple[int, Piece]]]:
    collector, held = Collector(reading.site, None if reading.reads_all else reading.analytes), 0
    spilt: list[tuple[int, Piece]] = []

    def flush() -> None:
        parts: dict[int, dict[str, Record]] = defaultdict(dict)
        for patient, record in collector.records.items():
            parts[shard_of(patient, shards)][patient] = record
        spilt.extend(spill(scratch, parts).items())
        collector.records.clear()

    for path, start, end, must_be_fhir in job:
        documents = read_file(path, start, end, collector.skips)
        try:
            first = list(islice(documents, 1))
        except NotFhir:
            if must_be_fhir or (start and _is_fhir(path)):
                raise
            collector.ledger.passed_over[f"{path.name}, which is not FHIR"] += not start
            continue
        for document in chain(first, documents):
            collector.add(document)
            if (held := held + len(document.items)) >= HELD:
                flush()
                held = 0
    flush()
    return collector, spilt


def _is_fhir(path: Path) -> bool:
    try:
        next(read_file(path), None)
    except NotFhir:
        return False
    return True

"""Splits FHIR files, HL7 v2 files or tables into shards, and runs a function over each shard on the workers."""

import gc
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from labcue.connectors.cohort.fhir_split import split_fhir
from labcue.connectors.cohort.hl7_split import as_ndjson
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.cohort.subjects import Reading, Shard, Subject
from labcue.connectors.cohort.table_split import split_tables
from labcue.connectors.cohort.workers import Workers
from labcue.connectors.files import HL7, list_files, suffix
from labcue.connectors.tables.sheets import is_table
from labcue.connectors.tables.table import Table
from labcue.errors import InputError

T = TypeVar("T")


@dataclass
class Source:
    """A run's input files. Table headers are read at once, so that a wrong option fails before the long read."""

    named: list[Path]
    files: list[Path]
    tables: list[Table]
    reading: Reading

    @classmethod
    def of(cls, inputs: list[Path], reading: Reading) -> "Source":
        tables = [path for path in inputs if is_table(path)]
        if not tables:
            return cls(inputs, list_files(inputs), [], reading)
        if len(tables) < len(inputs):
            raise InputError("give tables or other files, and not both in one run")
        return cls(
            inputs,
            tables,
            [Table(path, reading.columns, reading.site, reading.analytes, reading.anchor) for path in tables],
            reading,
        )

    @property
    def is_wide(self) -> bool:
        return bool(self.tables) and not any(table.is_long for table in self.tables)

    @contextmanager
    def split(self, workers: Workers) -> Iterator["Cohort"]:
        with tempfile.TemporaryDirectory(prefix="labcue-") as folder, workers:
            scratch, ledger = Path(folder), Ledger()
            if self.tables:
                shards = split_tables(self.tables, self.reading, workers.progress, scratch, ledger)
            else:
                shards = split_fhir(
                    self._as_fhir(workers, scratch, ledger), self.named, self.reading, workers, scratch, ledger
                )
            if not shards:
                raise InputError("the input holds no patient: no Patient, and no resource that names one")
            yield Cohort(self, shards, ledger, workers, scratch)

    def _as_fhir(self, workers: Workers, scratch: Path, ledger: Ledger) -> list[Path]:
        messages, fhir = ([path for path in self.files if (suffix(path) == HL7) is is_hl7] for is_hl7 in (True, False))
        return fhir + (
            as_ndjson(messages, self.reading, workers, scratch, ledger, is_alone=not fhir) if messages else []
        )


@dataclass
class Cohort:
    source: Source
    shards: list[Shard]
    # The ledger is complete only after the first `map` has finished.
    ledger: Ledger
    workers: Workers
    scratch: Path
    _is_counted: bool = False

    def map(self, work: Callable[[Iterator[Subject]], T], description: str) -> Iterator[T]:
        for result, ledger in self.workers.map(partial(_run, work), self.shards, description):
            if not self._is_counted:
                self.ledger.absorb(ledger)
            yield result
        self._is_counted = True


def _run(work: Callable[[Iterator[Subject]], T], shard: Shard) -> tuple[T, Ledger]:
    ledger = Ledger()
    # A shard makes a great many small objects and no cycles, and the collector would walk them again and again.
    gc.set_threshold(100_000)
    return work(shard.subjects(ledger)), ledger

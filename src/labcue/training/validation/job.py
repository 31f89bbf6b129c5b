"""A validation from its files to its figures."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from labcue.connectors.cohort.cohort import Cohort, Source
from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.cohort.workers import Workers
from labcue.connectors.tables.sheets import is_table
from labcue.connectors.tables.table import Table
from labcue.errors import InputError
from labcue.json_object import Json
from labcue.model_store.levels import RANK
from labcue.model_store.manifest import Manifest
from labcue.training.validation.flow import Step, analysed
from labcue.training.validation.labels import find_labels
from labcue.training.validation.measure import measure, overall
from labcue.training.validation.question import Question
from labcue.training.validation.recalibrate import recalibrated
from labcue.training.validation.rows import Assessed, assessed, half_of
from labcue.training.validation.sample import Sample


class Findings(NamedTuple):
    metrics: Json
    # Exact, for the analyst's own screen.
    steps: list[Step]
    ledger: Ledger
    # Every assessment, and those that were judged.
    found: Assessed
    sample: Sample
    is_of_a_new_bundle: bool = False

    def rows(self) -> pd.DataFrame:
        """Each assessment's risk, outcome and fold. This is patient data."""
        rows, judged = self.found.rows, self.sample.rows
        # In training, only the held-out risks are a fitted model's.
        scored = judged if self.is_of_a_new_bundle else rows[rows.status == "scored"]
        columns = {
            "patient": rows.patient,
            "line": rows.line.astype("Int64"),
            "at": pd.to_datetime(rows["at"].where(rows.month.notna()), unit="s", utc=True),
            "status": rows.status,
            "reason_code": rows.reason,
            "risk": scored.risk,
            "level": scored.level.map({rank: level for level, rank in RANK.items()}),
            "outcome": pd.Series(self.sample.y, judged.index)[self.sample.known > 0].astype("Int64"),
            "weight": pd.Series(self.sample.known, judged.index),
            "fold": judged.get("fold", pd.Series()).astype("Int64"),
        }
        return pd.DataFrame(columns, rows.index)


class Job:
    """Making one checks its columns, before any row is read."""

    def __init__(self, source: Source, question: Question, outcomes: Path | None, workers: Workers) -> None:
        if outcomes and not is_table(outcomes):
            raise InputError(f"--outcomes {outcomes} must be a table: .csv, .xlsx or .parquet")
        self.source, self.question, self._workers = source, question, workers
        self.outcomes = Table(outcomes, source.reading.columns, source.reading.site) if outcomes else None
        self.labels = find_labels(question, source.tables, self.outcomes)

    @contextmanager
    def running(self) -> Iterator["Run"]:
        with self.source.split(self._workers) as cohort:
            yield Run(self, cohort)


@dataclass
class Run:
    job: Job
    cohort: Cohort

    def __call__(self, question: Question) -> Findings:
        return self.findings(question, *self.rows(question))

    def rows(self, question: Question) -> tuple[Assessed, Sample, list[Step]]:
        found = assessed(self.cohort, question, self.job.labels, self.job.outcomes)
        return found, *analysed(found.rows, question)

    def findings(self, question: Question, found: Assessed, sample: Sample, steps: list[Step]) -> Findings:
        by_rule, ledger = not any(labels.outcome for labels in self.job.labels), self.cohort.ledger
        source = self.job.source
        ids = [table.columns["patient"].header if "patient" in table.columns else "" for table in source.tables]
        figures = measure(
            found, sample, steps, question, ledger, by_rule, source.reading.now, min(ids, key=bool, default=None)
        )
        return Findings(figures, steps, ledger, found, sample)

    @np.errstate(all="ignore")
    def recalibrated(self, question: Question, shares: Mapping[str, float]) -> tuple[Manifest, bytes, Json]:
        """The new bundle, and the old one's figures on the held-out patients."""
        _, sample, _ = self.rows(replace(question, replays=False))
        is_fitted = sample.rows.patient.map(half_of) == "fitted"
        fitted, held_out = sample.where(is_fitted), sample.where(~is_fitted)
        manifest, onnx = recalibrated(question.bundle, fitted, held_out, shares)
        return manifest, onnx, overall(held_out, held_out.tallies("risk"))

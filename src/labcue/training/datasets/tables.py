"""A public cohort, written as a table in labcue's own columns and read like any site's."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from labcue.connectors.cohort.cohort import Source
from labcue.connectors.cohort.subjects import Reading
from labcue.connectors.cohort.workers import Progress, Workers
from labcue.connectors.site import Site
from labcue.model_store.bundle import Bundle
from labcue.services.registry import service_for
from labcue.services.service import Setup
from labcue.training.validation.job import Job, Run
from labcue.training.validation.question import Question
from labcue.training.validation.sample import Sample

# Each row's place in the table. It is among the sample's columns as PLACE.
ROW, PLACE = "table_row", "by:table_row"


@contextmanager
def opened(table: pd.DataFrame, bundle: Bundle, progress: Progress, *, with_places: bool = False) -> Iterator[Run]:
    """`table` has a column `outcome`. Without a column `patient`, each row is one."""
    places, site = np.arange(len(table)), Site(timezone=ZoneInfo("UTC"))
    numbers = pd.factorize(table.patient)[0] if "patient" in table else places
    table = table.assign(patient=[f"{number:08d}" for number in numbers], **{ROW: places})
    analytes = frozenset(service_for(bundle, Setup(site)).needs.analytes)
    horizon = timedelta(hours=bundle.manifest.horizon_hours)
    with TemporaryDirectory() as folder:
        table.to_parquet(path := Path(folder) / "cohort.parquet", index=False)
        source = Source.of([path], Reading(site, datetime.now(UTC), analytes=analytes))
        question = Question(
            bundle, "outcome", horizon, declared=bundle.manifest.outcome, by=(ROW,) if with_places else ()
        )
        with Job(source, question, None, Workers(progress)).running() as run:
            yield run


def sample_of(table: pd.DataFrame, bundle: Bundle, progress: Progress) -> Sample:
    """The rows that the bundle scores, in the table's order. Their index is their place in it."""
    with opened(table, bundle, progress, with_places=True) as run:
        _, sample, _ = run.rows(run.job.question)
    rows = sample.rows.set_axis(sample.rows[PLACE].astype(float).astype(int)).drop(columns=PLACE).sort_index()
    return Sample(rows, sample.horizon, sample.resampling)

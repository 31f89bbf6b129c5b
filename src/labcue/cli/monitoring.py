"""Reading a period of the database into the tables that a monitoring report is made of."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import Any

import pandas as pd
from sqlalchemy import Connection

from labcue.cds.catalog import Catalog
from labcue.cds.database.monitoring_log import AlertRow, CardRow, Period, ScoreRow
from labcue.cli.output import terminal
from labcue.training.monitoring.figures import Log

BATCH = 100_000


def read_log(connection: Connection, start: datetime, end: datetime, catalog: Catalog) -> Log:
    period = Period(connection, start, end)
    candidates = {event.checksum: event.service for event in catalog.events if event.checksum}
    scores = chain(
        terminal.track(period.scores(), "Reading assessments", period.size()), period.shadow_scores(candidates)
    )
    return Log(
        _table(scores, ScoreRow._fields).astype({"risk": float}),
        _table(period.cards(), CardRow._fields),
        _table(period.alerts(), AlertRow._fields),
        _table(period.results(), ("time", "analyte", "kind", "count")),
    )


def _table(rows: Iterable[tuple[Any, ...]], columns: Sequence[str]) -> pd.DataFrame:
    """Built in batches, since a row takes far more memory as a tuple."""
    rest, parts = iter(rows), []
    while batch := list(islice(rest, BATCH)):
        parts.append(pd.DataFrame(batch, columns=list(columns)))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(columns))

"""The scores of a running site against what became of its patients."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from labcue.connectors.cohort.ledger import Ledger
from labcue.connectors.tables import cells
from labcue.connectors.tables.row import Row
from labcue.connectors.tables.table import Table
from labcue.errors import InputError
from labcue.json_object import Json
from labcue.model_store.selection import Status
from labcue.training.validation import curves, statistics
from labcue.training.validation.labels import SHORTEST_BY_DAYS
from labcue.training.validation.sample import Sample
from labcue.training.validation.small_cells import outcome_cells
from labcue.training.validation.thresholds import flag_figures
from labcue.training.validation.verdict import TOO_FEW

KEYS = ["service", "version", "mode"]
# So long after an event, a score is no prediction. The limit is our own.
AFTERMATH = timedelta(days=3)


class Outcomes(NamedTuple):
    # One row for each event, with `patient` and `event`, its time.
    events: pd.DataFrame
    horizon: timedelta
    # The list is complete up to this time.
    until: datetime


def read_events(table: Table, horizon: timedelta) -> pd.DataFrame:
    table.require_patient("a list of outcomes needs")
    if "time" not in table.columns:
        raise InputError(
            f"{table.path} has no column `time`, for when each outcome came; map yours in a --columns file"
        )
    if unread := [header for header in table.unread if _is_flag(table, header)]:
        raise InputError(
            f"{table.path}: the column {unread[0]!r} holds yes and no. List only the events, and leave it out"
        )
    found = []
    for patient, line, its in [row for batch in table.batches(Ledger()) for row in batch]:
        row = Row(table, (0, line), its)
        if row.time is None:
            raise InputError(f"{table.path}, line {line}, has no time. List only the patients who had the outcome")
        if row.time.first != row.time.last and horizon < SHORTEST_BY_DAYS:
            raise row.wrong("time", "has no time of day, which so short a horizon needs")
        found.append((patient, row.time.last))
    events = pd.DataFrame(found, columns=["patient", "event"])
    return events.assign(
        patient=events.patient.astype(str), event=pd.to_datetime(events.event, utc=True).dt.as_unit("us")
    )


def _is_flag(table: Table, header: str) -> bool:
    """Such a column may be the outcome, and its rows with a no would pass for events."""
    column = next(column for column in table.columns.values() if column.header == header)
    words = {cells.text(row[column.index_]).casefold() for row in table.first_rows(10_000)} - {""}
    return words <= cells.FLAGS.keys() and not all(map(cells.FLAGS.get, words))


@np.errstate(all="ignore")
def performance(scores: pd.DataFrame, outcomes: Mapping[str, Outcomes]) -> Json:
    found: Json = {"all": [], "week": [], "unit": [], "coverage": []}
    for service, told in outcomes.items():
        rows, coverage = _labelled(scores[scores.service == service], told)
        found["coverage"].append({"service": service, **coverage})
        for key, part in rows.groupby(KEYS, observed=True):
            named, sample = (
                dict(zip(KEYS, key, strict=True)),
                Sample.of(part.y.to_numpy(np.float64), pd.factorize(part.patient)[0]).scored(
                    part.risk.to_numpy(np.float64)
                ),
            )
            sample.rows["flagged"] = part.level.notna().to_numpy()
            found["all"].append(
                named
                | (whole := _figures(sample))
                | {"calibration": curves.calibration(sample) if whole["can_tell"] else None}
            )
            for by in ("week", "unit"):
                found[by] += [
                    named | {by: name} | _figures(sample.where((part[by] == name).to_numpy()))
                    for name in sorted(part[by].unique())
                ]
    return found


def _labelled(scores: pd.DataFrame, told: Outcomes) -> tuple[pd.DataFrame, Json]:
    """The scores whose horizon has passed, each with whether an event came within it."""
    scores = scores.assign(patient=scores.patient.astype(str)).sort_values("time", kind="stable")
    # A chart that is opened ten times with one blood count is one prediction.
    scored = scores[(scores.status == Status.SCORED) & scores.risk.notna()].drop_duplicates(
        [*KEYS, "patient", "day", "risk"]
    )
    events = told.events.sort_values("event")
    rows = pd.merge_asof(
        scored, events, left_on="time", right_on="event", by="patient", direction="forward", allow_exact_matches=False
    )
    last = pd.merge_asof(scored, events, left_on="time", right_on="event", by="patient").event
    is_mature, is_after = rows.time + told.horizon <= told.until, rows.time - last <= max(told.horizon, AFTERMATH)
    rows = rows.assign(y=rows.event - rows.time <= told.horizon)[is_mature & ~is_after]
    within = (
        events[events.event.between(scores.time.min(), min(told.until, scores.time.max() + told.horizon))]
        if len(scores)
        else events
    )
    cases = set(within.patient)
    return rows, {
        "too_recent": int((~is_mature).sum()),
        "after_an_event": int((is_mature & is_after).sum()),
        "events_listed": len(events),
        "first_event": f"{events.event.min():%Y-%m-%d}" if len(events) else None,
        "last_event": f"{events.event.max():%Y-%m-%d}" if len(events) else None,
        "events_missed_at_its_ends": _missed_at_ends(rows, events.event, told.horizon),
        "cases": len(cases),
        "cases_never_seen": len(cases - set(scores.patient)),
        "cases_not_scored_in_time": len(cases - set(rows.patient[rows.y])),
    }


def _missed_at_ends(rows: pd.DataFrame, events: "pd.Series[pd.Timestamp]", horizon: timedelta) -> float:
    """How many cases the scores before the list's first event, or after its last, would have at the others' rate."""
    if not rows.y.any():
        return 0
    before, after = rows.time + horizon < events.min(), rows.time > events.max()
    return float(max(before.sum(), after.sum()) * rows.patient[rows.y].nunique() / (~before & ~after).sum())


def _figures(sample: Sample) -> Json:
    figures: Json = {"scores": len(sample.rows), "can_tell": min(outcome_cells(sample)) >= TOO_FEW}
    if not figures["can_tell"]:
        return figures
    tallies, flags = sample.tallies("risk"), flag_figures(sample, sample.rows.flagged.to_numpy(bool))
    return figures | {
        "events": int(sample.is_event.sum()),
        **sample.stated("auroc", sample.figure(statistics.auroc, tallies)),
        **sample.stated("calibration_slope", sample.figure(statistics.calibration_slope, tallies), -inf, inf),
        **sample.stated_ratio(),
        **{key: flags.get(key) for name in ("sensitivity", "ppv") for key in (name, f"{name}_ci")},
    }

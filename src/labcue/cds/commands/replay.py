"""labcue replay"""

import json
from collections.abc import Iterator
from datetime import UTC
from enum import StrEnum
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from labcue.cds.commands.options import Cluster, ColumnsFile, Config, Cores, Inputs, clock
from labcue.cds.output import terminal
from labcue.cds.settings import load_settings
from labcue.connectors.site import Site
from labcue.errors import InputError, SettingsError
from labcue.model_store.bundle import Bundle
from labcue.model_store.burden import Burden
from labcue.model_store.timeline import can_be_watched

if TYPE_CHECKING:
    from labcue.connectors.cohort.subjects import Subject


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"


def replay(
    inputs: Inputs,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A service's name or a bundle's folder. Default: all that are watched."),
    ] = None,
    format: Annotated[Format, typer.Option(help="jsonl has a line for each day with a result.")] = Format.table,
    columns: ColumnsFile = None,
    cores: Cores = None,
    cluster: Cluster = None,
    config: Config = None,
) -> None:
    """Count the alerts that the watcher would have raised over an export's history."""
    from labcue.cds.catalog import find_bundles
    from labcue.cds.output.tally import show_totals
    from labcue.connectors.cohort.cohort import Source
    from labcue.connectors.cohort.subjects import Reading
    from labcue.connectors.cohort.workers import Workers
    from labcue.connectors.tables.columns import load_columns
    from labcue.model_store.needs import analytes_of

    settings = load_settings(config)
    bundles = find_bundles(model or settings.watched, settings)
    if not all(can_be_watched(bundle.manifest) for bundle in bundles):
        raise SettingsError("only a model that requires a result raises alerts")
    reading = Reading(settings.site, clock(), load_columns(columns), analytes=analytes_of(b.manifest for b in bundles))
    if (source := Source.of(inputs, reading)).is_wide:
        raise InputError("a replay needs each patient's history: FHIR or a long table, and not a wide one")
    work = partial(_shard, bundles=bundles, site=settings.site, all_levels=settings.notify.all_levels)
    with source.split(Workers(terminal.track, cores=cores, cluster=cluster)) as cohort:
        burdens, *others = cohort.map(work, "Replaying")
    for part in others:
        for whole, its in zip(burdens, part, strict=True):
            whole.absorb(its)
    (_write_days if format == Format.jsonl else _write_summary)(burdens)
    show_totals([], cohort.ledger)


def _shard(subjects: Iterator["Subject"], bundles: list[Bundle], site: Site, all_levels: bool) -> list[Burden]:
    burdens = [Burden.of(bundle.manifest) for bundle in bundles]
    for subject in subjects:
        for burden, bundle in zip(burdens, bundles, strict=True):
            burden.add(subject.chart, bundle, site.timezone or UTC, all_levels=all_levels)
    return burdens


def _write_days(burdens: list[Burden]) -> None:
    for burden in burdens:
        for day, patients in sorted(burden.patient_days.items()):
            counts = {"patients": patients, "alerts": burden.alerts[day], "notifications": burden.notifications[day]}
            print(json.dumps({"service": burden.service, "day": str(day), **counts}))


def _write_summary(burdens: list[Burden]) -> None:
    console, rows, notes = terminal.console(), [], []
    for burden in burdens:
        if (summary := burden.summary()) is None:
            notes.append(
                f"{burden.service}: no result could be assessed, so nothing is known of its alerts; see `labcue check`."
            )
            continue
        for kind in ("alerts", "notifications"):
            its = summary[kind]
            daily = ("too few days",) * 2 if summary["is_sparse"] else (f"{its['a_day']:.2f}", its["busy_day"])
            rows.append((burden.service, kind, f"{its['total']:,}", *daily, f"{its['per_100_patient_days']:.1f}"))
        notes.append(
            f"{burden.service}: {summary['patients_alerted']:,} of {summary['patients']:,} patients had an alert. "
            f"{summary['days_with_results']:,} of {summary['days']:,} days had a result."
        )
    console.print(
        terminal.table(["Service", "", "In all", "A day", "Busy day (1 in 20)", "Per 100 patient-days"], rows)
    )
    console.print("\n".join(["", *notes]))

"""labcue score"""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from labcue.cds.settings import load_settings
from labcue.cli.commands.options import Cluster, ColumnsFile, Config, Cores, Inputs, clock, when
from labcue.cli.output import terminal
from labcue.errors import SettingsError


def score(
    inputs: Inputs,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A service's name or a bundle's folder. Default: all."),
    ] = None,
    at: Annotated[
        str,
        typer.Option(
            metavar="TIME|now|latest|each",
            help="latest: when required results last became known. each: every such time.",
        ),
    ] = "latest",
    format: Annotated[
        Literal["table", "jsonl", "csv", "parquet", "cards"] | None,
        typer.Option(help="Default: by the ending of --out, else table."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    explain: Annotated[bool, typer.Option(help="Without reasons and next tests it is faster.")] = True,
    columns: ColumnsFile = None,
    cores: Cores = None,
    cluster: Cluster = None,
    config: Config = None,
) -> None:
    """Score the patients in FHIR files, HL7 v2 files or tables."""
    from labcue.cli.choices import analytes_of, find_services
    from labcue.cli.output.files import output_file
    from labcue.cli.output.scores import FORMATS
    from labcue.cli.output.tally import show_totals
    from labcue.cli.scoring import Scoring
    from labcue.connectors.cohort.cohort import Source
    from labcue.connectors.cohort.spill import merged
    from labcue.connectors.cohort.subjects import Reading
    from labcue.connectors.cohort.workers import Workers
    from labcue.connectors.tables.columns import load_columns

    settings, now = load_settings(config), clock()
    time, services = when(at, now, settings.site), find_services(model or settings.service_ids, settings)
    ending = out.suffix.lower()[1:] if out else ""
    chosen = format or (ending if ending in FORMATS else "table")
    if out and out.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise SettingsError("--out: labcue writes no workbook; give a name that ends in .csv")
    if chosen == "parquet" and not out:
        raise SettingsError("--format parquet needs --out")
    fixed, analytes = time if isinstance(time, datetime) else None, analytes_of(services)
    source = Source.of(inputs, Reading(settings.site, now, load_columns(columns), fixed, analytes))

    runs, counts = [], Counter[tuple[str, str]]()
    workers = Workers(terminal.track, cores=cores, cluster=cluster)
    with output_file(out, source.files) as stream, source.split(workers) as cohort:
        for run, shard_counts in cohort.map(Scoring(services, time, chosen, explain, now, cohort.scratch), "Scoring"):
            runs.append(run)
            counts.update(shard_counts)
        FORMATS[chosen].write(merged(runs), stream)
    show_totals([(*key, count) for key, count in sorted(counts.items())], cohort.ledger)

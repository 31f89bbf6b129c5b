"""labcue score"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from itertools import chain, islice
from pathlib import Path
from typing import IO, Annotated

import typer

from labcue.cds.catalog import find_bundle, service_bundles
from labcue.cds.commands.options import Config, clock
from labcue.cds.output import terminal
from labcue.cds.output.scores import WRITERS
from labcue.cds.output.tally import Tally
from labcue.cds.settings import load_settings
from labcue.connectors.fhir import times
from labcue.connectors.fhir.collector import Collector
from labcue.connectors.files import NotFhir, list_files, read_file
from labcue.connectors.site import Site
from labcue.errors import InputError, SettingsError
from labcue.model_store.assess import When, assess


class Format(StrEnum):
    table = "table"
    jsonl = "jsonl"
    cards = "cards"


def score(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Bundles, resources, NDJSON (gzipped or not), folders.")
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="sepsis, kidney, mortality or a bundle's folder. Default: all."),
    ] = None,
    at: Annotated[
        str,
        typer.Option(
            metavar="TIME|now|latest|each",
            help="latest: when required results last became known. each: every such time.",
        ),
    ] = "latest",
    format: Format = Format.table,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
    config: Config = None,
) -> None:
    """Score the patients in FHIR files."""
    settings = load_settings(config)
    site, now = settings.site, clock()
    when = _when(at, now, site)
    bundles = [find_bundle(name, settings) for name in model] if model else list(service_bundles(settings).values())
    files = list_files(inputs)
    if out and out.exists() and any(map(out.samefile, files)):
        raise SettingsError(f"--out {out} is one of the inputs")

    tally = Tally()
    with _output(out) as stream:
        collector = _collect(files, inputs, site, tally)
        charts = list(collector.charts(max(now, when) if isinstance(when, datetime) else now))
        if not charts:
            raise InputError("the input holds no patient: no Patient, and no resource that names one")
        with terminal.progress_bar() as bar:
            # A bar and results on one screen would overwrite each other.
            shown = charts if stream.isatty() and format != Format.table else bar.track(charts, description="Scoring")
            assessments = (
                tally.add(assessment)
                for chart in shown
                for bundle in bundles
                for assessment in assess([chart], bundle, when, now=now, region=site.kfre_region)
            )
            if format == Format.table:
                assessments = (assessment for assessment in list(assessments))
                bar.stop()
            WRITERS[format](assessments, stream, site.timezone)
    tally.add_set_aside([*collector.unowned, *(entry for chart in charts for entry in chart.set_aside)])
    tally.add_unread(collector.unread_systems)
    tally.show(terminal.console(stderr=True))


def _when(text: str, now: datetime, site: Site) -> When:
    if text == "latest" or text == "each":
        return "latest" if text == "latest" else "each"
    if text == "now":
        return now
    if span := times.parse(text, site.timezone):
        return span.last
    raise SettingsError(
        f"--at {text!r}: give latest, each, now, a day (2026-03-01) or a time with its offset (2026-03-01T08:00:00Z)"
    )


def _collect(files: list[Path], named: list[Path], site: Site, tally: Tally) -> Collector:
    collector = Collector(site)
    with terminal.progress_bar() as bar:
        task = bar.add_task("Reading", total=sum(file.stat().st_size for file in files))
        for file in files:
            documents = read_file(file, lambda size: bar.advance(task, size))
            try:
                first = list(islice(documents, 1))
            except NotFhir:
                if file in named:
                    raise
                tally.add_skipped(file)
                continue
            for document in chain(first, documents):
                collector.add(document)
    return collector


@contextmanager
def _output(path: Path | None) -> Iterator[IO[str]]:
    """A file is replaced only by a finished run."""
    if path is None:
        yield sys.stdout
    elif path.is_dir() or not path.parent.is_dir():
        raise SettingsError(f"--out {path} must be a file in a folder that exists")
    elif path.exists() and not path.is_file():  # a device or a pipe
        with path.open("w", encoding="utf-8") as stream:
            yield stream
    else:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".labcue-") as scratch:
            draft = Path(scratch) / "scores"
            with draft.open("w", encoding="utf-8") as stream:
                yield stream
            draft.replace(path.resolve())

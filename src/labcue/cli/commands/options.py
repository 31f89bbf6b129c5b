"""What commands share: the settings file, the clock, and how a cohort is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from labcue.cds.settings import Fhir, Settings
from labcue.cds.settings.surveillance import Watch
from labcue.cds.settings.types import base_url
from labcue.connectors.fhir import times
from labcue.connectors.site import Site
from labcue.errors import SettingsError
from labcue.services.service import When

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings file. Default: ./labcue.toml, if it exists.")
]
Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="FHIR or HL7 v2 files and folders, or tables (CSV, Excel, Parquet)."),
]
ColumnsFile = Annotated[
    Path | None, typer.Option("--columns", metavar="FILE", help="Maps a table's own headers and words.")
]
ListFormat = Literal["table", "jsonl"]
Cores = Annotated[int | None, typer.Option(min=1, max=1024, metavar="N", help="Default: all.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]


def clock() -> datetime:
    return datetime.now(UTC)


def when(text: str, now: datetime, site: Site) -> When:
    if text == "latest" or text == "each":
        return "latest" if text == "latest" else "each"
    if text == "now":
        return now
    if span := times.parse(text, site.timezone):
        return span.last
    raise SettingsError(
        f"--at {text!r}: give latest, each, now, a day (2026-03-01) or a time with its offset (2026-03-01T08:00:00Z)"
    )


@contextmanager
def train_extra(extra: str = "train") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise SettingsError(f"this needs {error.name}: install labcue with its `{extra}` extra") from None


def for_server(settings: Settings, url: str | None) -> Settings:
    """Returns the settings for `url`. Credentials and census belong to `fhir.url`, so any other server gets none."""
    try:
        if url is None or base_url(url) == settings.fhir.url:
            return settings
    except ValueError as error:
        raise SettingsError(f"the server's address {error}") from None
    return settings.model_copy(update={"fhir": Fhir(url=url), "watch": Watch()})

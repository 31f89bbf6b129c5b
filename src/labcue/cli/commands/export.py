"""labcue export"""

import asyncio
import re
from pathlib import Path
from typing import Annotated

import typer

from labcue.cds.settings import load_settings
from labcue.cli.commands.options import Config, clock, for_server
from labcue.cli.output import terminal
from labcue.connectors.fhir.queries import EXPORTED_TYPES
from labcue.errors import SettingsError


def export(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or that of an export to go on with.")],
    url: Annotated[str | None, typer.Argument(help="The FHIR server. Default: fhir.url.")] = None,
    group: Annotated[str | None, typer.Option(metavar="ID", help="Export this Group. Default: all patients.")] = None,
    type: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help=f"May be repeated. Default: {', '.join(EXPORTED_TYPES)}.")
    ] = None,
    accept_errors: Annotated[
        bool, typer.Option("--accept-errors", help="Keep it though the server reports errors.")
    ] = False,
    config: Config = None,
) -> None:
    """Fetch a cohort by Bulk FHIR $export."""
    from labcue.cds.source import credentials, site_client
    from labcue.connectors.fhir.bulk import Export, export_request

    settings, console = for_server(load_settings(config), url), terminal.console(stderr=True)
    if not (base := settings.fhir.url):
        raise SettingsError("give the FHIR server's URL, or set fhir.url (or LABCUE_FHIR__URL)")
    request = export_request(group, type or EXPORTED_TYPES)
    if not re.fullmatch(r"[A-Z][A-Za-z]+(,[A-Z][A-Za-z]+)*", types := ",".join(type or EXPORTED_TYPES)):
        raise SettingsError(f"--type {types!r}: give resource types, such as Observation")

    if refused := sorted(settings.site.quirks.not_exported.intersection(type or ())):
        raise SettingsError(f"--type: a server of {settings.site.vendor} does not export {', '.join(refused)}")

    def say(line: str) -> None:
        console.print(terminal.plain(line))

    async def run() -> int:
        async with site_client(settings) as http:
            auth = credentials(settings, base, http, clock)
            job = Export(http, base, auth, out, say, file_origins=settings.fhir.export_origins)
            return await job.run(request, accept_errors=accept_errors)

    typer.echo(f"{asyncio.run(run()):,} resources are in {out}")

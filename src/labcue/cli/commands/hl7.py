"""labcue hl7"""

import sys
from collections import Counter
from contextlib import closing
from datetime import UTC
from functools import partial
from typing import Annotated

import typer

from labcue.cds.settings import load_settings
from labcue.cli.commands.options import ColumnsFile, Config, Cores, Inputs, ListFormat, clock
from labcue.cli.output import history, terminal
from labcue.errors import InputError, SettingsError
from labcue.services.cards.wording import when

app = typer.Typer(help="Look after the HL7 v2 feed.", no_args_is_help=True)


@app.command()
def load(
    inputs: Inputs,
    authority: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Of an export's record numbers, as in PID-3. Default: site.hl7_authorities."),
    ] = None,
    columns: ColumnsFile = None,
    cores: Cores = None,
    config: Config = None,
) -> None:
    """Fill the store with past results, so that the first new ones have their baselines. It raises no alert."""
    from labcue.cds.database.store import Store
    from labcue.cli import hl7_loading
    from labcue.cli.output.tally import show_totals
    from labcue.connectors.cohort.cohort import Source
    from labcue.connectors.cohort.ledger import Ledger
    from labcue.connectors.cohort.subjects import Reading
    from labcue.connectors.cohort.workers import Workers
    from labcue.connectors.files import HL7, suffix
    from labcue.connectors.tables.columns import load_columns

    settings, now, ledger, counts = load_settings(config), clock(), Ledger(), Counter[str]()
    source = Source.of(inputs, Reading(settings.site, now, load_columns(columns), reads_all=True))
    messages = [path for path in source.files if suffix(path) == HL7]
    source.files = [path for path in source.files if suffix(path) != HL7]
    authority = authority or next(iter(settings.site.hl7_authorities), None)
    if source.files and not authority:
        raise SettingsError(
            "name the authority that PID-3 gives these record numbers: --authority or site.hl7_authorities"
        )
    with closing(Store(settings.database)) as store:
        if source.files and authority:
            with source.split(Workers(terminal.track, cores=cores)) as cohort:
                read, ledger = (
                    partial(hl7_loading.from_charts, authority=authority, are_tables=bool(source.tables)),
                    cohort.ledger,
                )
                for loaded, unnumbered in cohort.map(read, "Loading"):
                    counts.update(hl7_loading.store_all(store, loaded, settings, now))
                    ledger.passed_over["patients without a record number (see site.mrn_system)"] += unnumbered
        if messages:
            loaded_messages = hl7_loading.from_messages(messages, settings, now, ledger.passed_over)
            counts.update(
                hl7_loading.store_all(store, terminal.track(loaded_messages, "Loading messages", 0), settings, now)
            )
    show_totals([("stored", what, count) for what, count in counts.items()], ledger)
    if not any(counts.values()):
        raise InputError("nothing was stored")


@app.command()
def refused(
    id: Annotated[str | None, typer.Argument(help="Print the message with this id, as it came.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="Newest first.")] = 50,
    format: ListFormat = "table",
    config: Config = None,
) -> None:
    """List the messages that could not be read, each with its reason."""
    from labcue.cds.database import hl7_log
    from labcue.cds.database.store import Store

    settings = load_settings(config)
    if id:
        if (message := Store.read_once(settings.database, partial(hl7_log.refused_message, id=id))) is None:
            raise InputError(f"no refused message {id!r} is kept")
        if sys.stdout.isatty():
            for line in message.splitlines():
                terminal.console().print(terminal.plain(line.decode(errors="replace")), soft_wrap=True)
        else:
            typer.echo(message + b"\r", nl=False)
        return
    rows = Store.read_once(settings.database, partial(hl7_log.refusals, limit=limit))
    if format == "jsonl":
        history.write_jsonl([row._asdict() for row in rows])
    else:
        lines = [(row.id, when(row.time, settings.site.timezone or UTC), row.sender, row.reason) for row in rows]
        terminal.console().print(terminal.table(["Id", "Came", "Sender", "Refused, as"], lines))


@app.command()
def senders(
    forget: Annotated[str | None, typer.Option(metavar="NAME", help="Stop expecting messages from it.")] = None,
    config: Config = None,
) -> None:
    """List the senders, and when each was last heard."""
    from labcue.cds.database import hl7_log
    from labcue.cds.database.store import Store

    settings = load_settings(config)
    rows = Store.read_once(settings.database, hl7_log.senders)
    if forget:
        with closing(Store(settings.database)) as store:
            if not store.transact(partial(hl7_log.forget_sender, name=forget)):
                raise InputError(f"no sender is named {forget!r}; `labcue hl7 senders` lists them")
    lines = [(row.name, when(row.heard, settings.site.timezone or UTC)) for row in rows if row.name != forget]
    terminal.console().print(terminal.table(["Sender", "Last heard"], lines))

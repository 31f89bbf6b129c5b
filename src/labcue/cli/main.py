"""The labcue command."""

import io
import signal
import sys
from importlib.metadata import version as installed_version
from typing import Annotated

import typer

from labcue.cli.commands import (
    alerts,
    cards,
    check,
    demo,
    export,
    hl7,
    index,
    keys,
    models,
    monitor,
    replay,
    score,
    serve,
    study,
    train,
    validate,
    watch,
)
from labcue.cli.output import terminal
from labcue.errors import LabcueError

# A pretty traceback would print local variables, and so patient data.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    serve.serve,
    watch.watch,
    score.score,
    export.export,
    check.check,
    validate.validate,
    replay.replay,
    validate.recalibrate,
    monitor.monitor,
    alerts.alerts,
    cards.cards,
    alerts.audit,
    keys.keys,
    train.train,
    index.index,
    study.study,
):
    app.command()(command)
app.add_typer(models.app, name="models")
app.add_typer(hl7.app, name="hl7")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"labcue {installed_version('labcue')}")
        raise typer.Exit


@app.callback()
def labcue(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Clinical decision support from routine labs."""


def main() -> None:
    # SIGTERM becomes an exception, so that drafts and temporary copies of patient data are removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (LabcueError, OSError) as error:
        terminal.console(stderr=True).print(terminal.plain(f"error: {error}"), soft_wrap=True)
        sys.exit(error.exit_code if isinstance(error, LabcueError) else 1)

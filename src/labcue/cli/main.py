"""The labcue command."""

import io
import signal
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from labcue.errors import LabcueError

# Each command's place in cli/commands, and its line in `labcue --help`. Only the one that is run is imported.
COMMANDS = {
    "demo": ("demo:demo", "Show the cards and the worklist of synthetic patients."),
    "serve": ("serve:serve", "Serve CDS Hooks and the pages."),
    "watch": ("watch:watch", "Watch the lab feed, and raise alerts."),
    "score": ("score:score", "Score the patients in files."),
    "export": ("export:export", "Fetch a cohort from a FHIR server."),
    "check": ("check:check", "Show what labcue can read of a file or a server."),
    "validate": ("validate:validate", "Measure a model on your own cohort."),
    "replay": ("replay:replay", "Count the alerts that an export would have raised."),
    "recalibrate": ("validate:recalibrate", "Fit a model's risks and thresholds to your patients."),
    "monitor": ("monitor:monitor", "Report on a running site."),
    "alerts": ("alerts:alerts", "List the open alerts."),
    "cards": ("cards:cards", "List the recorded cards, or explain one."),
    "audit": ("alerts:audit", "Print who has seen and done what."),
    "keys": ("keys:keys", "Make a key pair for a FHIR server."),
    "train": ("train:train", "Train a model."),
    "index": ("index:index", "Build one index from several markers."),
    "study": ("study:study", "Run a paper again on public data."),
    "models": ("models:app", "List, promote and roll back models."),
    "hl7": ("hl7:app", "Look after the HL7 v2 feed."),
}


class _PlainFlags:
    """Typer would show a flag as if it took a value, `<bool>`."""

    def get_params(self, context: Any) -> Any:
        params = super().get_params(context)  # type: ignore[misc]
        for flag in (param for param in params if getattr(param, "is_flag", False)):
            flag.metavar = ""
        return params


class _Command(_PlainFlags, TyperCommand):
    pass


class _Group(_PlainFlags, TyperGroup):
    pass


class _LazyGroup(_Group):
    def resolve_command(self, context: Any, args: list[str]) -> Any:
        if args and (name := args[0]) in COMMANDS:
            found, holder = resolve_name(f"labcue.cli.commands.{COMMANDS[name][0]}"), typer.Typer()
            if isinstance(found, typer.Typer):
                holder.add_typer(found, name=name, cls=_Group)
                for command in found.registered_commands:
                    command.cls = _Command
            else:
                holder.command(name, cls=_Command)(found)
            self.commands[name] = typer.main.get_group(holder).commands[name]
        return super().resolve_command(context, args)


# A pretty traceback would print local variables, and so patient data.
app = typer.Typer(cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for _name, (_, _summary) in COMMANDS.items():
    app.command(_name, help=_summary)(lambda: None)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version as installed_version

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
        from labcue.cli.output import terminal

        terminal.console(stderr=True).print(terminal.plain(f"error: {error}"), soft_wrap=True)
        sys.exit(error.exit_code if isinstance(error, LabcueError) else 1)

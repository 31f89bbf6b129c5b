"""labcue study"""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer

from labcue.cds.settings import load_settings
from labcue.cli.commands.cohort_options import Seed
from labcue.cli.commands.options import Config, train_extra
from labcue.cli.output import terminal
from labcue.cli.output.files import output_folder


def study(
    name: Annotated[Literal["sepsis", "kidney", "mortality", "index", "trends"], typer.Argument()],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The public files.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For report.html and metrics.json.")],
    quick: Annotated[bool, typer.Option("--quick", help="A small trial run, whose figures mean nothing.")] = False,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Run a paper again on public data, and report its figures beside ours."""
    load_settings(config)
    with train_extra("studies"):
        from labcue.training.learners import registry
        from labcue.training.studies.study import Study

        recipe = import_module(f"labcue.training.studies.{name}")
    registry.require(registry.LEARNERS)
    with output_folder(out) as draft:
        recipe.run(found := Study(data, seed, terminal.track, quick))
        found.write(name, recipe.PAPER, recipe.CREDIT, draft)
    terminal.console(piped_width=130).print(terminal.table(["", "The paper", "Here"], (f[:3] for f in found.findings)))
    typer.echo(f"Report: {out / 'report.html'}")

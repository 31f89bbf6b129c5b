"""labcue models"""

from typing import Annotated

import typer
from rich.markdown import Markdown

from labcue.cds.catalog import find_bundle, service_bundles
from labcue.cds.commands.options import Config
from labcue.cds.output import terminal
from labcue.cds.output.model_card import model_card
from labcue.cds.settings import load_settings

app = typer.Typer(help="List the models in use. Each is loaded, so its checksum and test vectors are checked.")


@app.callback(invoke_without_command=True)
def models(context: typer.Context, config: Config = None) -> None:
    context.obj = config
    if context.invoked_subcommand is None:
        rows = []
        for service, bundle in service_bundles(load_settings(config)).items():
            manifest = bundle.manifest
            auroc = next((e.metrics["auroc"].value for e in manifest.performance if "auroc" in e.metrics), None)
            rows.append((service, manifest.version, f"{auroc:.3f}" if auroc else "", manifest.outcome, bundle.path))
        terminal.console(piped_width=300).print(
            terminal.table(["Model", "Version", "AUROC", "Outcome", "Bundle"], rows)
        )


@app.command()
def show(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="sepsis, kidney, mortality or a bundle's folder.")],
    config: Config = None,
) -> None:
    """Check a bundle and print its model card. Into a pipe or a file, it goes as Markdown."""
    card = model_card(find_bundle(name, load_settings(config or context.obj)).manifest)
    console = terminal.console()
    if console.is_terminal:
        console.print(Markdown(card))
    else:
        typer.echo(card, nl=False)

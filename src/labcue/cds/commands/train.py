"""labcue train"""

from pathlib import Path
from typing import Annotated

import typer

from labcue.cds.commands.options import Config, train_extra
from labcue.cds.output import terminal
from labcue.cds.output.model_card import model_card
from labcue.cds.settings import ServiceId, load_settings
from labcue.errors import InputError
from labcue.model_store.bundle import require_free, save_bundle

FOLDERS = {"sepsis": "sbc", "kidney": "nhanes", "mortality": "nhanes"}


def train(
    recipe: ServiceId,
    data: Annotated[Path, typer.Option(metavar="DIR", help="The raw files, or a folder with sbc/ and nhanes/.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the bundle.")],
    seed: Annotated[int, typer.Option(min=0, max=2**30)] = 0,
    config: Config = None,
) -> None:
    """Train a model from its public cohort, measure it, and write its bundle."""
    load_settings(config)
    with train_extra():
        from labcue.training.recipes import kidney, mortality, sepsis
    require_free(out)
    if not data.is_dir():
        raise InputError(f"--data {data} is not a folder")
    folder = data / FOLDERS[recipe] if (data / FOLDERS[recipe]).is_dir() else data
    recipes = {"sepsis": sepsis, "kidney": kidney, "mortality": mortality}
    manifest, onnx = recipes[recipe].train(folder, seed, terminal.track)
    typer.echo(model_card(save_bundle(out, manifest, onnx).manifest), nl=False)
    typer.echo(f"Wrote {out}", err=True)
